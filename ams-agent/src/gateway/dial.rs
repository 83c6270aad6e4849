//! Opens the server's side of a relayed connection.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::flow::{Failure, Flow, ResolvedRoute, Route};
use super::proxy::{Proxy, ProxyUse};
use super::race::{alternate, race};
use crate::rules::HostName;
use crate::types::event::Event;

const CONNECT_TIME: Duration = Duration::from_secs(30);
/// How long a direct connection is tried where the proxy may be the only way.
const DIRECT_TIME: Duration = Duration::from_secs(2);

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

impl Flow {
    pub async fn dial(&self, route: &Route, purpose: Purpose) -> Result<Link, Failure> {
        let link = async {
            let Route::Name(name) = route else {
                let own = SocketAddr::new(self.address, self.port);
                return self.linked(route, race(Some(own), async { Vec::new() }).await);
            };
            let proxy = match self.network.proxies.use_for(name, self.port) {
                ProxyUse::Direct => return self.direct(route, name).await,
                ProxyUse::Through(proxy) => {
                    self.check_addresses(route, name).await.map(|()| proxy)?
                }
                ProxyUse::DirectElseThrough(proxy) => {
                    match timeout(DIRECT_TIME, self.direct(route, name)).await {
                        Ok(Err(Failure::Unreachable(_))) | Err(_) => proxy,
                        Ok(outcome) => return outcome,
                    }
                }
            };
            self.through(proxy, name, purpose).await
        };
        let link = timeout(CONNECT_TIME, link).await;
        link.unwrap_or_else(|elapsed| self.linked(route, Err(elapsed.into())))
    }

    pub fn record(&self, link: &Link) {
        let ResolvedRoute { ref route, address } = link.resolved;
        let decision = self.decide(&self.network.rules(), route, address);
        let event = self.event(route.name());
        (self.network.sink)(decision.fill(Event { address, ..event }));
    }

    /// The client's own choice starts at once if it is one of the name's, so that the usual
    /// connection waits for no lookup.
    async fn direct(&self, route: &Route, name: &HostName) -> Result<Link, Failure> {
        let (network, rules) = (&self.network, self.network.rules());
        let decide = |address| self.decide(&rules, route, Some(address));
        let is_real = network.addresses.stood_for(self.address).is_none();
        let chosen = Some(self.address).filter(|address| {
            is_real && network.addresses.belongs_to(*address, name) && decide(*address).passes()
        });
        let mut refusal = None;
        let others = async {
            let found = network.resolver.addresses(name).await.into_iter();
            let (open, closed): (Vec<_>, Vec<_>) = found.partition(|a| decide(*a).passes());
            refusal = closed
                .first()
                .copied()
                .filter(|_| open.is_empty() && chosen.is_none());
            let others = alternate(open, chosen).into_iter();
            others.map(|address| (address, self.port).into()).collect()
        };
        let raced = race(chosen.map(|address| (address, self.port).into()), others).await;
        match refusal {
            None => self.linked(route, raced),
            Some(address) => Err(self.reject(decide(address).fill(Event {
                address: Some(address),
                ..self.event(Some(name))
            }))),
        }
    }

    /// The proxy resolves the name itself, but where it resolves here too, the rules about
    /// addresses can be applied. An exact name that leads nowhere here may be a sinkhole's answer.
    async fn check_addresses(&self, route: &Route, name: &HostName) -> Result<(), Failure> {
        let rules = self.network.rules();
        for address in self.network.resolver.addresses_if_prompt(name).await {
            let address = Some(address);
            let decision = self.decide(&rules, route, address);
            let is_exact = || rules.exact_names().any(|exact| exact == name);
            if decision.is_denial() || (!decision.passes() && !is_exact()) {
                let event = self.event(Some(name));
                return Err(self.reject(decision.fill(Event { address, ..event })));
            }
        }
        Ok(())
    }

    async fn through(
        &self,
        proxy: &Proxy,
        name: &HostName,
        purpose: Purpose,
    ) -> Result<Link, Failure> {
        let socket = match purpose {
            Purpose::Requests => proxy.connect().await,
            Purpose::Stream => proxy.tunnel(name, self.port).await,
        };
        let (route, address) = (Route::Name(name.clone()), None);
        Ok(Link {
            socket: socket.map_err(|error| self.refuse(Some(name), error.to_string()))?,
            resolved: ResolvedRoute { route, address },
        })
    }

    fn linked(
        &self,
        route: &Route,
        raced: io::Result<(TcpStream, IpAddr)>,
    ) -> Result<Link, Failure> {
        let (socket, address) = raced.map_err(|error| self.unreachable(route, &error))?;
        let (route, address) = (route.clone(), Some(address));
        let resolved = ResolvedRoute { route, address };
        Ok(Link { socket, resolved })
    }

    pub fn unreachable(&self, route: &Route, error: &dyn std::fmt::Display) -> Failure {
        let host = self.event(route.name()).host;
        Failure::Unreachable(format!("{host}:{}: {error}", self.port))
    }
}
