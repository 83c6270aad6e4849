//! The HTTP API. It runs unprivileged, and each attempt is a process of its own that outlives it.
//!
//! Start at `routes`.

mod attempts;
mod connection;
mod credentials;
mod error;
mod evidence;
mod execute;
mod execution_path;
mod forward;
mod input;
mod janitor;
mod listener;
mod metrics;
mod observe;
mod openapi;
mod plan;
pub mod reload;
mod report;
mod requests;
mod routes;
mod runs;
mod service;
mod supervisor;
mod tenant;

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};

use self::credentials::Credentials;
use self::listener::Listener;
pub use self::listener::Options;
use self::service::{Current, Service};
use self::tenant::Tenants;
use crate::policy::Policy;
use crate::util::runtime::block_on;

pub struct Api {
    policy: Policy,
    current: Current,
    listener: Listener,
}

impl Api {
    /// Reads the tokens and the TLS key, and takes the port. Started as root, ams does this before
    /// it gives up root, so those files can be closed to the user whom attempts run as.
    pub fn prepare(mut policy: Policy, options: Options) -> Result<Self> {
        let credentials = Credentials::read(&policy)?;
        let current = Current {
            tenants: Tenants::of(&credentials, &Tenants::default())?,
            tls: credentials.acceptor()?,
        };
        policy.server.url = options.url.clone().or(policy.server.url);
        if let Some(url) = &policy.server.url {
            forward::check_own_url(url, options.allow_plain_http)?;
        }
        Ok(Self {
            listener: Listener::bind(&options, current.tls.is_some())?,
            current,
            policy,
        })
    }

    /// Serves until SIGTERM or SIGINT, or until the host agent closes `lifeline`.
    pub fn run(self, lifeline: Option<UnixStream>) -> Result<()> {
        // Its memory holds the tokens, and the user's other processes need not read them.
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
        observe::start_logging()?;
        let service = Arc::new(Service::open(self.policy, self.current)?);
        block_on(async {
            handle_signals(service.clone(), lifeline).context("cannot watch for signals")?;
            tokio::spawn(janitor::run(service.clone()));
            let router = routes::router(service.clone());
            self.listener.serve(router, &service).await
        })?
    }
}

/// A line on the `lifeline` is what root has read for a reload.
fn handle_signals(service: Arc<Service>, lifeline: Option<UnixStream>) -> Result<()> {
    let (mut terminate, mut interrupt, mut hangup) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::hangup())?,
    );
    let lifeline = lifeline.map(|stream| {
        stream.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(stream).map(|stream| BufReader::new(stream).lines())
    });
    let mut lifeline = lifeline.transpose()?;
    tokio::spawn(async move {
        loop {
            let line = tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                _ = hangup.recv() => None,
                Some(line) = async { Some(lifeline.as_mut()?.next_line().await) } => match line {
                    Ok(Some(line)) => Some(line),
                    _ => break,
                },
            };
            let service = service.clone();
            let reload = move || {
                let sent = line.map(|line| {
                    serde_json::from_str(&line).unwrap_or_else(|error| Err(error.to_string()))
                });
                reload::apply(
                    &service,
                    sent.unwrap_or_else(|| reload::read(service.policy.as_deref())),
                );
            };
            let _ = tokio::task::spawn_blocking(reload).await;
        }
        service.closing.cancel();
    });
    Ok(())
}
