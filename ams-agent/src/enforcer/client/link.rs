//! Finding or starting an enforcer: the host agent, else one of our own, as root or through sudo.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::io::Errno;
use rustix::net::{self, SocketAddrUnix, sockopt};
use rustix::process::{Pid, WaitOptions, geteuid, waitpid};
use rustix::thread::CapabilitySet;
use tokio::runtime::{Handle, Runtime};

use super::connection::Client;
use crate::enforcer::protocol::{self, CONNECT_TIMEOUT, Call, EnforcerError, Token, new_socket};
use crate::enforcer::root::is_surely_gone;
use crate::enforcer::root::spawn::fork_own;
use crate::util::outside::Outside;
use crate::util::random::random_hex;
use crate::util::runtime::runtime;

const DEFAULT_SOCKET: &str = "/run/ams/ams.sock";
/// How long an enforcer gets to end the attempt of a supervisor that has just died.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const RESTART_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(50);

pub fn socket_path() -> PathBuf {
    let set = std::env::var_os("AMS_SOCKET").filter(|path| !path.is_empty());
    set.map_or(DEFAULT_SOCKET.into(), PathBuf::from)
}

/// A process's one connection to an enforcer. It is made when first needed, and outlives each
/// cgroup and each refusal, since a process that has threads or has given up root gets no other.
#[derive(Default)]
pub struct Link {
    /// Has the enforcer verify its programs as soon as it is greeted, while the caller does other work.
    pub will_open: bool,
    /// Greeted, and not yet served by a runtime.
    socket: Option<OwnedFd>,
    served: Option<(Arc<Client>, Runtime)>,
    forked: Option<Pid>,
    /// Another thread's connection, and the runtime that serves it.
    shared: Option<(Arc<Client>, Handle)>,
}

impl Link {
    /// For a second thread. Call it on the runtime that serves `client`, which must go on running.
    pub fn sharing(client: Arc<Client>) -> Self {
        let mut link = Self::default();
        link.shared = Some((client, Handle::current()));
        link
    }

    /// As root, a new connection needs a process without threads.
    pub fn connect(&mut self) -> Result<()> {
        if self
            .served
            .as_ref()
            .is_some_and(|(client, _)| client.is_lost())
        {
            self.hang_up();
        }
        if self.socket.is_none() && self.served.is_none() {
            let (socket, version, load) = (self.find()?, protocol::VERSION, self.will_open);
            // If the agent has already refused and hung up, its reason is still there to be read.
            let _ = protocol::send(socket.as_fd(), &Call::Hello { version, load }, &[]);
            self.socket = Some(socket);
        }
        Ok(())
    }

    /// Runs `work` on this thread, on the runtime that serves the connection.
    pub fn run<T>(&mut self, work: impl AsyncFnOnce(Arc<Client>) -> Result<T>) -> Result<T> {
        if let Some((client, runtime)) = &self.shared {
            return runtime.block_on(work(client.clone()));
        }
        self.connect()?;
        if let Some(socket) = self.socket.take() {
            let runtime = runtime()?;
            let client = runtime.block_on(async { Client::new(socket, self.forked) })?;
            self.served = Some((Arc::new(client), runtime));
        }
        let (client, runtime) = self.served.as_ref().context("the enforcer has gone")?;
        runtime.block_on(work(client.clone()))
    }

    /// Kills and removes the cgroup of a supervisor that has gone. On success none of it runs.
    pub fn reclaim(&mut self, token: Token) -> Result<()> {
        // Looking needs no privileges, and spares most callers a password prompt.
        if is_surely_gone(token) {
            return Ok(());
        }
        self.run(async |enforcer| {
            let start = Instant::now();
            loop {
                match enforcer.reclaim(token).await {
                    Err(error)
                        if matches!(error.downcast_ref(), Some(EnforcerError::Held))
                            && start.elapsed() < EXIT_TIMEOUT =>
                    {
                        tokio::time::sleep(RETRY).await
                    }
                    done => return done,
                }
            }
        })
    }

    pub fn hang_up(&mut self) {
        self.socket = None;
        if let Some((client, runtime)) = self.served.take() {
            drop(client);
            // Dropping it would wait for calls that have been given up on.
            runtime.shutdown_background();
        }
    }

    fn find(&mut self) -> Result<OwnedFd> {
        let path = socket_path();
        let no_agent = match connect_to(&path) {
            Ok(socket) => return Ok(socket),
            Err(error) => error,
        };
        // The socket outlives its agent, so only those wait who have no quicker way.
        if no_agent.downcast_ref() == Some(&Errno::CONNREFUSED) && !can_enforce() {
            if !geteuid().is_root()
                && let Ok(socket) = through_sudo(Password::Never)
            {
                return Ok(socket);
            }
            if let Some(socket) = wait_for_agent(&path) {
                return Ok(socket);
            }
        }
        if geteuid().is_root() {
            let (socket, pid) = fork_own().context("cannot start the enforcer")?;
            self.forked = Some(pid);
            return Ok(socket);
        }
        through_sudo(Password::IfNeeded).map_err(|error| {
            anyhow!(
                "the filter needs an enforcer that runs as root, and none can be had\n  \
                 host agent at {}: {no_agent:#}\n  sudo: {error:#}\n\
                 start `ams serve` as root and join its `server.socket_group`, or allow sudo",
                path.display()
            )
        })
    }
}

impl Drop for Link {
    /// Waits for an enforcer that this process forked, so that none outlives ams.
    fn drop(&mut self) {
        self.hang_up();
        if let Some(pid) = self.forked {
            // In case someone stopped it. After `sudo ams` this is not permitted, and need not be.
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::CONT);
            let _ = waitpid(Some(pid), WaitOptions::UNTRACED);
        }
    }
}

/// Root in a container cannot.
fn can_enforce() -> bool {
    let own = rustix::thread::capabilities(None).map(|sets| sets.effective);
    own.is_ok_and(|own| own.intersects(CapabilitySet::BPF | CapabilitySet::SYS_ADMIN))
}

fn wait_for_agent(path: &Path) -> Option<OwnedFd> {
    let (shown, seconds) = (path.display(), RESTART_TIMEOUT.as_secs());
    log::info!("the host agent at {shown} does not answer; waiting up to {seconds}s for it");
    let started = Instant::now();
    let tries = std::iter::repeat_with(|| std::thread::sleep(RETRY));
    let mut tries = tries.take_while(|()| started.elapsed() < RESTART_TIMEOUT);
    tries.find_map(|()| connect_to(path).ok())
}

fn connect_to(path: &Path) -> Result<OwnedFd> {
    connect(&SocketAddrUnix::new(path)?)
}

fn connect(address: &SocketAddrUnix) -> Result<OwnedFd> {
    let socket = new_socket()?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(CONNECT_TIMEOUT))?;
    net::connect(&socket, address)?;
    Ok(socket)
}

enum Password {
    IfNeeded,
    Never,
}

/// sudo closes descriptors and may put a terminal in between, so the two meet at an abstract
/// address. sudo itself has ended by then, and leaves the terminal to the command.
fn through_sudo(password: Password) -> Result<OwnedFd> {
    let name = format!("ams-{}", random_hex::<16>()?);
    let program = Outside::of_system().find("sudo");
    let mut sudo = Command::new(program.context("it is not on PATH")?);
    match password {
        Password::IfNeeded => sudo.args([
            "-p",
            "ams: the network filter needs root; password for %p: ",
        ]),
        Password::Never => sudo.arg("-n").stderr(Stdio::null()),
    };
    let status = sudo
        .arg("--")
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
