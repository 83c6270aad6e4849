//! The command's ties to its caller: standard streams, terminal and signals.

mod bell;
mod front;
mod output;
mod pty;
mod screen;
pub mod viewer;
mod writer;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use rustix::fs::{FileType, fstat};
use rustix::net::{AddressFamily, SocketType, sockopt};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout, stderr, stdin, stdout};

pub use bell::Bell;
pub use front::{Front, Notice, Role, own_group, split};
pub use output::Output;
pub use pty::{Terminal, open_master};
pub use screen::Screen;

use super::recorder::ReportMode;
use crate::store::output::OutputLog;
use crate::util::fs::memory_file;
use crate::util::sync::lock;

/// A command's stdin, stdout and stderr.
pub struct Streams([OwnedFd; 3]);

impl Streams {
    /// No input, and all output to one place, if any.
    fn unattended(output: &mut Output, to: Option<BorrowedFd>) -> io::Result<Self> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        let pipe = output.pipe_to(to.unwrap_or(null.as_fd()))?;
        Ok(Self([null.into(), pipe.try_clone()?, pipe]))
    }

    /// In memory, where no other process finds it.
    pub fn with_input(&self, text: &str) -> io::Result<Self> {
        let input = memory_file("stdin")?;
        input.write_all_at(text.as_bytes(), 0)?;
        Ok(Self([
            input.into(),
            self.0[1].try_clone()?,
            self.0[2].try_clone()?,
        ]))
    }

    pub fn fds(&self) -> [BorrowedFd<'_>; 3] {
        self.0.each_ref().map(AsFd::as_fd)
    }
}

/// Output passes through the supervisor, which keeps a copy for the record.
pub struct Console {
    pub streams: Streams,
    pub terminal: Option<Terminal>,
    pub output: Output,
    /// Set if it is detached.
    pub screen: Option<Arc<Screen>>,
    is_attended: bool,
}

impl Console {
    /// A stream that is a terminal stays one, and a stream that is not stays not one.
    pub fn like_callers(
        log: Option<OutputLog>,
        master: impl FnOnce() -> io::Result<OwnedFd>,
    ) -> io::Result<Self> {
        let mut output = Output::new(log)?;
        let terminal = callers_terminal()
            .map(|real| Terminal::open(master()?, real, &mut output))
            .transpose()?;
        let mut route = |to: BorrowedFd| match &terminal {
            Some(terminal) if to.is_terminal() => terminal.inner().try_clone_to_owned(),
            _ => output.pipe_to(to),
        };
        let out = route(stdout())?;
        // One pipe for one destination, or the two streams would lose their order.
        let errors = if output::is_same_file(stdout(), stderr())? {
            out.try_clone()?
        } else {
            route(stderr())?
        };
        let input = match &terminal {
            Some(terminal) if stdin().is_terminal() => terminal.inner().try_clone_to_owned()?,
            _ => safe_input()?,
        };
        Ok(Self {
            streams: Streams([input, out, errors]),
            terminal,
            output,
            screen: None,
            is_attended: true,
        })
    }

    /// A terminal that nobody looks at yet. What is piped into ams stays the command's input.
    pub fn detached(log: OutputLog) -> io::Result<Self> {
        let mut output = Output::new(Some(log))?;
        let (terminal, screen) = Terminal::detached(&mut output)?;
        let inner = || terminal.inner().try_clone_to_owned();
        let is_piped = matches!(
            FileType::from_raw_mode(fstat(stdin())?.st_mode),
            FileType::Fifo | FileType::RegularFile
        );
        let streams = Streams([
            if is_piped { safe_input()? } else { inner()? },
            inner()?,
            inner()?,
        ]);
        Ok(Self {
            streams,
            terminal: Some(terminal),
            output,
            screen: Some(screen),
            is_attended: false,
        })
    }

    /// Lets go of the caller's streams. ams's own lines then go to the command's terminal.
    pub fn leave_caller(&mut self) -> io::Result<()> {
        let (null, (lines, messages)) = (
            File::options().read(true).write(true).open("/dev/null")?,
            pipe_with(PipeFlags::CLOEXEC)?,
        );
        if let Some(writer) = self
            .terminal
            .as_ref()
            .map(|terminal| terminal.writer.clone())
        {
            let write = move |bytes: &[u8]| {
                lock(&writer).pass(
                    String::from_utf8_lossy(bytes)
                        .replace('\n', "\r\n")
                        .as_bytes(),
                )
            };
            self.output.copy(lines, None, Box::new(write))?;
        }
        dup2_stdin(&null)?;
        dup2_stdout(&null)?;
        Ok(dup2_stderr(messages)?)
    }

    pub fn bell(&self) -> Bell {
        self.terminal
            .as_ref()
            .map(Terminal::bell)
            .unwrap_or_default()
    }

    /// For an attempt that a server started: its output goes to the record alone.
    pub fn on_record(log: OutputLog) -> io::Result<Self> {
        Self::unattended(Output::new(Some(log))?, None)
    }

    pub fn on_stderr() -> io::Result<Self> {
        Self::unattended(Output::new(None)?, Some(stderr()))
    }

    fn unattended(mut output: Output, to: Option<BorrowedFd>) -> io::Result<Self> {
        Ok(Self {
            streams: Streams::unattended(&mut output, to)?,
            terminal: None,
            output,
            screen: None,
            is_attended: false,
        })
    }

    /// For a command that is not the caller's own, and so gets neither stdin nor stdout.
    pub fn side_streams(&mut self) -> io::Result<Streams> {
        Streams::unattended(&mut self.output, self.is_attended.then(stderr))
    }

    pub fn terminal_path(&self) -> io::Result<Option<PathBuf>> {
        let link = |terminal: &Terminal| format!("/proc/self/fd/{}", terminal.inner().as_raw_fd());
        self.terminal
            .as_ref()
            .map(link)
            .map(std::fs::read_link)
            .transpose()
    }

    /// A line from ams could garble a full-screen program.
    pub fn report_mode(&self) -> ReportMode {
        match self.screen.is_some() || self.is_attended && stderr().is_terminal() {
            true => ReportMode::AtExit,
            false => ReportMode::AtOnce,
        }
    }

    pub fn give_back_keyboard(&mut self) {
        if let Some(terminal) = &mut self.terminal {
            terminal.give_back_keyboard();
        }
    }
}

/// The first of the caller's streams that is a terminal.
pub fn callers_terminal() -> Option<BorrowedFd<'static>> {
    [stdout(), stderr(), stdin()]
        .into_iter()
        .find(IsTerminal::is_terminal)
}

/// stdin itself, so that what the command leaves unread stays for the caller. But a socket that
/// could be pointed elsewhere belongs to the caller's cgroup, so a pipe stands in for that.
fn safe_input() -> io::Result<OwnedFd> {
    let input = stdin().try_clone_to_owned()?;
    let is_fixed = sockopt::socket_domain(&input) == Ok(AddressFamily::UNIX)
        && sockopt::socket_type(&input) == Ok(SocketType::STREAM)
        && rustix::net::getpeername(&input).is_ok();
    if is_fixed || FileType::from_raw_mode(fstat(&input)?.st_mode) != FileType::Socket {
        return Ok(input);
    }
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    thread::Builder::new().spawn(|| io::copy(&mut File::from(input), &mut File::from(writer)))?;
    Ok(reader)
}
