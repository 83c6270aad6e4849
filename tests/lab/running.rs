//! A command that has started.

use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::Output;
use crate::wait::wait_within;

pub struct Running {
    child: Child,
    line: String,
    stdout: Stream,
    stderr: Stream,
    patience: Duration,
    result: Option<PathBuf>,
}

struct Stream {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Stream {
    fn collect(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

impl Running {
    #[track_caller]
    pub(crate) fn start(mut command: Command, patience: Duration, result: Option<PathBuf>) -> Self {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = shell_words::join(words.map(|word| word.to_string_lossy()));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = match command.process_group(0).spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start `{line}`: {error}"),
        };
        Self {
            stdout: Stream::collect(child.stdout.take().unwrap()),
            stderr: Stream::collect(child.stderr.take().unwrap()),
            child,
            line,
            patience,
            result,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, such as `libc::SIGKILL`, to this one process.
    pub fn signal(&self, number: i32) {
        let signal = Signal::from_named_raw(number).expect("a signal's number");
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Writes to its input, which stays open.
    pub fn send(&mut self, text: &str) {
        let sent = self
            .child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes());
        sent.unwrap_or_else(|error| panic!("{error}: {self}"));
    }

    pub(crate) fn feed(&mut self, input: Vec<u8>) {
        if let Some(mut pipe) = self.child.stdin.take().filter(|_| !input.is_empty()) {
            std::thread::spawn(move || pipe.write_all(&input).ok());
        }
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until its output holds `text`, and returns the output so far.
    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) -> String {
        self.wait_for_text(&self.stdout, text)
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) -> String {
        self.wait_for_text(&self.stderr, text)
    }

    #[track_caller]
    fn wait_for_text(&self, stream: &Stream, text: &str) -> String {
        wait_within(self.patience, &format!("{text:?}"), || {
            let closed = stream.reader.is_finished();
            let so_far = stream.text();
            if so_far.contains(text) {
                return Ok(so_far);
            }
            assert!(!closed, "never printed {text:?}: {self}");
            Err(self)
        })
    }

    /// Closes its input, then waits until it has exited and its output has closed.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        drop(self.child.stdin.take());
        let status = wait_within(self.patience, "the end", || {
            let closed = self.stdout.reader.is_finished() && self.stderr.reader.is_finished();
            match self.child.try_wait().unwrap() {
                Some(status) if closed => Ok(status),
                Some(_) => Err(format!("exited, but something holds its output: {self}")),
                None => Err(format!("still running: {self}")),
            }
        });
        Output {
            code: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: self.stdout(),
            stderr: self.stderr(),
            stdout_bytes: std::mem::take(&mut self.stdout.bytes.lock().unwrap()),
            line: std::mem::take(&mut self.line),
            result: self.result.take(),
        }
    }
}

impl fmt::Display for Running {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::output::describe(out, &self.line, &self.stdout(), &self.stderr())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
