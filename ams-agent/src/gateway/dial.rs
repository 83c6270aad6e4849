//! Opens the server's side of a relayed connection.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::flow::{Failure, Flow, ResolvedRoute, Route};
use super::proxy::ProxyUse;
use super::race::{Raced, alternate, race};
use crate::rules::HostName;
use crate::types::event::Event;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a direct connection is tried where the proxy may be the only way.
const DIRECT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Stream,
    /// Plain HTTP. Proxies take that as requests, and most refuse a tunnel to port 80.
    Requests,
}

pub struct Link {
    pub socket: TcpStream,
    pub resolved: ResolvedRoute,
}

impl Link {
    fn new(socket: TcpStream, route: &Route, address: Option<IpAddr>) -> Self {
        let route = route.clone();
        let resolved = ResolvedRoute { route, address };
        Self { socket, resolved }
    }
}

impl Flow {
    pub async fn dial(&self, route: &Route, purpose: Purpose) -> Result<Link, Failure> {
        let link = async {
            let Route::Name(name) = route else {
                let own = SocketAddr::new(self.address, self.port);
                return self.linked(route, race(Some(own), async { Vec::new() }).await);
            };
            let proxy = match self.network.proxies.use_for(name, self.port) {
                ProxyUse::Direct => return self.linked(route, self.direct(route, name).await?),
                ProxyUse::Through(proxy) => {
                    self.check_addresses(route, name).await.map(|()| proxy)?
                }
                ProxyUse::DirectElseThrough(proxy) => {
                    match timeout(DIRECT_TIMEOUT, self.direct(route, name)).await {
                        Ok(Ok(Err(_))) | Err(_) => proxy,
                        Ok(raced) => return self.linked(route, raced?),
                    }
                }
            };
            let socket = match purpose {
                Purpose::Requests => proxy.connect().await,
                Purpose::Stream => proxy.tunnel(name, self.port).await,
            };
            let socket = socket.map_err(|error| self.refuse(Some(name), error))?;
            Ok(Link::new(socket, route, None))
        };
        let link = timeout(CONNECT_TIMEOUT, link).await;
        link.unwrap_or_else(|elapsed| self.linked(route, Err(elapsed.into())))
    }

    pub fn record(&self, link: &Link) {
        let ResolvedRoute { ref route, address } = link.resolved;
        let decision = self.decide(&self.network.rules(), route, address);
        (self.network.sink)(decision.fill(self.event_at(route, address)));
    }

    fn event_at(&self, route: &Route, address: Option<IpAddr>) -> Event {
        let event = self.event(route.name());
        Event { address, ..event }
    }

    /// The client's own choice starts at once if it is one of the name's, so that the usual
    /// connection waits for no lookup.
    async fn direct(&self, route: &Route, name: &HostName) -> Result<Raced, Failure> {
        let (network, rules) = (&self.network, self.network.rules());
        let decide = |address| self.decide(&rules, route, Some(address));
        let is_real = network.addresses.stood_for(self.address).is_none();
        let chosen = Some(self.address).filter(|address| {
            is_real && network.addresses.belongs_to(*address, name) && decide(*address).passes()
        });
        let mut refusal = None;
        let others = async {
            let found = network.resolver().addresses(name).await.into_iter();
            let (open, closed): (Vec<_>, Vec<_>) = found.partition(|a| decide(*a).passes());
            if open.is_empty() && chosen.is_none() {
                refusal = closed.first().copied();
            }
            let others = alternate(open, chosen).into_iter();
            others.map(|address| (address, self.port).into()).collect()
        };
        let raced = race(chosen.map(|address| (address, self.port).into()), others).await;
        match refusal {
            None => Ok(raced),
            Some(address) => Err(self.reject(decide(address).fill(self.event_at(route, refusal)))),
        }
    }

    /// The proxy resolves the name itself, but where it resolves here too, the rules about
    /// addresses can be applied. An exact name that leads nowhere here may be a sinkhole's answer.
    async fn check_addresses(&self, route: &Route, name: &HostName) -> Result<(), Failure> {
        let rules = self.network.rules();
        for address in self.network.resolver().addresses_if_prompt(name).await {
            let address = Some(address);
            let decision = self.decide(&rules, route, address);
            let is_exact = || rules.exact_names().any(|exact| exact == name);
            if decision.is_denial() || (!decision.passes() && !is_exact()) {
                return Err(self.reject(decision.fill(self.event_at(route, address))));
            }
        }
        Ok(())
    }

    fn linked(&self, route: &Route, raced: Raced) -> Result<Link, Failure> {
        let (socket, address) = raced.map_err(|error| match error.kind() {
            _ if error.raw_os_error() == Some(libc::EMFILE) => self.refuse(
                route.name(),
                "ams has no descriptor left for it: raise `ulimit -n`",
            ),
            ErrorKind::ConnectionRefused => {
                self.unreachable(route, "the host refused the connection")
            }
            ErrorKind::TimedOut => self.unreachable(route, "the host did not answer"),
            _ => self.unreachable(route, error),
        })?;
        Ok(Link::new(socket, route, Some(address)))
    }

    /// Records that the rules let it pass, and why it came to nothing all the same.
    pub fn unreachable(&self, route: &Route, reason: impl ToString) -> Failure {
        let decision = self.decide(&self.network.rules(), route, None);
        (self.network.sink)(Event {
            reason: reason.to_string(),
            ..decision.fill(self.event(route.name()))
        });
        Failure::Unreachable
    }
}
