//! The relay: reads the name that a connection asks for, dials that name itself, and splices.

mod dial;
mod flow;
mod http;
mod incoming;
mod splice;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ams_ebpf_common::FlowKey;
use bytes::Bytes;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

pub use self::dial::{Link, Purpose, race};
pub use self::flow::{Failure, Flow, ResolvedRoute, Route};
use self::incoming::{Incoming, ReadError};
#[cfg(test)]
pub use self::splice::delivered;
use self::splice::reset_on_close;
pub use self::splice::{Pipes, send};
use super::parse::{ParseError, client_hello};
use super::sockets::Port;
use super::{Shared, dns, inspect};
use crate::rules::HostName;

pub const MAX_CONNECTIONS: usize = 2048;
/// How long a client has to name its host.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// After this much silence, a server that may be reached by address gets to speak first.
const SILENCE: Duration = Duration::from_millis(500);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// A fatal `access_denied`, which clients show as such.
const TLS_ALERT: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];

/// A connection that needs a full HTTP server, with the bytes already read from it.
struct Handover {
    tls_name: Option<HostName>,
    held: Bytes,
}

pub(super) fn listen(shared: &Arc<Shared>, port: Port) -> io::Result<()> {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    for socket in port.sockets {
        let listener = TcpListener::from_std(socket.into())?;
        let (own, room) = (shared.clone(), room.clone());
        shared.spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((client, peer)) => {
                        own.spawn(serve(own.clone(), client, peer, port.number, room.clone()));
                    }
                    // Out of descriptors: the connection waits in the backlog.
                    Err(_) => sleep(ACCEPT_RETRY).await,
                }
            }
        });
    }
    Ok(())
}

async fn serve(
    shared: Arc<Shared>,
    client: TcpStream,
    peer: SocketAddr,
    port: u16,
    room: Arc<Semaphore>,
) {
    let Some(original) = shared.filter.origin(FlowKey::connection(peer, port)).await else {
        return;
    };
    let flow = Flow::new(shared, original);
    let Ok(_permit) = room.try_acquire() else {
        let reason = format!("the relay's limit of {MAX_CONNECTIONS} open connections is reached");
        flow.refuse(None, reason);
        return reset_on_close(&client);
    };
    if flow.port == dns::PORT {
        // Whatever ends it, the client asks again.
        let _ = dns::serve_tcp(&flow.shared, client, &original.process).await;
        return;
    }
    match relay(&flow, Incoming::new(&client)).await {
        Ok(None) => {}
        Ok(Some(Handover { tls_name, held })) => {
            Box::pin(inspect::serve(flow, client, held, tls_name)).await;
        }
        Err(_) => reset_on_close(&client),
    }
}

async fn relay(flow: &Flow, mut client: Incoming<'_>) -> io::Result<Option<Handover>> {
    if let Some(name) = flow.implied_name() {
        return pass(flow, client, flow.route(Some(name.as_str()))).await;
    }
    if flow.is_open_by_address() && timeout(SILENCE, client.has_more()).await.is_err() {
        let link = flow.dial(&Route::Address(None), Purpose::Stream).await?;
        let mut greeting = [0];
        // If the client speaks first after all, its name is checked as usual.
        tokio::select! {
            _ = client.has_more() => {}
            _ = link.socket.peek(&mut greeting) => return join(flow, client, link).await,
        }
    }
    match timeout(HANDSHAKE_TIME, client.has_more()).await {
        Ok(Ok(true)) if client.held[0] == client_hello::HANDSHAKE_RECORD => tls(flow, client).await,
        Ok(Ok(true)) => http::serve(flow, client).await,
        // A port probe, or the loser of the client's own race.
        Ok(_) => Ok(None),
        Err(_) => Err(flow.stalled().into()),
    }
}

async fn tls(flow: &Flow, mut client: Incoming<'_>) -> io::Result<Option<Handover>> {
    let route = match timeout(HANDSHAKE_TIME, client.parse(client_hello::parse)).await {
        Ok(Ok(hello)) => flow.route(hello.server_name.as_deref()),
        Ok(Err(ReadError::Io(error))) => return Err(error),
        Ok(Err(ReadError::ParseError(fault))) => Err(flow.unreadable(fault)),
        Err(_) => Err(flow.stalled()),
    };
    if let Ok(Route::Name(name)) = &route
        && flow.inspects(name)
    {
        return Ok(Some(Handover {
            tls_name: Some(name.clone()),
            held: client.held.freeze(),
        }));
    }
    pass(flow, client, route).await
}

/// Connects the client to where it may go, for good.
async fn pass(
    flow: &Flow,
    mut client: Incoming<'_>,
    route: Result<Route, Failure>,
) -> io::Result<Option<Handover>> {
    let is_tls = client.held.first() == Some(&client_hello::HANDSHAKE_RECORD);
    match async { flow.dial(&route?, Purpose::Stream).await }.await {
        Ok(link) => join(flow, client, link).await,
        Err(Failure::Refused(_)) if is_tls => client.close_with(&TLS_ALERT).await.map(|()| None),
        Err(failure) => Err(failure.into()),
    }
}

async fn join(flow: &Flow, mut client: Incoming<'_>, link: Link) -> io::Result<Option<Handover>> {
    let joined = async {
        client.flush(&link.socket).await?;
        flow.record(&link);
        flow.shared.pipes.join(client.socket, &link.socket).await
    };
    while_allowed(flow, &link, joined).await.map(|()| None)
}

/// Runs `work` until the link loses its rule. Any failure reaches the server as a reset.
async fn while_allowed<T, E: From<io::Error>>(
    flow: &Flow,
    link: &Link,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let result = tokio::select! {
        biased;
        failure = flow.revoked(|| vec![link.resolved.clone()]) => Err(io::Error::from(failure).into()),
        result = work => result,
    };
    result.inspect_err(|_| reset_on_close(&link.socket))
}

impl Flow {
    fn stalled(&self) -> Failure {
        let seconds = HANDSHAKE_TIME.as_secs();
        self.refuse(None, format!("it named no host within {seconds} seconds"))
    }

    fn unreadable(&self, fault: ParseError) -> Failure {
        self.refuse(None, fault.to_string())
    }
}
