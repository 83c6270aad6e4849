//! The process that the caller started. It only relays signals to the supervisor, which has a
//! session of its own: whatever happens to the front, the supervisor lives to save the work.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Result, bail};
use nix::sys::signal::{SigSet, Signal, killpg, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, getpid, setsid, waitpid};
use rustix::stdio::stdin;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};
use serde::{Deserialize, Serialize};
use tokio::io::unix::AsyncFd;

use super::pty::is_interactive;
use crate::enforcer::client;
use crate::enforcer::protocol;
use crate::util::sys;

const RELAYED: [Signal; 9] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGWINCH,
    Signal::SIGTSTP,
    Signal::SIGCONT,
];
/// `fg` sends no signal to a job that is running, so one in the background has to look.
const LOOK_FOR_FOREGROUND: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Notice {
    /// A terminal signals a whole process group; `kill` usually means one process.
    Signal { number: i32, from_terminal: bool },
    /// The job has the terminal, or has lost it.
    Foreground(bool),
}

#[derive(Deserialize, Serialize)]
enum Order {
    Suspend,
    Return,
}

/// The supervisor's end.
pub struct Front {
    socket: AsyncFd<OwnedFd>,
    pub pid: Pid,
    pub group: Option<Pid>,
    pub in_foreground: bool,
    gone: bool,
}

impl Front {
    /// `None` once the front has gone.
    pub async fn next(&mut self) -> Option<Notice> {
        if self.gone {
            return None;
        }
        let received = client::receive(&self.socket, &mut [0; 16]).await;
        let notice = received.ok().map(|received| received.message);
        match notice {
            Some(Notice::Foreground(now)) => self.in_foreground = now,
            Some(_) => {}
            None => self.gone = true,
        }
        notice
    }

    /// Stops the caller's job, as the command has stopped. `SIGCONT` is relayed when it goes on.
    pub fn suspend(&self) {
        let _ = protocol::send(self.socket.as_fd(), &Order::Suspend, &[]);
    }

    /// Has it return to the caller with success.
    pub fn dismiss(self) {
        let _ = protocol::send(self.socket.as_fd(), &Order::Return, &[]);
    }
}

/// What a process is after [`split`].
pub enum Role {
    Front(Relay),
    /// Call it on a runtime.
    Supervisor(Box<dyn FnOnce() -> io::Result<Front>>),
}

pub struct Relay {
    socket: OwnedFd,
    supervisor: Pid,
    relayed: SigSet,
    in_foreground: bool,
    modes: Option<Termios>,
}

/// Forks the supervisor.
pub fn split() -> Result<Role> {
    sys::default_action(libc::SIGCHLD);
    let wanted = RELAYED
        .into_iter()
        .filter(|signal| !sys::is_ignored(*signal as i32));
    let relayed = SigSet::from_iter(wanted);
    // Before the fork, so that none is lost. The supervisor keeps them blocked, and its subprocesses.
    SigSet::from_iter(
        RELAYED
            .into_iter()
            .chain([Signal::SIGTTIN, Signal::SIGTTOU]),
    )
    .thread_block()?;
    let (ours, theirs) = protocol::socket_pair()?;
    let (pid, group, in_foreground) = (getpid(), own_group(), has_terminal());
    let modes = tcgetattr(stdin())
        .ok()
        .filter(|_| in_foreground && is_interactive());
    if let Some(supervisor) = sys::fork()? {
        return Ok(Role::Front(Relay {
            socket: ours,
            supervisor,
            relayed,
            in_foreground,
            modes,
        }));
    }
    setsid()?;
    rustix::thread::set_name(c"ams-supervisor")?;
    Ok(Role::Supervisor(Box::new(move || {
        let (socket, gone) = (sys::watch(theirs)?, false);
        Ok(Front {
            socket,
            pid,
            group,
            in_foreground,
            gone,
        })
    })))
}

impl Relay {
    /// Returns the supervisor's exit code.
    pub fn wait(self) -> Result<u8> {
        // Parsing the command line filled the heap, and this process lives as long as the attempt.
        sys::release_unused_memory();
        relay(&self.socket, &self.relayed, self.in_foreground)?;
        let ended = waitpid(Some(self.supervisor), WaitOptions::empty())?;
        if let Some(code) = ended.and_then(|(_, status)| status.exit_status()) {
            return Ok(code as u8);
        }
        if let Some(modes) = self.modes.filter(|_| has_terminal()) {
            let _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
        }
        bail!("the supervisor was killed, and the attempt with it: `ams gc` saves its work")
    }
}

/// `None` if its leader is outside this pid namespace, which rustix's `getpgrp` cannot express.
pub fn own_group() -> Option<Pid> {
    Pid::from_raw(nix::unistd::getpgrp().as_raw())
}

fn has_terminal() -> bool {
    // A terminal that does not control this process has no job control to wait for.
    tcgetpgrp(stdin()).map_or(true, |group| Some(group) == own_group())
}

/// Returns when the supervisor has closed its end.
fn relay(socket: &OwnedFd, relayed: &SigSet, mut in_foreground: bool) -> Result<()> {
    let signals = SignalFd::with_flags(relayed, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let tell = |notice: Notice| drop(protocol::send(socket.as_fd(), &notice, &[]));
    let (interactive, has_keys) = (is_interactive(), stdin().is_terminal());
    loop {
        let mut fds =
            [socket.as_fd(), signals.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let _ = poll(
            &mut fds,
            (has_keys && !in_foreground).then_some(&LOOK_FOR_FOREGROUND),
        );
        let mut resumed = false;
        match protocol::receive(socket.as_fd(), &mut [0; 16]).map(|received| received.message) {
            // Not by way of `main`, which would wait for the enforcer.
            Ok(Order::Return) => sys::exit(0),
            Ok(Order::Suspend) => {
                stop_self(interactive)?;
                resumed = true;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => return Ok(()),
        }
        if has_keys && has_terminal() != in_foreground {
            in_foreground = !in_foreground;
            tell(Notice::Foreground(in_foreground));
        }
        while let Some(signal) = signals.read_signal()? {
            let (number, from_terminal) =
                (signal.ssi_signo as i32, signal.ssi_code == libc::SI_KERNEL);
            resumed &= number != libc::SIGCONT;
            tell(Notice::Signal {
                number,
                from_terminal,
            });
        }
        if resumed {
            // The kernel does not stop a group that no shell could continue.
            tell(Notice::Signal {
                number: libc::SIGCONT,
                from_terminal: true,
            });
        }
    }
}

/// The real terminal, being raw, has not sent Ctrl-Z to the rest of an interactive job.
fn stop_self(whole_job: bool) -> nix::Result<()> {
    if whole_job {
        killpg(nix::unistd::getpgrp(), Signal::SIGTSTP)?;
    } else {
        raise(Signal::SIGTSTP)?;
    }
    let stop = SigSet::from(Signal::SIGTSTP);
    stop.thread_unblock()?;
    stop.thread_block()
}
