//! The rules as entries of the kernel's map.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ams_ebpf_common::{ANY_PORT, Action, Address, RuleKey, Scope, TCP, Table, UDP};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::host::routed;
use super::reach::{embedded, scope_opened_by};
use super::set::name_reaches;
use super::{HostName, Ports, Reach, Rule, Rules, WEB_PORTS};
use crate::types::event::Protocol;

type Entries = BTreeMap<RuleKey, Action>;

impl Rules {
    /// The entries that need no lookup: address rules, and the openings of permissive mode.
    pub fn entries(&self) -> Vec<(RuleKey, Action)> {
        let mut entries = Entries::new();
        if self.permissive {
            self.open_everything(&mut entries);
        }
        for (range, listed) in self.allow.ranges() {
            let table = Table::allowing(scope_opened_by(range));
            for port in listed.rule.open_ports() {
                let key = key(table, protocol_of(&listed.rule), port, range);
                entries.insert(key, Action::Direct);
            }
        }
        for (range, listed) in self.refusals().into_iter().flat_map(|index| index.ranges()) {
            close(&mut entries, &listed.rule, range);
        }
        entries.into_iter().collect()
    }

    fn open_everything(&self, entries: &mut Entries) {
        for range in [Ipv4Net::default().into(), Ipv6Net::default().into()] {
            for scope in [Scope::Ordinary, Scope::Loopback, Scope::LinkLocal] {
                for protocol in [Protocol::Tcp, Protocol::Udp] {
                    let key = key(Table::allowing(scope), protocol, None, &range);
                    entries.insert(key, Action::Direct);
                }
            }
            // The relay sees the name, so that `deny` holds on shared addresses too.
            for port in WEB_PORTS.into_iter().filter(|_| self.name_check) {
                let key = key(Table::AllowOrdinary, Protocol::Tcp, Some(port), &range);
                entries.insert(key, Action::Relay);
            }
        }
    }

    /// The entries for a made-up address that stands for `name`, behind a company proxy or until an answer.
    pub fn stand_in_entries(&self, name: &HostName, address: IpAddr) -> Vec<(RuleKey, Action)> {
        let rules = self.allow.rules_for(name).filter(|rule| !rule.is_udp());
        let mut ports: BTreeSet<_> = rules.flat_map(Rule::open_ports).collect();
        if self.permissive || self.asks {
            ports.insert(None);
        }
        let key = |port| key(Table::AllowOrdinary, Protocol::Tcp, port, &address.into());
        Vec::from_iter(ports.into_iter().map(|port| (key(port), Action::Relay)))
    }

    /// The entries that an answer of `address` for `name` adds.
    pub fn learned_entries(&self, name: &HostName, address: IpAddr) -> Vec<(RuleKey, Action)> {
        if name.is_localhost() || !self.lookup(name).passes() {
            return Vec::new();
        }
        let address = routed(address);
        let (range, reach) = (IpNet::from(address), Reach::of(address));
        let table = Table::allowing(Address::from(address).scope());
        let mut entries = Entries::new();

        let allowing = || self.allow.rules_for(name);
        let reaching = allowing().filter(|rule| name_reaches(rule, name, reach));
        let mut wanted = BTreeSet::new();
        for rule in reaching {
            let protocol = protocol_of(rule);
            wanted.extend(rule.open_ports().into_iter().map(|port| (protocol, port)));
        }
        // These ports may need the relay even where something broader opens them.
        let inspected = self.inspected.rules_for(name);
        let narrowed = allowing().filter(|rule| rule.requests.is_some());
        let special = inspected.chain(narrowed).flat_map(Rule::open_ports);
        let special = special.chain(WEB_PORTS.map(Some));
        let broadly_open =
            wanted.contains(&(Protocol::Tcp, None)) || self.permissive && reach != Reach::Metadata;
        wanted.extend(special.map(|port| (Protocol::Tcp, port)));

        for (protocol, port) in wanted {
            let Some(number) = port else {
                // The kernel knows nothing of a deny rule for the embedded address.
                if embedded(address).is_none() {
                    entries.insert(key(table, protocol, None, &range), Action::Direct);
                }
                continue;
            };
            let tcp = protocol == Protocol::Tcp;
            let checked = tcp && self.name_check && WEB_PORTS.contains(&number);
            let passes = self
                .decide_resolved(name, address, number, protocol)
                .passes();
            let by_address = self.address_rule(address, number, protocol).is_some();
            let action = match (passes, by_address) {
                (true, _) if tcp && self.inspects(name, number) => Action::Relay,
                (true, false) if checked => Action::Relay,
                (true, false) => Action::Direct,
                // The relay refuses this name, and still serves its neighbours on the address.
                (false, _) if checked && (broadly_open || by_address) => Action::Relay,
                _ => continue,
            };
            entries.insert(key(table, protocol, port, &range), action);
        }

        for listed in self.refusing(name).filter(|l| l.rule.requests.is_none()) {
            let relayed = matches!(listed.rule.ports, Ports::One(p) if WEB_PORTS.contains(&p));
            let mut rule = listed.rule.clone();
            match rule.protocol {
                Some(Protocol::Tcp) if relayed && self.name_check => continue,
                None if relayed && self.name_check => rule.protocol = Some(Protocol::Udp),
                _ => {}
            }
            close(&mut entries, &rule, &range);
        }
        entries.into_iter().collect()
    }
}

fn close(entries: &mut Entries, rule: &Rule, range: &IpNet) {
    let port = match rule.ports {
        Ports::One(port) => Some(port),
        Ports::Unstated | Ports::Any => None,
    };
    for protocol in [Protocol::Tcp, Protocol::Udp] {
        if rule.protocol.is_none_or(|own| own == protocol) {
            entries.insert(key(Table::Deny, protocol, port, range), Action::Direct);
        }
    }
}

fn protocol_of(allow: &Rule) -> Protocol {
    allow.protocol.unwrap_or(Protocol::Tcp)
}

fn key(table: Table, protocol: Protocol, port: Option<u16>, range: &IpNet) -> RuleKey {
    let protocol = if protocol == Protocol::Udp { UDP } else { TCP };
    let prefix = range.prefix_len() + (128 - range.max_prefix_len());
    let port = port.unwrap_or(ANY_PORT);
    RuleKey::new(table, protocol, port, range.network().into(), prefix)
}
