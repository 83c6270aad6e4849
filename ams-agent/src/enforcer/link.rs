//! Finding or starting an enforcer: the host agent, else one of our own, as root or through sudo.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::SigSet;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use rustix::process::{Pid, WaitOptions, geteuid, setsid, waitpid};

use super::session::{self, Peer};
use crate::model::id::random_hex;
use crate::sys;

pub const DEFAULT_SOCKET: &str = "/run/ams/ams.sock";
/// How long to wait for a place in a listener's queue, or for sudo's enforcer to be called.
const CONNECT_WITHIN: Duration = Duration::from_secs(10);

/// A connection outlives its attempt, so that a process which gave up root can still use it.
static HELD: Mutex<Option<OwnedFd>> = Mutex::new(None);
static FORKED: Mutex<Option<Pid>> = Mutex::new(None);

pub fn socket_path() -> PathBuf {
    let set = std::env::var_os("AMS_SOCKET").filter(|path| !path.is_empty());
    set.map_or(DEFAULT_SOCKET.into(), PathBuf::from)
}

/// The held connection, or a new one. As root, a new one needs a process without threads.
pub fn take() -> Result<OwnedFd> {
    if let Some(held) = HELD.lock().ok().and_then(|mut held| held.take()) {
        return Ok(held);
    }
    let path = socket_path();
    let no_agent = match connect_to_agent(&path) {
        Ok(socket) => return Ok(socket),
        Err(error) => error,
    };
    if geteuid().is_root() {
        return fork_own().context("cannot start the enforcer");
    }
    through_sudo().map_err(|error| {
        anyhow!(
            "the filter needs an enforcer that runs as root, and none can be had\n  \
             host agent at {}: {no_agent:#}\n  sudo: {error:#}\n\
             start `ams serve` as root and join its `server.socket_group`, or allow sudo",
            path.display()
        )
    })
}

pub fn hold(socket: OwnedFd) {
    if let Ok(mut held) = HELD.lock() {
        *held = Some(socket);
    }
}

/// Hangs up, and waits for an enforcer that this process forked, so that none outlives ams.
pub fn release() {
    drop(HELD.lock().map(|mut held| held.take()));
    if let Some(pid) = FORKED.lock().ok().and_then(|mut pid| pid.take()) {
        // In case someone stopped it. After `sudo ams` this is not permitted, and need not be.
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::CONT);
        let _ = waitpid(Some(pid), WaitOptions::UNTRACED);
    }
}

/// The pid of an enforcer that this process, or the one that it was forked from, started.
pub fn forked() -> Option<Pid> {
    *FORKED.lock().ok()?
}

pub(super) fn new_socket() -> io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    // Set on both ends, so that even a message sent before `accept` bears credentials.
    sockopt::set_socket_passcred(&socket, true)?;
    Ok(socket)
}

pub fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    Ok(net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?)
}

fn connect_to_agent(path: &Path) -> Result<OwnedFd> {
    connect(&SocketAddrUnix::new(path)?)
}

fn connect(address: &SocketAddrUnix) -> Result<OwnedFd> {
    let socket = new_socket()?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(CONNECT_WITHIN))?;
    net::connect(&socket, address)?;
    Ok(socket)
}

fn fork_own() -> Result<OwnedFd> {
    let (ours, theirs) = socket_pair()?;
    sockopt::set_socket_passcred(&theirs, true)?;
    let Some(pid) = sys::fork()? else {
        sys::live_on_with(theirs.as_fd(), || {
            if detach().is_ok() {
                session::serve(theirs.as_fd(), Peer::Parent);
            }
        })
    };
    if let Ok(mut forked) = FORKED.lock() {
        *forked = Some(pid);
    }
    Ok(ours)
}

/// Leaves the terminal and the caller's pipes. Only the end of its caller should end an enforcer.
pub(super) fn detach() -> io::Result<()> {
    setsid()?;
    SigSet::all().thread_block()?;
    rustix::thread::set_name(c"ams-enforcer")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    if !super::filter::debugging() {
        rustix::stdio::dup2_stderr(&null)?;
    }
    std::env::set_current_dir("/")
}

/// sudo closes descriptors and may put a terminal in between, so the two meet at an abstract
/// address. sudo itself has ended by then, and leaves the terminal to the command.
fn through_sudo() -> Result<OwnedFd> {
    let name = format!("ams-{}", random_hex::<16>()?);
    let status = Command::new("sudo")
        .args([
            "-p",
            "ams: the network filter needs root; password for %p: ",
            "--",
        ])
        .arg(std::env::current_exe()?)
        .args(["enforcer", &name])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .status()
        .context("cannot run it")?;
    ensure!(status.success(), "it refused");
    let socket = connect(&SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    let owner = sockopt::socket_peercred(&socket)?.uid;
    ensure!(owner.is_root(), "the enforcer is not root");
    Ok(socket)
}

/// `ams enforcer NAME`, the other side of [`through_sudo`].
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
    sockopt::set_socket_timeout(&listener, sockopt::Timeout::Recv, Some(CONNECT_WITHIN))?;
    net::listen(&listener, 8)?;
    // The child inherits the mask: sudo's terminal may hang up before it has left the session.
    SigSet::all().thread_block()?;
    if sys::fork()?.is_some() {
        return Ok(());
    }
    detach()?;
    let accepted = std::iter::from_fn(|| net::accept_with(&listener, SocketFlags::CLOEXEC).ok());
    let from_starter = |socket: &OwnedFd| {
        sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid.as_raw() == starter)
    };
    let socket = accepted
        .take(64)
        .find(from_starter)
        .context("nobody called")?;
    drop(listener);
    session::serve(socket.as_fd(), Peer::Trusted);
    Ok(())
}
