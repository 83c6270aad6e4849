//! The API's port: TLS, the limit on connections, and shutting down.

use std::collections::{HashMap, VecDeque};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::connection::{Connection, Owner};
use super::service::Service;

const MAX_CONNECTIONS: usize = 1024;
/// Each connection may have a file open, and each attempt has three descriptors.
const DESCRIPTORS: u64 = 4096;
/// How long requests that are under way get, once the server is told to end.
const GRACE: Duration = Duration::from_secs(10);
const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);
/// Finds a client that vanished while it waited for an attempt.
const PROBE_AFTER: Duration = Duration::from_secs(60);

pub struct Options {
    pub address: SocketAddr,
    pub allow_plain_http: bool,
    /// In the place of `server.url`.
    pub url: Option<String>,
}

pub struct Listener {
    socket: TcpListener,
}

impl Listener {
    pub fn bind(options: &Options, has_tls: bool) -> Result<Self> {
        let address = options.address;
        ensure!(
            has_tls || options.allow_plain_http || address.ip().to_canonical().is_loopback(),
            "{address} is beyond loopback, where tokens would travel in the clear: set \
             `server.tls_cert` and `server.tls_key` for TLS, or pass --allow-plain-http behind a \
             proxy that does TLS"
        );
        let socket = TcpListener::bind(address);
        let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
        SockRef::from(&socket).listen(MAX_CONNECTIONS as i32)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket })
    }

    pub async fn serve(self, router: Router, service: &Arc<Service>) -> Result<()> {
        allow_descriptors();
        let socket = tokio::net::TcpListener::from_std(self.socket)?;
        tracing::info!(address = %socket.local_addr()?, tls = service.current().tls.is_some(), "listening");
        let (tasks, mut open) = (TaskTracker::new(), VecDeque::new());
        while let Some(accepted) = service.closing.run_until_cancelled(socket.accept()).await {
            let Ok((stream, _)) = accepted else {
                sleep(AFTER_ACCEPT_ERROR).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let probes = TcpKeepalive::new().with_time(PROBE_AFTER);
            let _ = SockRef::from(&stream).set_tcp_keepalive(&probes);
            if make_room(&mut open) {
                service.metrics.evicted.inc();
            }
            let connection = Connection::new(service.clone(), router.clone());
            let owner = connection.owner.clone();
            let task = tasks.spawn(connection.serve(stream, service.current().tls.clone()));
            open.push_back((owner, task.abort_handle()));
        }
        drop(socket);
        let running = service.metrics.running.get();
        tracing::info!(running, "shutting down; attempts run on");
        tasks.close();
        let _ = timeout(GRACE, tasks.wait()).await;
        Ok(())
    }
}

/// At the limit, closes the oldest connection of whoever has the most. Those that have shown no
/// token count as one caller. So no flood can shut another caller out.
fn make_room(open: &mut VecDeque<(Owner, AbortHandle)>) -> bool {
    open.retain(|(_, task)| !task.is_finished());
    if open.len() < MAX_CONNECTIONS {
        return false;
    }
    let mut counts = HashMap::<_, usize>::new();
    for (owner, _) in open.iter() {
        *counts.entry(owner.get()).or_default() += 1;
    }
    let most = counts.values().max();
    let oldest = (open.iter()).position(|(owner, _)| counts.get(&owner.get()) == most);
    let evicted = oldest.and_then(|at| open.remove(at));
    evicted.map(|(_, task)| task.abort()).is_some()
}

/// The usual soft limit of 1,024 would be met before [`MAX_CONNECTIONS`].
fn allow_descriptors() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = DESCRIPTORS.min(maximum.unwrap_or(u64::MAX));
    let current = current.map(|current| current.max(wanted));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
