//! All the rules of one attempt. The order is: protected, deny, allow, else refuse.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ams_ebpf_common::{Address, Scope};

use super::host::routed;
use super::index::{Index, Listed};
use super::reach::{embedded, scope_opened_by};
use super::{Decision, Host, HostName, Ports, Reach, Requests, Rule, Target};
use crate::types::event::{Protocol, Verdict};

#[derive(Clone, Debug)]
pub struct Rules {
    protected: Index,
    deny: Index,
    pub(super) allow: Index,
    /// Hosts whose requests are read whatever else the rules say.
    pub(super) inspected: Index,
    /// Whether connections to 443 and 80 that a name allows go through the relay.
    pub name_check: bool,
    /// Let through what no rule allows.
    pub permissive: bool,
    /// Hold a connection to a name that no rule allows, until the operator answers.
    pub asks: bool,
}

impl Default for Rules {
    /// Refuses everything.
    fn default() -> Self {
        Self {
            protected: Index::default(),
            deny: Index::default(),
            allow: Index::default(),
            inspected: Index::default(),
            name_check: true,
            permissive: false,
            asks: false,
        }
    }
}

impl Rules {
    pub fn allow(&mut self, rule: Rule) {
        self.allow.insert(rule, String::new());
    }

    pub fn deny(&mut self, rule: Rule) {
        if rule.requests.is_some() {
            self.inspect(rule.clone());
        }
        let reason = format!("the policy denies {rule}");
        self.deny.insert(rule, reason);
    }

    /// Closes a host, or one port of it, ahead of everything else.
    pub fn protect(&mut self, host: Host, port: Option<u16>, reason: String) {
        let rule = Rule::new(host, port.map_or(Ports::Any, Ports::One));
        self.protected.insert(rule, reason);
    }

    /// Closes every name beneath `domain`, ahead of everything else.
    pub fn protect_beneath(&mut self, domain: &HostName, reason: String) {
        let rule = Rule::new(Target::Subdomains(domain.clone()), Ports::Any);
        self.protected.insert(rule, reason);
    }

    /// Has the requests to these hosts read, as a secret needs. It allows nothing.
    pub fn inspect(&mut self, hosts: Rule) {
        self.inspected.insert(hosts, String::new());
    }

    /// May this name be resolved at all?
    pub fn lookup(&self, name: &HostName) -> Decision {
        // An attempt always reaches its own listeners by this name.
        if name.is_localhost() {
            return Decision::allowed(None);
        }
        if let Some(by) = self.refusing(name).find(|l| l.rule.closes_everything()) {
            return Decision::denied(by);
        }
        let protected = self.protected.naming(name).next();
        match (self.allow.naming(name).next(), protected) {
            (Some(listed), _) => Decision::allowed(Some(&listed.rule)),
            (None, Some(by)) if !self.permissive => Decision::denied(by),
            (None, _) => Decision::unlisted(
                self.permissive,
                "no rule allows this name".to_owned(),
                Some(Rule::new(Host::Name(name.clone()), Ports::Unstated)),
            ),
        }
    }

    /// May a connection go there? For a name, [`Self::decide_resolved`] has the last word.
    pub fn decide(&self, host: &Host, port: u16, protocol: Protocol) -> Decision {
        match (host, protocol) {
            (Host::Name(name), Protocol::Dns) => self.lookup(name),
            (_, Protocol::Dns | Protocol::Other) => {
                Decision::unlisted(false, "only TCP and UDP can be allowed".to_owned(), None)
            }
            (Host::Address(address), _) => self.decide_address(routed(*address), port, protocol),
            (Host::Name(name), _) if name.is_localhost() => {
                let v4 = self.decide_address(Ipv4Addr::LOCALHOST.into(), port, protocol);
                let v6 = self.decide_address(Ipv6Addr::LOCALHOST.into(), port, protocol);
                if v6.passes() && !v4.passes() { v6 } else { v4 }
            }
            (Host::Name(name), _) => self.decide_name(name, port, protocol),
        }
    }

    fn decide_name(&self, name: &HostName, port: u16, protocol: Protocol) -> Decision {
        if let Some(by) = self.refusing(name).find(|l| l.rule.closes(port, protocol)) {
            return Decision::denied(by);
        }
        if let Some(rule) = self.opening(name, port, protocol).next() {
            return Decision::allowed(Some(rule));
        }
        let near = self.protected.naming(name).next();
        if let Some(near) = near.filter(|_| !self.permissive) {
            return Decision::unlisted(false, near.reason.clone(), None);
        }
        let reason = match (self.allow.naming(name).next(), protocol) {
            (None, _) => "no rule allows this name",
            (Some(_), Protocol::Udp) => "no rule allows UDP to this port",
            (Some(_), _) => "no rule allows this port",
        };
        let remedy = Rule::opening(Host::Name(name.clone()), port, protocol);
        Decision::unlisted(self.permissive, reason.to_owned(), Some(remedy))
    }

    fn decide_address(&self, address: IpAddr, port: u16, protocol: Protocol) -> Decision {
        if let Some(by) = self.closing(address, port, protocol) {
            return Decision::denied(by);
        }
        if let Some(rule) = self.address_rule(address, port, protocol) {
            return Decision::allowed(Some(rule));
        }
        let scope = Address::from(address).scope();
        // Another port of a protected database is nothing to recommend. Loopback has other services.
        let near = self.protected.holding(address).next();
        if let Some((_, near)) = near.filter(|_| !self.permissive && scope != Scope::Loopback) {
            return Decision::unlisted(false, near.reason.clone(), None);
        }
        let reason = match Reach::of(address) {
            Reach::Public | Reach::Private => "no rule allows this address and port".to_owned(),
            Reach::Loopback => "no rule allows this loopback service of the host".to_owned(),
            reach => format!("no rule names this {reach} address"),
        };
        let local = address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST;
        let remedy = match "localhost".parse() {
            Ok(name) if local => Rule::for_port(name, port, protocol),
            _ => Rule::opening(Host::Address(address), port, protocol),
        };
        let permissive = self.permissive && scope != Scope::Metadata;
        Decision::unlisted(permissive, reason, Some(remedy))
    }

    /// May a connection go to this address of that name?
    pub fn decide_resolved(
        &self,
        name: &HostName,
        address: IpAddr,
        port: u16,
        protocol: Protocol,
    ) -> Decision {
        let address = routed(address);
        if name.is_localhost() || !matches!(protocol, Protocol::Tcp | Protocol::Udp) {
            return self.decide(&Host::Address(address), port, protocol);
        }
        let by_name = self.decide_name(name, port, protocol);
        if by_name.is_denial() {
            return by_name;
        }
        let mut addresses = [address].into_iter().chain(embedded(address));
        if let Some(by) = addresses.find_map(|address| self.closing(address, port, protocol)) {
            return Decision::denied(by);
        }
        let reach = Reach::of(address);
        let mut rules = self.opening(name, port, protocol);
        let rule = rules.find(|rule| name_reaches(rule, name, reach));
        if let Some(rule) = rule.or_else(|| self.address_rule(address, port, protocol)) {
            return Decision::allowed(Some(rule));
        }
        let (needed, host) = match reach {
            Reach::Public => return by_name,
            Reach::Private if by_name.verdict != Verdict::Allowed => return by_name,
            Reach::Private => ("with the exact name", Host::Name(name.clone())),
            _ => ("for that address", Host::Address(address)),
        };
        Decision::unlisted(
            self.permissive && reach != Reach::Metadata,
            format!(
                "it resolves to the {reach} address {address}, which only a rule {needed} opens"
            ),
            Some(Rule::opening(host, port, protocol)),
        )
    }

    /// May this request be made? `path` is normalised and has no query.
    pub fn decide_request(&self, name: &HostName, port: u16, method: &str, path: &str) -> Decision {
        let connection = self.decide(&Host::Name(name.clone()), port, Protocol::Tcp);
        if !connection.passes() {
            return connection;
        }
        let fits = |rule: &Rule| rule.requests().is_none_or(|r| r.matches(method, path));
        let forbids = |rule: &Rule| rule.requests().is_some_and(|r| r.may_match(method, path));
        let mut denials = self.deny.naming(name);
        if let Some(by) = denials.find(|l| l.rule.opens(port, Protocol::Tcp) && forbids(&l.rule)) {
            return Decision::denied(by);
        }
        let mut rules = self.opening(name, port, Protocol::Tcp).peekable();
        if rules.peek().is_none() {
            return connection;
        }
        if let Some(rule) = rules.find(|rule| fits(rule)) {
            return Decision::allowed(Some(rule));
        }
        let host = Rule::opening(Host::Name(name.clone()), port, Protocol::Tcp);
        let remedy = Requests::new([method], [path]).and_then(|one| host.narrowed(one));
        let reason = "no rule allows this method and path".to_owned();
        Decision::unlisted(self.permissive, reason, remedy.ok())
    }

    /// The denial that would leave this allow rule for one host without any effect.
    pub fn denial_of(&self, rule: &Rule) -> Option<Decision> {
        let host = rule.target.host()?;
        let protocol = rule.protocol.unwrap_or(Protocol::Tcp);
        // Only a denial of every port closes port 0.
        let ports = rule.open_ports().into_iter().map(Option::unwrap_or_default);
        let decisions =
            ports.map(|port| Some(self.decide(&host, port, protocol)).filter(Decision::is_denial));
        decisions.collect::<Option<Vec<_>>>()?.pop()
    }

    /// Must the gateway read the requests on this connection?
    pub fn inspects(&self, name: &HostName, port: u16) -> bool {
        let mut inspected = self.inspected.rules_for(name);
        self.narrows(name, port) || inspected.any(|rule| rule.opens(port, Protocol::Tcp))
    }

    /// Do the allow rules open only some requests there?
    pub fn narrows(&self, name: &HostName, port: u16) -> bool {
        let mut rules = self.opening(name, port, Protocol::Tcp).peekable();
        rules.peek().is_some() && rules.all(|rule| rule.requests.is_some())
    }

    /// Does the verdict on a request there depend on its path?
    pub fn restricts_paths(&self, name: &HostName, port: u16) -> bool {
        let rules = self.allow.naming(name).chain(self.deny.naming(name));
        rules
            .filter(|listed| listed.rule.opens(port, Protocol::Tcp))
            .filter_map(|listed| listed.rule.requests())
            .any(|requests| requests.paths().next().is_some())
    }

    /// The names that allow rules spell out, in no order.
    pub fn exact_names(&self) -> impl Iterator<Item = &HostName> {
        self.allow.exact_names()
    }

    /// The names and wildcards that may be inspected. Never a [`Target::Range`].
    pub fn inspected_patterns(&self) -> BTreeSet<&Target> {
        let narrowed = self.allow.by_name().filter(|rule| rule.requests.is_some());
        narrowed
            .chain(self.inspected.by_name())
            .map(Rule::target)
            .collect()
    }

    pub(super) fn refusals(&self) -> [&Index; 2] {
        [&self.protected, &self.deny]
    }

    pub(super) fn refusing<'a>(&'a self, name: &'a HostName) -> impl Iterator<Item = &'a Listed> {
        self.protected.naming(name).chain(self.deny.naming(name))
    }

    fn closing(&self, address: IpAddr, port: u16, protocol: Protocol) -> Option<&Listed> {
        let indexes = self.refusals().into_iter();
        indexes
            .flat_map(|index| index.holding(address))
            .map(|(_, listed)| listed)
            .find(|l| l.rule.closes(port, protocol))
    }

    fn opening<'a>(
        &'a self,
        name: &'a HostName,
        port: u16,
        protocol: Protocol,
    ) -> impl Iterator<Item = &'a Rule> {
        let rules = self.allow.rules_for(name);
        rules.filter(move |rule| rule.opens(port, protocol))
    }

    pub(super) fn address_rule(
        &self,
        address: IpAddr,
        port: u16,
        protocol: Protocol,
    ) -> Option<&Rule> {
        let scope = Address::from(address).scope();
        self.allow
            .holding(address)
            .find(|(range, l)| scope_opened_by(range) == scope && l.rule.opens(port, protocol))
            .map(|(_, listed)| &listed.rule)
    }
}

/// Whoever controls a name chooses its addresses, so a name opens less than an address does.
pub(super) fn name_reaches(rule: &Rule, name: &HostName, reach: Reach) -> bool {
    let exact = rule.target.spells_out(name) && !rule.public_only;
    reach == Reach::Public || reach == Reach::Private && exact
}
