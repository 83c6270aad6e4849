//! Names that lead to the supervisor itself, for clients that will not take an address and a port.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};

use ams_ebpf_common::{Action, RuleKey, TCP, Table};
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use crate::enforcer::client::Filter;
use crate::rules::HostName;
use crate::util::sync::lock;

/// `.internal` is reserved for private use.
pub const OWN_DOMAIN: &str = "ams.internal";
/// Nothing listens there: the kernel sends its connections to the relay.
pub(super) const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(127, b'a', b'm', b's'));

/// Every name directly beneath [`OWN_DOMAIN`].
pub struct OwnNames {
    /// Has a certificate for them, from the attempt's CA.
    pub tls: Arc<ServerConfig>,
    filter: Arc<dyn Filter>,
    listeners: Mutex<HashMap<u16, mpsc::Sender<TcpStream>>>,
}

impl OwnNames {
    pub(super) fn new(tls: Arc<ServerConfig>, filter: Arc<dyn Filter>) -> Self {
        Self {
            tls,
            filter,
            listeners: Mutex::default(),
        }
    }

    /// Opens `ports` ahead of every rule.
    pub async fn listen(&self, ports: &[u16]) -> io::Result<mpsc::Receiver<TcpStream>> {
        let (sender, arrivals) = mpsc::channel(1);
        lock(&self.listeners).extend(ports.iter().map(|port| (*port, sender.clone())));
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

    pub(super) async fn hand_over(&self, (client, port): (TcpStream, u16)) {
        let listener = lock(&self.listeners).get(&port).cloned();
        if let Some(listener) = listener {
            // If the listener has gone, the connection closes.
            let _ = listener.send(client).await;
        }
    }
}
