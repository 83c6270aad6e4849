//! The host agent's socket.
//!
//! Each connection gets a process of its own. One caller's fault cannot touch another's attempt,
//! the listener's memory stays flat, and attempts run on while the listener is restarted.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Mode;
use rustix::net::{self, SocketAddrUnix, SocketFlags, sockopt};
use rustix::process::{Pid, WaitOptions, geteuid, umask, waitpid};

use super::programs;
use super::spare::Spare;
use crate::enforcer::protocol::{self, EnforcerError, Reply};

pub const MAX_PER_USER: usize = 256;
pub const MAX_IN_ALL: usize = 2048;

pub struct Agent {
    listener: OwnedFd,
    signals: SignalFd,
    /// Keeps a second agent from replacing the socket.
    _lock: File,
    /// The user behind each live session.
    sessions: HashMap<Pid, u32>,
    spare: Option<Spare>,
}

impl Agent {
    /// Only root and `group` may connect. From here on SIGTERM, SIGINT, SIGHUP and SIGCHLD are blocked, and
    /// the process must stay without threads.
    pub fn bind(path: &Path, group: Option<u32>) -> Result<Self> {
        ensure!(geteuid().is_root(), "the host agent must run as root");
        programs::Programs::load()?;
        let describe = || format!("cannot listen on {}", path.display());
        let (listener, lock) = listen(path, group).with_context(describe)?;
        let signals = SigSet::from_iter([
            Signal::SIGTERM,
            Signal::SIGINT,
            Signal::SIGHUP,
            Signal::SIGCHLD,
        ]);
        signals.thread_block()?;
        Ok(Self {
            listener,
            signals: SignalFd::with_flags(
                &signals,
                SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
            )?,
            _lock: lock,
            sessions: HashMap::new(),
            spare: Spare::fork().ok(),
        })
    }

    /// Serves until SIGTERM or SIGINT, or until `keep_going`, asked whenever a child has ended,
    /// says no. It reaps no child but its sessions, and may be called again. SIGHUP calls `reload`.
    pub fn run(&mut self, mut keep_going: impl FnMut() -> bool, reload: impl Fn()) -> Result<()> {
        loop {
            let mut fds = [&self.listener.as_fd(), &self.signals.as_fd()]
                .map(|fd| PollFd::from_borrowed_fd(*fd, PollFlags::IN));
            let _ = poll(&mut fds, None);
            while let Some(signal) = self.signals.read_signal()? {
                let running =
                    |pid: &Pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None));
                self.sessions.retain(|pid, _| running(pid));
                self.spare.take_if(|spare| !running(&spare.pid));
                if signal.ssi_signo == Signal::SIGHUP as u32 {
                    reload();
                } else if signal.ssi_signo != Signal::SIGCHLD as u32 || !keep_going() {
                    return Ok(());
                }
            }
            if let Ok(socket) = net::accept_with(&self.listener, SocketFlags::CLOEXEC)
                && let Err(refusal) = self.start_session(&socket)
            {
                let _ = protocol::send(socket.as_fd(), &Reply::Refused(refusal), &[]);
                protocol::hang_up(socket.as_fd());
            }
        }
    }

    fn start_session(&mut self, socket: &OwnedFd) -> Result<(), EnforcerError> {
        let user = sockopt::socket_peercred(socket)
            .context(super::caller::UNSEEN)?
            .uid
            .as_raw();
        if self.sessions.values().filter(|uid| **uid == user).count() >= MAX_PER_USER {
            return Err(EnforcerError::Busy(MAX_PER_USER));
        }
        if self.sessions.len() >= MAX_IN_ALL {
            return Err(EnforcerError::Busy(MAX_IN_ALL));
        }
        let hand_over = |spare: Spare| spare.hand_over(socket.as_fd(), user == 0);
        // The spare may have been killed a moment ago.
        let pid = self.spare.take().and_then(|spare| hand_over(spare).ok());
        let pid = pid.map_or_else(|| hand_over(Spare::fork()?), Ok);
        let pid = pid.context("the host agent cannot start an enforcer")?;
        self.sessions.insert(pid, user);
        // If this fails, the next caller waits for a fork, or hears why there is none.
        self.spare = Spare::fork().ok();
        Ok(())
    }
}

fn listen(path: &Path, group: Option<u32>) -> Result<(OwnedFd, File)> {
    let usual = umask(Mode::from(0o022));
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    umask(usual);
    made?;
    let mut options = File::options();
    options
        .write(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW);
    let lock = options.open(path.with_added_extension("lock"))?;
    ensure!(lock.try_lock().is_ok(), "another host agent is using it");
    if let Ok(stale) = path.symlink_metadata() {
        ensure!(
            stale.file_type().is_socket(),
            "it exists and is not a socket"
        );
        fs::remove_file(path)?;
    }
    let listener = protocol::new_socket()?;
    net::bind(&listener, &SocketAddrUnix::new(path)?)?;
    // Nobody can connect before `listen`, so the mode is right in time.
    chown(path, None, group)?;
    let mode = if group.is_some() { 0o660 } else { 0o600 };
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    rustix::io::ioctl_fionbio(&listener, true)?;
    net::listen(&listener, 1024)?;
    Ok((listener, lock))
}
