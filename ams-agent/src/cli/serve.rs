//! `ams serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use super::table::print;
use crate::policy::Policy;
use crate::{api, host};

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
    /// Where other servers reach this one [default: server.url]
    #[arg(long, value_name = "URL", requires = "listen")]
    url: Option<String>,
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    first.ok_or("write an address and a port, such as 127.0.0.1:8080 or [::]:8443")
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let api = self.listen.map(|address| api::Options {
            address,
            allow_plain_http: self.allow_plain_http,
            url: self.url,
        });
        host::serve::serve(Policy::load(self.policy.as_deref())?, self.socket, api)
    }
}

/// For the host agent, which passes the line on to the API unread.
pub fn print_settings(policy: Option<&Path>) -> anyhow::Result<()> {
    Ok(print(
        serde_json::to_string(&api::reload::read(policy))? + "\n",
    )?)
}
