//! Programs that work on a fork's files. An attempt may have made those, so each is confined.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use futures_util::future::LocalBoxFuture;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid,
};
use tokio::io::unix::AsyncFd;

use crate::util::sys;

/// A helper finds its directory open under this number. Under another uid it could not get there by name.
pub const DIRECTORY_FD: i32 = 64;
const QUIT_TIMEOUT: Timespec = Timespec {
    tv_sec: 5,
    tv_nsec: 0,
};

/// A file of its directory, as a helper names it.
pub fn inside(name: &str) -> String {
    format!("/proc/self/fd/{DIRECTORY_FD}/{name}")
}

pub struct Launch<'a> {
    pub command: Vec<OsString>,
    /// All that it can write.
    pub directory: &'a Path,
    /// Besides the system's programs and libraries.
    pub readable: &'a [PathBuf],
    /// A uid and a gid to change to.
    pub user: Option<(u32, u32)>,
    /// Takes its stdout and stderr.
    pub output: &'a File,
}

pub trait Launcher {
    /// Starts it with no network. It ends with this process at the latest.
    fn launch<'a>(&'a self, launch: Launch<'a>) -> LocalBoxFuture<'a, anyhow::Result<Process>>;
}

/// A child of this process. Dropping it ends it.
pub struct Process(AsyncFd<OwnedFd>);

impl Process {
    pub fn of(child: Pid) -> io::Result<Self> {
        sys::watch(pidfd_open(child, PidfdFlags::empty())?).map(Self)
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only if the process has gone.
        let _ = pidfd_send_signal(&self.0, signal);
    }

    pub fn has_ended(&self) -> bool {
        self.ends_within(&Timespec::default())
    }

    fn ends_within(&self, time: &Timespec) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(time)) == Ok(1)
    }

    /// Waits for its end. False also if someone else has reaped it.
    pub async fn succeeds(&self) -> bool {
        let look = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let status = self
            .0
            .readable()
            .await
            .ok()
            .and_then(|_| waitid(WaitId::PidFd(self.0.as_fd()), look).ok()?);
        status.is_some_and(|status| status.exit_status() == Some(0))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // On this signal a server first ends its own children, which could still write files.
        self.signal(Signal::QUIT);
        if !self.ends_within(&QUIT_TIMEOUT) {
            self.signal(Signal::KILL);
        }
        let _ = waitid(WaitId::PidFd(self.0.as_fd()), WaitIdOptions::EXITED);
    }
}
