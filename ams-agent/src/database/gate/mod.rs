//! The endpoint that serves one attempt's PostgreSQL fork.
//!
//! The gate reads a client's first packet, logs in upstream with a credential that the client
//! never sees, and from then on only copies bytes. It also speaks what Neon's serverless driver does.

mod hints;
mod limit;
mod route;
mod serverless;
mod sessions;
pub mod startup;
mod wire;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use self::serverless::Serverless;
use self::sessions::Sessions;
use super::{ForkAccess, Label};
use crate::enforcer::client::PrivateListener;
use crate::gateway::OwnNames;

/// Further clients wait until one leaves.
const MAX_CONNECTIONS: usize = 256;
/// `fetch` opens one for each query that waits, and gives up on one that is not taken.
const MAX_HTTP_CONNECTIONS: usize = 2048;
/// For a URL that was put together without `PGPORT`.
const USUAL_PORT: u16 = 5432;
const HTTPS_PORT: u16 = 443;

/// Dropping it closes every connection.
pub struct Gate {
    sessions: Arc<Sessions>,
    _task: AbortOnDropHandle<()>,
}

impl Gate {
    pub async fn start(
        listener: PrivateListener,
        names: &OwnNames,
        label: &Label,
        access: ForkAccess,
    ) -> io::Result<Self> {
        let by_name = names
            .listen(&[listener.address().port(), USUAL_PORT])
            .await?;
        let over_https = names.listen(&[HTTPS_PORT]).await?;
        let sessions = Arc::new(Sessions::new(label, access));
        let task = tokio::spawn(accept(
            listener,
            by_name,
            over_https,
            names.tls.clone(),
            sessions.clone(),
        ));
        Ok(Self {
            sessions,
            _task: AbortOnDropHandle::new(task),
        })
    }

    /// Whether any client got a session.
    pub fn is_used(&self) -> bool {
        self.sessions.is_used()
    }

    pub fn hints(&self) -> Vec<&'static str> {
        self.sessions.hints.lines()
    }
}

async fn accept(
    listener: PrivateListener,
    mut by_name: mpsc::Receiver<TcpStream>,
    mut over_https: mpsc::Receiver<TcpStream>,
    tls: Arc<ServerConfig>,
    sessions: Arc<Sessions>,
) {
    let [postgres_tls, https] = ["postgresql", "http/1.1"].map(|protocol| {
        let mut config = ServerConfig::clone(&tls);
        config.alpn_protocols = vec![protocol.into()];
        TlsAcceptor::from(Arc::new(config))
    });
    let (serverless, mut web_sockets) = Serverless::new(sessions.clone(), https);
    let (mut clients, mut drivers) = (JoinSet::new(), JoinSet::new());
    // It outlives each turn, since a cancelled one could lose a client.
    let mut direct = Box::pin(listener.accept());
    loop {
        // Each kind waits for its own limit alone.
        let has_room = clients.len() < MAX_CONNECTIONS;
        tokio::select! {
            biased;
            Some(_) = clients.join_next() => {}
            Some(_) = drivers.join_next() => {}
            Some(client) = web_sockets.recv(), if has_room => drop(clients.spawn(wire::serve_driver(sessions.clone(), client))),
            Some(client) = by_name.recv(), if has_room => drop(clients.spawn(wire::serve(sessions.clone(), postgres_tls.clone(), client))),
            Some(client) = over_https.recv(), if drivers.len() < MAX_HTTP_CONNECTIONS => drop(drivers.spawn(serverless.clone().serve(client))),
            accepted = &mut direct, if has_room => {
                direct.set(listener.accept());
                match accepted {
                    Ok((client, _)) => drop(clients.spawn(wire::serve(sessions.clone(), postgres_tls.clone(), client))),
                    // Out of descriptors, most likely; some will be closed.
                    Err(_) => sleep(Duration::from_millis(50)).await,
                }
            }
        }
    }
}
