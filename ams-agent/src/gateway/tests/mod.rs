//! The whole gateway in one process, with a table in place of the kernel. Servers are on loopback.

mod dns;
mod relay;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Mutex;

use ams_ebpf_common::{Action, Endpoint, FlowKey, Origin, RuleKey, TCP, Verdict, verdict};
use futures_util::future::BoxFuture;
use hickory_resolver::config::ResolverConfig;
use tokio::net::TcpStream;

use super::*;
use crate::util::sync::lock;

/// The address that clients believe they connect to. Nothing is ever sent there.
const SHARED: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 10);

#[derive(Default)]
struct FakeKernel {
    entries: Mutex<HashMap<RuleKey, Action>>,
    /// What every flow was meant for; `None` makes its sender a stranger.
    destination: Mutex<Option<SocketAddr>>,
}

impl Filter for FakeKernel {
    fn update(
        &self,
        set: Vec<(RuleKey, Action)>,
        remove: Vec<RuleKey>,
    ) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            tokio::task::yield_now().await;
            let mut entries = lock(&self.entries);
            entries.extend(set);
            entries.retain(|key, _| !remove.contains(key));
            Ok(())
        })
    }

    fn close_after(&self, _: Option<std::time::Duration>) -> BoxFuture<'_, io::Result<()>> {
        unreachable!("only grants ask for it")
    }

    fn take_flow(&self, _: FlowKey) -> BoxFuture<'_, Option<Origin>> {
        let original = lock(&self.destination).map(|destination| Origin {
            destination: Endpoint::from_socket(destination, TCP),
            process: bytemuck::Zeroable::zeroed(),
        });
        Box::pin(std::future::ready(original))
    }
}

struct Rig {
    gateway: Gateway,
    kernel: Arc<FakeKernel>,
    events: Arc<Mutex<Vec<Event>>>,
    tcp_port: u16,
    udp_port: u16,
}

fn allowing(list: &[&str]) -> Rules {
    let mut rules = Rules::default();
    for rule in list {
        rules.allow(rule.parse().unwrap());
    }
    rules
}

impl Rig {
    /// `a.test`, `b.test` and `c.test` are loopback in its hosts file.
    async fn new(rules: Rules, upstream: ResolverConfig) -> Self {
        let local = |name: &str| (name.parse().unwrap(), vec![Ipv4Addr::LOCALHOST.into()]);
        let hosts = ["a.test", "b.test", "c.test"].map(local).into();
        let resolver = Resolver::new(System {
            hosts,
            config: upstream,
            options: Default::default(),
            version: Default::default(),
        });
        let outside = (resolver, Proxies::default());
        let sockets = Sockets::bind().unwrap();
        let (tcp_port, udp_port) = (sockets.tcp_port(), sockets.udp_port());
        let (kernel, events) = (
            Arc::<FakeKernel>::default(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        *lock(&kernel.destination) = Some((SHARED, 53).into());
        let recorded = events.clone();
        let sink = Arc::new(move |event| lock(&recorded).push(event));
        let settings = Settings::default();
        let gateway = Gateway::start_with(
            outside,
            sockets,
            settings,
            rules.into(),
            kernel.clone(),
            sink,
        );
        Self {
            gateway: gateway.await.unwrap(),
            kernel,
            events,
            tcp_port,
            udp_port,
        }
    }

    async fn connect(&self, address: Ipv4Addr, port: u16) -> TcpStream {
        *lock(&self.kernel.destination) = Some((address, port).into());
        let gateway = (Ipv4Addr::LOCALHOST, self.tcp_port);
        TcpStream::connect(gateway).await.unwrap()
    }

    fn verdict(&self, address: IpAddr, port: u16) -> Verdict {
        let entries = lock(&self.kernel.entries);
        let endpoint = Endpoint::from_socket((address, port).into(), TCP);
        verdict(&endpoint, |wanted| {
            let covering = entries.iter().filter(|(key, _)| key.covers(wanted));
            let longest = covering.max_by_key(|(key, _)| key.prefix_bits());
            longest.map(|(_, action)| *action as u8)
        })
    }
}

/// `host: reason` for each refusal.
fn refusals(events: &Mutex<Vec<Event>>) -> Vec<String> {
    let events = lock(events);
    let refused = events.iter().filter(|event| !event.reason.is_empty());
    refused
        .map(|e| format!("{}: {}", e.host, e.reason))
        .collect()
}
