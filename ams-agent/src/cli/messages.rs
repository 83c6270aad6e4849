//! ams's own messages on stderr. Other modules send theirs through the `log` crate: `info` for what
//! `--quiet` leaves out, and `warn` for the rest.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use log::{LevelFilter, Log, Metadata, Record};
use rustix::termios::{OutputModes, tcgetattr};

use crate::util::stderr_line;
use crate::util::text::{for_log, inert};

/// So many messages wait for a stderr that is full. Later ones are lost; the record has their facts.
const BACKLOG: usize = 256;

enum Job {
    Print(String),
    Flush(SyncSender<()>),
}

/// Started on first use, since a process with threads cannot fork.
static PRINTER: OnceLock<SyncSender<Job>> = OnceLock::new();

struct Stderr;

pub fn start() {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

pub fn be_quiet() {
    log::set_max_level(LevelFilter::Warn);
}

/// Writes a message, each line inert and behind `ams:`.
pub fn say(message: impl Display) {
    let message = message.to_string();
    let lines = message
        .lines()
        .map(|l| ["ams: ", &for_log(&inert(l)), "\n"].concat());
    // A runtime's thread serves the gateway, and must not wait for whoever reads stderr.
    if tokio::runtime::Handle::try_current().is_ok() {
        let printer = PRINTER.get_or_init(start_printer);
        let _ = printer.try_send(Job::Print(lines.collect()));
    } else {
        Stderr.flush();
        print(&lines.collect::<String>());
    }
}

/// A closed stderr is ignored: a lost message must not stop the saving of an attempt's work.
fn print(text: &str) {
    stderr_line::interject(|before| {
        let mut text = [before, text].concat();
        // While a command has the keyboard, the terminal does not return the carriage by itself.
        let terminal = tcgetattr(std::io::stderr());
        if terminal.is_ok_and(|mode| !mode.output_modes.contains(OutputModes::OPOST)) {
            text = text.replace('\n', "\r\n");
        }
        let _ = std::io::stderr().write_all(text.as_bytes());
    });
}

fn start_printer() -> SyncSender<Job> {
    let (printer, jobs) = mpsc::sync_channel(BACKLOG);
    let _ = thread::Builder::new().spawn(|| {
        for job in jobs {
            match job {
                Job::Print(text) => print(&text),
                Job::Flush(done) => drop(done),
            }
        }
    });
    printer
}

impl Log for Stderr {
    /// The crates that ams uses log too.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("ams::")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            say(record.args());
        }
    }

    fn flush(&self) {
        if let Some(printer) = PRINTER.get() {
            let (done, wait) = mpsc::sync_channel(0);
            let _ = printer.send(Job::Flush(done));
            let _ = wait.recv();
        }
    }
}
