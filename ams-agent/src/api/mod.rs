//! The HTTP API. It runs unprivileged, and each attempt is a process of its own that outlives it.
//!
//! Start at `routes`.

mod attempts;
mod connection;
mod error;
mod evidence;
mod execution_path;
mod input;
mod janitor;
mod listener;
mod metrics;
mod observe;
mod openapi;
mod requests;
mod routes;
mod runs;
mod service;
mod supervisor;
mod tenant;

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::listener::Listener;
pub use self::listener::Options;
use self::service::Service;
use self::tenant::Tenants;
use crate::policy::Policy;
use crate::util::runtime::block_on;

pub struct Api {
    policy: Policy,
    tenants: Tenants,
    listener: Listener,
}

impl Api {
    /// Reads the tokens and the TLS key, and takes the port. Started as root, ams does this before
    /// it gives up root, so those files can be closed to the user whom attempts run as.
    pub fn prepare(policy: Policy, options: Options) -> Result<Self> {
        Ok(Self {
            tenants: Tenants::read(&policy.server.tenants)?,
            listener: Listener::bind(&options, policy.server.tls.as_ref())?,
            policy,
        })
    }

    /// Serves until SIGTERM or SIGINT, or until the host agent closes `lifeline`.
    pub fn run(self, lifeline: Option<UnixStream>) -> Result<()> {
        // Its memory holds the tokens, and the user's other processes need not read them.
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
        observe::start_logging()?;
        let service = Arc::new(Service::open(self.policy, self.tenants)?);
        block_on(async {
            close_when_asked(service.closing.clone(), lifeline)
                .context("cannot watch for signals")?;
            tokio::spawn(janitor::tend(service.clone()));
            let router = routes::router(service.clone());
            self.listener.serve(router, &service).await
        })?
    }
}

fn close_when_asked(closing: CancellationToken, lifeline: Option<UnixStream>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let lifeline = lifeline.map(|stream| {
        stream.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(stream)
    });
    let mut lifeline = lifeline.transpose()?;
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(_) = async { Some(lifeline.as_mut()?.read_u8().await) } => {}
        }
        closing.cancel();
    });
    Ok(())
}
