//! Commands that run in the lab, with none of this machine's variables.

use std::ffi::OsStr;
use std::fs::File;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::{Lab, Output, PATIENCE, Running, Side, cgroup, wait_until};

#[must_use = "a command does nothing until it is run"]
pub struct Cmd<'lab> {
    lab: &'lab Lab,
    command: Command,
    side: Side,
    cgroup: PathBuf,
    user: u32,
    input: Vec<u8>,
    patience: Duration,
    result: Option<PathBuf>,
}

impl Lab {
    /// A program that the caller runs, on the client's side, in [`Lab::work`].
    pub fn cmd(&self, program: impl AsRef<OsStr>) -> Cmd<'_> {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.work());
        command.envs(self.variables.lock().unwrap().iter().cloned());
        Cmd {
            lab: self,
            command,
            side: Side::Client,
            cgroup: self.cgroup(),
            user: self.owner,
            input: Vec::new(),
            patience: PATIENCE,
            result: None,
        }
    }

    /// A shell script that the caller runs. `ams` is on its `PATH`.
    pub fn sh(&self, script: &str) -> Cmd<'_> {
        self.cmd("sh").args(["-c", script])
    }

    /// `ams` with `line` split into words as a shell would, but with nothing expanded.
    pub fn ams(&self, line: &str) -> Cmd<'_> {
        self.cmd("ams").words(line)
    }

    /// `ams run OPTIONS -- sh -c SCRIPT`, keeping the record for [`Output::record`].
    pub fn attempt(&self, options: &str, script: &str) -> Cmd<'_> {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let result = self.mkdir("results").join(format!("{number}.json"));
        let mut attempt = self.ams("run --result").arg(&result).words(options);
        attempt.result = Some(result);
        attempt.args(["--", "sh", "-c", script])
    }

    /// A program that is none of the caller's: run by root, and not counted as left behind.
    pub fn daemon(&self, side: Side, program: impl AsRef<OsStr>) -> Cmd<'_> {
        Cmd {
            side,
            cgroup: self.cgroup.join(cgroup::DAEMONS),
            user: 0,
            ..self.cmd(program)
        }
    }
}

impl Cmd<'_> {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds `line`, split into words as a shell would.
    pub fn words(self, line: &str) -> Self {
        self.args(shell_words::split(line).expect("balanced quotes"))
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Starts in another directory, given as to [`Lab::path`].
    pub fn dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(self.lab.path(directory));
        self
    }

    /// Runs with this user and group id.
    pub fn user(self, user: u32) -> Self {
        Self { user, ..self }
    }

    /// Starts in a cgroup that the test made.
    pub fn cgroup(self, cgroup: impl Into<PathBuf>) -> Self {
        Self {
            cgroup: cgroup.into(),
            ..self
        }
    }

    /// What [`Cmd::run`] feeds to the command.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    /// Allows longer than [`PATIENCE`].
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The plain command, for a test that wants its own terminal or descriptors.
    pub fn into_command(mut self) -> Command {
        let members = File::options()
            .write(true)
            .open(self.cgroup.join("cgroup.procs"));
        let namespaces = Arc::clone(&self.lab.namespaces);
        namespaces.hold(&mut self.command, self.side, members.unwrap(), self.user);
        self.command
    }

    /// Starts it with pipes on all three streams. Dropping the handle kills that one process.
    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let (patience, result) = (self.patience, self.result.take());
        Running::start(self.into_command(), patience, result)
    }

    /// Runs it until it has exited and its output has closed.
    #[track_caller]
    pub fn run(mut self) -> Output {
        let input = std::mem::take(&mut self.input);
        let mut running = self.spawn();
        running.feed(input);
        running.wait()
    }

    /// Starts it and waits until `address`, on its own side, accepts a connection.
    #[track_caller]
    pub fn listening(self, address: &str) -> Running {
        let (lab, side) = (self.lab, self.side);
        let mut running = self.spawn();
        lab.on(side, || {
            wait_until(&format!("{address} to listen"), || {
                assert!(running.is_alive(), "ended before it listened: {running}");
                TcpStream::connect(address).is_ok()
            });
        });
        running
    }

    /// Like [`Cmd::listening`], but the lab keeps it, and shows its output if the test fails.
    /// Returns the process id.
    #[track_caller]
    pub fn serve(self, address: &str) -> u32 {
        let lab = self.lab;
        lab.keep(self.listening(address))
    }
}

impl Lab {
    /// Keeps a process until the lab ends, and returns its id.
    pub fn keep(&self, daemon: Running) -> u32 {
        let pid = daemon.pid();
        self.daemons.lock().unwrap().push(daemon);
        pid
    }
}
