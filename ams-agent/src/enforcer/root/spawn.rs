//! The start of an enforcer that serves one caller alone: forked by root, or run through sudo.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;
use rustix::net::{self, SocketAddrUnix, SocketFlags, sockopt};
use rustix::process::{Pid, setsid};

use super::session::{self, Peer};
use crate::enforcer::protocol::{CONNECT_TIMEOUT, new_socket, socket_pair};
use crate::util::sys;

pub(super) const NAME: &CStr = c"ams-enforcer";

pub fn fork_own() -> Result<(OwnedFd, Pid)> {
    let (ours, theirs) = socket_pair()?;
    sockopt::set_socket_passcred(&theirs, true)?;
    let Some(pid) = sys::fork()? else {
        sys::live_on_with(theirs.as_fd(), || {
            if detach(NAME).is_ok() {
                session::serve(theirs.as_fd(), Peer::Parent, None);
            }
        })
    };
    Ok((ours, pid))
}

/// Leaves the terminal and the caller's pipes. Only the end of its caller should end an enforcer.
pub(super) fn detach(name: &CStr) -> io::Result<()> {
    setsid()?;
    SigSet::all().thread_block()?;
    rustix::thread::set_name(name)?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    if !super::programs::debugging() {
        rustix::stdio::dup2_stderr(&null)?;
    }
    std::env::set_current_dir("/")
}

/// `ams enforcer NAME`, which a caller without root starts through sudo.
pub fn answer_sudo(name: &str) -> Result<()> {
    let starter = std::env::var("SUDO_UID")
        .ok()
        .and_then(|uid| uid.parse().ok());
    let starter: u32 = starter.context("`ams run` starts this command through sudo")?;
    let listener = new_socket()?;
    net::bind(
        &listener,
        &SocketAddrUnix::new_abstract_name(name.as_bytes())?,
    )?;
    sockopt::set_socket_timeout(&listener, sockopt::Timeout::Recv, Some(CONNECT_TIMEOUT))?;
    net::listen(&listener, 8)?;
    // The child inherits the mask: sudo's terminal may hang up before it has left the session.
    SigSet::all().thread_block()?;
    if sys::fork()?.is_some() {
        return Ok(());
    }
    detach(NAME)?;
    let accepted = std::iter::from_fn(|| net::accept_with(&listener, SocketFlags::CLOEXEC).ok());
    let from_starter = |socket: &OwnedFd| {
        sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid.as_raw() == starter)
    };
    let socket = accepted
        .take(64)
        .find(from_starter)
        .context("nobody called")?;
    drop(listener);
    session::serve(socket.as_fd(), Peer::Trusted, None);
    Ok(())
}
