//! Names that lead to the supervisor itself, for clients that will not take an address and a port.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, OnceLock};

use ams_ebpf_common::{Action, RuleKey, TCP, Table};
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use crate::enforcer::client::Filter;
use crate::rules::HostName;

/// `.internal` is reserved for private use.
pub const OWN_DOMAIN: &str = "ams.internal";
/// Nothing listens there: the kernel sends its connections to the relay.
pub(super) const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(127, b'a', b'm', b's'));

/// A client, with the port that it asked for.
pub type Arrival = (TcpStream, u16);

/// Every name directly beneath [`OWN_DOMAIN`].
pub struct OwnNames {
    /// Has a certificate for them, from the attempt's CA.
    pub tls: Arc<ServerConfig>,
    filter: Arc<dyn Filter>,
    arrivals: OnceLock<mpsc::Sender<Arrival>>,
}

impl OwnNames {
    pub(super) fn new(tls: Arc<ServerConfig>, filter: Arc<dyn Filter>) -> Self {
        Self {
            tls,
            filter,
            arrivals: OnceLock::new(),
        }
    }

    /// Opens `ports` ahead of every rule. Call it once.
    pub async fn listen(&self, ports: &[u16]) -> io::Result<mpsc::Receiver<Arrival>> {
        let (sender, arrivals) = mpsc::channel(1);
        self.arrivals.get_or_init(|| sender);
        let entry = |port: &u16| {
            (
                RuleKey::new(Table::Gateway, TCP, *port, ADDRESS.into(), 128),
                Action::Relay,
            )
        };
        self.filter
            .update(ports.iter().map(entry).collect(), Vec::new())
            .await?;
        Ok(arrivals)
    }

    pub(super) fn has(&self, name: &HostName) -> bool {
        name.as_str()
            .split_once('.')
            .is_some_and(|(_, domain)| domain == OWN_DOMAIN)
    }

    pub(super) async fn hand_over(&self, arrival: Arrival) {
        if let Some(arrivals) = self.arrivals.get() {
            // If the listener has gone, the connection closes.
            let _ = arrivals.send(arrival).await;
        }
    }
}
