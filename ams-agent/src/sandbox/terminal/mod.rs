//! The command's ties to its caller: standard streams, terminal and signals.

mod front;
mod output;
mod pty;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;

use rustix::fs::{FileType, fstat};
use rustix::net::{AddressFamily, SocketType, sockopt};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::stdio::{stderr, stdin, stdout};

pub use front::{Front, Notice, own_group, split};
pub use output::Output;
pub use pty::Terminal;

use crate::store::output::Output as Log;

/// What the command gets as stdin, stdout and stderr. Its output passes through the supervisor,
/// which keeps a copy for the record.
pub struct Streams {
    fds: [OwnedFd; 3],
    pub terminal: Option<Terminal>,
    pub output: Output,
}

impl Streams {
    /// A stream that is a terminal stays one, and a stream that is not stays not one. The
    /// supervisor must lead a session, and have no controlling terminal yet.
    pub fn like_callers(log: Log) -> io::Result<Self> {
        let mut output = Output::new(Some(log))?;
        let screen = [stdout(), stderr()]
            .into_iter()
            .find(IsTerminal::is_terminal);
        let keyboard = pty::is_interactive();
        let terminal = (screen.or(stdin().is_terminal().then(stdin)))
            .map(|screen| Terminal::open(screen, keyboard, &mut output))
            .transpose()?;
        let mut route = |to: BorrowedFd| match &terminal {
            Some(terminal) if to.is_terminal() => terminal.inner().try_clone_to_owned(),
            _ => output.pipe_to(to),
        };
        let out = route(stdout())?;
        // One pipe for one destination, or the two streams would lose their order.
        let errors = if is_same_file(stdout(), stderr())? {
            out.try_clone()?
        } else {
            route(stderr())?
        };
        let input = match &terminal {
            Some(terminal) if stdin().is_terminal() => terminal.inner().try_clone_to_owned()?,
            _ => safe_input()?,
        };
        Ok(Self {
            fds: [input, out, errors],
            terminal,
            output,
        })
    }

    /// For a command that is not the caller's own: no input, and all output to one place.
    pub fn unattended(to: impl AsFd, log: Option<Log>) -> io::Result<Self> {
        let mut output = Output::new(log)?;
        let pipe = output.pipe_to(to.as_fd())?;
        Ok(Self {
            fds: [File::open("/dev/null")?.into(), pipe.try_clone()?, pipe],
            terminal: None,
            output,
        })
    }

    pub fn give_back_keyboard(&mut self) {
        self.terminal
            .iter_mut()
            .for_each(Terminal::give_back_keyboard);
    }

    pub fn fds(&self) -> [BorrowedFd<'_>; 3] {
        self.fds.each_ref().map(AsFd::as_fd)
    }
}

fn is_same_file(a: BorrowedFd, b: BorrowedFd) -> io::Result<bool> {
    let (a, b) = (fstat(a)?, fstat(b)?);
    Ok((a.st_dev, a.st_ino) == (b.st_dev, b.st_ino))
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
