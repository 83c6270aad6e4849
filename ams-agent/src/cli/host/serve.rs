//! `ams serve`: reads the policy, splits off the API, and hands over to [`agent`].

use std::io::Read;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nix::unistd::{Gid, geteuid};

use super::agent;
use crate::api::{self, Api};
use crate::cli::messages::say;
use crate::enforcer::client::link;
use crate::enforcer::root::account::{Account, find_group};
use crate::enforcer::root::limits;
use crate::policy::Policy;
use crate::util::sys;

#[derive(clap::Args)]
pub struct Args {
    /// The enforcer's socket [default: AMS_SOCKET, else /run/ams/ams.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Also serve the HTTP API there, such as 127.0.0.1:8080. Without root, serve only that
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Listen beyond loopback without TLS, behind a proxy that has it
    #[arg(long, requires = "listen")]
    allow_plain_http: bool,
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    first.ok_or("write an address and a port, such as 127.0.0.1:8080 or [::]:8443")
}

impl Args {
    pub fn run(self) -> Result<()> {
        let policy = Policy::load(self.policy.as_deref())?;
        policy.validate()?;
        let socket = std::path::absolute(self.socket.unwrap_or_else(link::socket_path))?;
        // The API finds the enforcer by this, as any caller does.
        sys::set_variable("AMS_SOCKET", Some(socket.as_os_str()))?;
        let options = self.listen.map(|address| api::Options {
            address,
            allow_plain_http: self.allow_plain_http,
        });
        if !geteuid().is_root() {
            let options = options.context("the host agent must run as root: use sudo")?;
            ensure!(
                rustix::fs::access(&socket, rustix::fs::Access::WRITE_OK).is_ok(),
                "without root this serves the API alone, which needs a host agent at {}: \
                 start `ams serve` as root, and join its `server.socket_group`",
                socket.display()
            );
            return Api::prepare(policy, options)?.run(None);
        }
        match (options, find_group(policy.server.socket_group.as_deref())?) {
            (None, group) => Err(agent::replace_this_process(&socket, group, None)),
            (Some(options), group) => serve_both(policy, options, socket, group),
        }
    }
}

fn serve_both(
    policy: Policy,
    options: api::Options,
    socket: PathBuf,
    group: Option<Gid>,
) -> Result<()> {
    let (settings, has_limits) = (policy.server.clone(), policy.asks_for_limits());
    let api = Api::prepare(policy, options)?;
    let account = Account::find(settings.user.as_deref())?;
    if account.uid.is_root() {
        say(
            "server.user is root, so the API and its supervisors have every privilege: name another user",
        );
    }
    let state = std::env::var_os("AMS_STATE_DIR").filter(|path| !path.is_empty());
    for directory in state
        .map(PathBuf::from)
        .iter()
        .chain(&settings.workspace_root)
    {
        account.provide(directory)?;
    }
    if has_limits {
        limits::make_room().context("cannot make room for the policy's limits")?;
    }
    let group = group.unwrap_or(account.gid);
    let (agents_end, mut lifeline) = UnixStream::pair()?;
    if let Some(child) = sys::fork()? {
        let api = Some((child, agents_end));
        return Err(agent::replace_this_process(&socket, Some(group), api));
    }
    drop(agents_end);
    rustix::thread::set_name(c"ams-api")?;
    account.assume(group).context("cannot give up root")?;
    match lifeline.read_exact(&mut [0]) {
        Ok(()) => api.run(Some(lifeline)),
        // The agent could not start, and has said why.
        Err(_) => Ok(()),
    }
}
