//! Finding or starting an enforcer: the host agent, else one of our own, as root or through sudo.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::net::{self, SocketAddrUnix, sockopt};
use rustix::process::{Pid, WaitOptions, geteuid, waitpid};

use crate::enforcer::protocol::{CONNECT_WITHIN, new_socket};
use crate::enforcer::root::spawn::fork_own;
use crate::util::random::random_hex;

pub const DEFAULT_SOCKET: &str = "/run/ams/ams.sock";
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
        let (socket, pid) = fork_own().context("cannot start the enforcer")?;
        if let Ok(mut forked) = FORKED.lock() {
            *forked = Some(pid);
        }
        return Ok(socket);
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

fn connect_to_agent(path: &Path) -> Result<OwnedFd> {
    connect(&SocketAddrUnix::new(path)?)
}

fn connect(address: &SocketAddrUnix) -> Result<OwnedFd> {
    let socket = new_socket()?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(CONNECT_WITHIN))?;
    net::connect(&socket, address)?;
    Ok(socket)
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
