//! The relay: reads the name that a connection asks for, dials that name itself, and splices.

mod http;
mod incoming;
mod splice;
mod stream;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ams_ebpf_common::FlowKey;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use self::incoming::Incoming;
#[cfg(test)]
pub use self::splice::delivered;
use self::splice::{Pipes, reset_on_close};
use self::stream::{hand_over, join, pass};
use super::dial::Purpose;
use super::dns;
use super::flow::{Flow, HANDSHAKE_TIMEOUT, Route};
use super::inspect::{self, Handover, Inspector};
use super::network::Network;
use super::own;
use super::parse::client_hello;
use super::sockets::Port;
use crate::util::open_files;

const MAX_CONNECTIONS: usize = 2048;
/// After this much silence, a server that may be reached by address gets to speak first.
const SILENCE: Duration = Duration::from_millis(500);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

struct Relay {
    network: Arc<Network>,
    inspector: Arc<Inspector>,
    pipes: Pipes,
    capacity: usize,
    room: Semaphore,
}

/// How many connections fit into `open_files`, at two each. The rest is for the supervisor's own
/// work, for racing dials, and for the connections that are being refused.
fn capacity(open_files: u64) -> usize {
    let spare = open_files.saturating_sub(open_files::MINIMUM - 8);
    (spare / 16 * 7).clamp(2, MAX_CONNECTIONS as u64) as usize
}

pub(super) fn listen(network: &Arc<Network>, inspector: Inspector, port: Port) -> io::Result<()> {
    let capacity = capacity(open_files::current());
    let relay = Arc::new(Relay {
        network: network.clone(),
        inspector: Arc::new(inspector),
        pipes: Pipes::new(),
        capacity,
        room: Semaphore::new(capacity),
    });
    for socket in port.sockets {
        let listener = TcpListener::from_std(socket.into())?;
        let accepting = relay.clone().accept(listener, port.number);
        network.tasks.spawn(accepting);
    }
    Ok(())
}

impl Relay {
    async fn accept(self: Arc<Self>, listener: TcpListener, port: u16) {
        let tasks = &self.network.tasks;
        loop {
            match listener.accept().await {
                Ok((client, peer)) => {
                    tasks.spawn(self.clone().serve(client, FlowKey::connection(peer, port)))
                }
                // Out of descriptors: the connection waits in the backlog.
                Err(_) => sleep(ACCEPT_RETRY).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, client: TcpStream, key: FlowKey) {
        let Some(original) = self.network.filter.take_flow(key).await else {
            return;
        };
        let flow = Flow::new(self.network.clone(), original);
        let Ok(_permit) = self.room.try_acquire() else {
            let limit = self.capacity;
            let mut reason = format!("the relay's limit of {limit} open connections is reached");
            if limit < MAX_CONNECTIONS {
                reason += "; a higher `ulimit -Hn` raises it";
            }
            flow.refuse(None, reason);
            return reset_on_close(&client);
        };
        if flow.port == dns::PORT {
            // Whatever ends it, the client asks again.
            let _ = dns::serve_tcp(&self.network, client, &flow.process).await;
            return;
        }
        if let Some(own) = self
            .network
            .own
            .as_ref()
            .filter(|_| flow.address == own::ADDRESS)
        {
            return own.hand_over((client, flow.port)).await;
        }
        match relay(&flow, Incoming::new(&client, &self.pipes)).await {
            Ok(None) => {}
            Ok(Some(handover)) => {
                let inspector = self.inspector.clone();
                Box::pin(inspect::serve(inspector, flow, client, handover)).await;
            }
            Err(_) => reset_on_close(&client),
        }
    }
}

async fn relay(flow: &Flow, mut client: Incoming<'_>) -> io::Result<Option<Handover>> {
    if let Err(failure) = Box::pin(flow.hold()).await {
        // In the client's own protocol, if it has spoken.
        let has_spoken = matches!(timeout(SILENCE, client.has_more()).await, Ok(Ok(true)));
        return match has_spoken && client.held[0].is_ascii_uppercase() && flow.port == 80 {
            true => client
                .close_with(&http::refusal(failure)?)
                .await
                .map(|()| None),
            false => pass(flow, client, Err(failure)).await,
        };
    }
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
    match timeout(HANDSHAKE_TIMEOUT, client.has_more()).await {
        Ok(Ok(true)) if client.held[0] == client_hello::HANDSHAKE_RECORD => tls(flow, client).await,
        Ok(Ok(true)) => http::serve(flow, client).await,
        // A port probe, the loser of the client's own race, or a spare that was never used.
        _ => Ok(None),
    }
}

async fn tls(flow: &Flow, mut client: Incoming<'_>) -> io::Result<Option<Handover>> {
    let route = match timeout(HANDSHAKE_TIMEOUT, client.parse(client_hello::parse)).await {
        Ok(parsed) => match parsed? {
            Ok(hello) => flow.route(hello.server_name.as_deref()),
            Err(error) => Err(flow.refuse(None, error)),
        },
        Err(_) => Err(flow.stalled()),
    };
    if let Ok(Route::Name(name)) = &route
        && flow.inspects(name)
    {
        return Ok(hand_over(client, Some(name.clone())));
    }
    pass(flow, client, route).await
}
