//! One redirected connection: where it may go, for how long, and what is recorded of it.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ams_ebpf_common::{Origin, Process};

use super::network::Network;
use crate::rules::{Decision, Host, HostName, Rules, WEB_PORTS};
use crate::types::event::{Event, Protocol, Verdict};

/// How long a client has to name its host.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a refused client may go on sending before it is reset.
pub const LINGER: Duration = Duration::from_secs(2);

pub struct Flow {
    pub network: Arc<Network>,
    /// Where the client meant to connect.
    pub address: IpAddr,
    pub port: u16,
    pub process: Process,
    /// The name that `address` stands in for.
    pub stands_for: Option<HostName>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Route {
    /// To the addresses of this name.
    Name(HostName),
    /// To the client's own address, which is allowed as such; with the name that it asked for.
    Address(Option<HostName>),
}

/// A route with the address that it led to. It is judged again when the rules change.
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct ResolvedRoute {
    pub route: Route,
    /// Unknown if a proxy resolved the name.
    pub address: Option<IpAddr>,
}

/// Why a connection or a request goes no further, in words for the client. It has been
/// recorded by the time that it exists.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("ams: refused {0}")]
    Refused(String),
    /// The server answered, but not in a way that can be passed on.
    #[error("ams: cannot use {0}")]
    BadServer(String),
    #[error("ams: cannot reach the host")]
    Unreachable,
}

impl Failure {
    /// `None` where the connection must fail, as it would without ams. To curl and its like, any
    /// reply is a success.
    pub fn status(&self) -> Option<http::StatusCode> {
        match self {
            Self::Refused(_) => Some(http::StatusCode::FORBIDDEN),
            Self::BadServer(_) => Some(http::StatusCode::BAD_GATEWAY),
            Self::Unreachable => None,
        }
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(failure)
    }
}

impl Route {
    pub fn name(&self) -> Option<&HostName> {
        match self {
            Self::Name(name) => Some(name),
            Self::Address(name) => name.as_ref(),
        }
    }
}

impl Flow {
    pub fn new(network: Arc<Network>, original: Origin) -> Self {
        let destination = original.destination.socket();
        Self {
            stands_for: network.addresses.stood_for(destination.ip()),
            address: destination.ip(),
            port: destination.port(),
            process: original.process,
            network,
        }
    }

    /// The name, if the address alone tells it and nothing has to be read.
    pub fn implied_name(&self) -> Option<&HostName> {
        let checked = self.network.rules().name_check && WEB_PORTS.contains(&self.port);
        // Plain HTTP reaches a proxy as requests, not as a stream.
        let read = |name| checked || self.port == 80 || self.inspects(name);
        self.stands_for.as_ref().filter(|name| !read(name))
    }

    pub fn inspects(&self, name: &HostName) -> bool {
        self.network.rules().inspects(name, self.port)
    }

    pub fn is_open_by_address(&self) -> bool {
        self.stands_for.is_none() && self.by_address(&self.network.rules()).passes()
    }

    /// Where a connection or request that asks for `claimed` goes.
    pub fn route(&self, claimed: Option<&str>) -> Result<Route, Failure> {
        let rules = self.network.rules();
        let name = match claimed.map(str::parse) {
            Some(Ok(Host::Name(name))) => name,
            Some(Err(_)) => return Err(self.refuse(None, "it names no valid host")),
            _ if self.is_open_by_address() => return Ok(Route::Address(None)),
            _ => return Err(self.nameless(&rules)),
        };
        let decision = self.by_name(&rules, &name);
        if !decision.is_denial() && self.is_open_by_address() {
            // The client chose an address of its own, as `curl --resolve` does.
            let chose = !self.network.addresses.belongs_to(self.address, &name);
            if !decision.passes() || (chose && !self.inspects(&name)) {
                return Ok(Route::Address(Some(name)));
            }
        }
        if !decision.passes() {
            return Err(self.reject(decision.fill(self.event(Some(&name)))));
        }
        Ok(Route::Name(name))
    }

    pub fn decide(&self, rules: &Rules, route: &Route, address: Option<IpAddr>) -> Decision {
        match (route, address) {
            (Route::Name(name), None) => self.by_name(rules, name),
            (Route::Name(name), Some(address)) => {
                rules.decide_resolved(name, address, self.port, Protocol::Tcp)
            }
            (Route::Address(name), _) => {
                let by_name = name.as_ref().map(|name| self.by_name(rules, name));
                let denial = by_name.filter(Decision::is_denial);
                denial.unwrap_or_else(|| self.by_address(rules))
            }
        }
    }

    /// Ends when one of `routes` has lost its rule.
    pub async fn revoked(&self, routes: impl Fn() -> Vec<ResolvedRoute>) -> Failure {
        let mut changes = self.network.rules.subscribe();
        loop {
            let rules = changes.borrow_and_update().clone();
            for ResolvedRoute { route, address } in routes() {
                let decision = self.decide(&rules, &route, address);
                if !decision.passes() {
                    let mut event = decision.fill(self.event(route.name()));
                    event.reason = format!("it was cut, since now {}", event.reason);
                    return self.reject(event);
                }
            }
            // The sender lives as long as `self`.
            let _ = changes.changed().await;
        }
    }

    /// An event about this flow, under the name that was asked for or else the likeliest one.
    pub fn event(&self, name: Option<&HostName>) -> Event {
        let known = || self.network.addresses.names_of(self.address);
        let name = name.cloned().or_else(|| known().into_iter().next());
        let host = name.map_or_else(|| self.address.to_string(), |name| name.to_string());
        Event {
            address: Some(self.address).filter(|_| self.stands_for.is_none()),
            ..Event::now(Verdict::Refused, host, Some(self.port), Protocol::Tcp).by(&self.process)
        }
    }

    /// Records a refusal that no rule would lift.
    pub fn refuse(&self, name: Option<&HostName>, reason: impl ToString) -> Failure {
        self.reject(Event {
            reason: reason.to_string(),
            ..self.event(name)
        })
    }

    pub fn bad_server(&self, name: Option<&HostName>, reason: &str) -> Failure {
        self.refuse(name, reason);
        Failure::BadServer(format!("{}:{}: {reason}", self.event(name).host, self.port))
    }

    pub fn stalled(&self) -> Failure {
        let seconds = HANDSHAKE_TIMEOUT.as_secs();
        self.refuse(None, format!("it named no host within {seconds} seconds"))
    }

    pub fn reject(&self, event: Event) -> Failure {
        let request = event.request.iter().flat_map(|request| [request, " on "]);
        let request: String = request.collect();
        let mut text = format!("{request}{}:{}: {}", event.host, self.port, event.reason);
        if let Some(rule) = &event.remedy {
            text += "; the missing rule is: --allow ";
            text += &shell_words::quote(rule);
        }
        (self.network.sink)(event);
        Failure::Refused(text)
    }

    fn nameless(&self, rules: &Rules) -> Failure {
        let remedy = self.by_address(rules).remedy;
        self.reject(Event {
            reason: "it names no host by TLS or HTTP, and only names are allowed there".to_owned(),
            remedy: remedy.filter(|_| self.stands_for.is_none()),
            ..self.event(None)
        })
    }

    fn by_name(&self, rules: &Rules, name: &HostName) -> Decision {
        rules.decide(&Host::Name(name.clone()), self.port, Protocol::Tcp)
    }

    fn by_address(&self, rules: &Rules) -> Decision {
        rules.decide(&Host::Address(self.address), self.port, Protocol::Tcp)
    }
}
