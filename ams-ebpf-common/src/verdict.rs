//! The rule map, and what it says about a destination.

use bytemuck::{Pod, Zeroable};

use crate::{Address, Endpoint, Scope};

/// How many entries one attempt's rule map holds, besides those of [`Table::Scopes`].
pub const MAX_ENTRIES: u32 = 131_072;
/// In a [`RuleKey`], every port.
pub const ANY_PORT: u16 = 0;

/// The map is one longest-prefix trie. Separate tables keep a long allow from beating a short
/// deny, and a broad range from covering addresses of another [`Scope`].
#[repr(u8)]
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Table {
    Deny,
    /// The supervisor's own loopback ports. The relay gets those that have [`Action::Relay`].
    Gateway,
    /// [`crate::SCOPES`], for any protocol and port. The value is the table that allows there.
    Scopes,
    AllowOrdinary,
    AllowLoopback,
    AllowLinkLocal,
    AllowMetadata,
}

impl Table {
    #[inline(always)]
    pub fn allowing(scope: Scope) -> Self {
        match scope {
            Scope::Ordinary => Self::AllowOrdinary,
            Scope::Loopback => Self::AllowLoopback,
            Scope::LinkLocal => Self::AllowLinkLocal,
            Scope::Metadata => Self::AllowMetadata,
        }
    }
}

/// A key of the rule map, laid out as the kernel's `bpf_lpm_trie_key`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Pod, Zeroable)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RuleKey {
    prefix_bits: u32,
    table: u8,
    protocol: u8,
    port: u16,
    address: Address,
}

impl RuleKey {
    /// Table, protocol and port always match whole.
    const FIXED_BITS: u32 = 32;

    /// `prefix` counts bits of the 128-bit form, so an IPv4 `/24` is 120.
    #[inline(always)]
    pub fn new(table: Table, protocol: u8, port: u16, address: Address, prefix: u8) -> Self {
        Self {
            prefix_bits: Self::FIXED_BITS + u32::from(prefix),
            // Each family has its own tables, or `::/0` would cover IPv4 too.
            table: (table as u8) << 1 | u8::from(address.is_v4()),
            protocol,
            port,
            address,
        }
    }

    /// The kernel's prefix match, for user space.
    pub fn covers(&self, other: &Self) -> bool {
        let shared = Self::FIXED_BITS + self.address.shared_prefix(&other.address);
        (self.table, self.protocol, self.port) == (other.table, other.protocol, other.port)
            && self.prefix_bits <= shared.min(other.prefix_bits)
    }

    pub fn is_deny(&self) -> bool {
        self.table >> 1 == Table::Deny as u8
    }

    pub fn prefix_bits(&self) -> u32 {
        self.prefix_bits
    }
}

/// A value of the rule map. In the deny and gateway tables only presence counts.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Action {
    Direct = 1,
    /// TCP only: hand the connection to the gateway.
    Relay = 2,
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Verdict {
    Unlisted,
    Direct,
    Relay,
    Denied,
}

/// What the rules say about `to`; `lookup` is the map's longest-prefix match.
///
/// The kernel settles three cases before it asks: port 53, the gateway's ports, and the
/// attempt's own loopback listeners.
pub fn verdict(to: &Endpoint, lookup: impl Fn(&RuleKey) -> Option<u8>) -> Verdict {
    let allow = Table::allowing(to.address.scope()) as u8;
    Query::new(&mut RuleKey::zeroed(), to, lookup).verdict(allow)
}

/// Lookups about one destination. They share a key, since the kernel's verifier takes its time
/// over every instruction, on every start of an attempt.
pub struct Query<'a, F> {
    key: &'a mut RuleKey,
    family: u8,
    to: &'a Endpoint,
    lookup: F,
}

impl<'a, F: Fn(&RuleKey) -> Option<u8>> Query<'a, F> {
    #[inline(always)]
    pub fn new(key: &'a mut RuleKey, to: &'a Endpoint, lookup: F) -> Self {
        *key = RuleKey::new(Table::Deny, to.protocol, to.port, to.address, 128);
        Self {
            family: key.table,
            key,
            to,
            lookup,
        }
    }

    /// The table that allows in the destination's scope. The map must hold [`Table::Scopes`].
    #[inline(always)]
    pub fn allowing_table(&mut self) -> u8 {
        self.key.protocol = 0;
        let table = self.find(Table::Scopes as u8, ANY_PORT);
        self.key.protocol = self.to.protocol;
        table.unwrap_or(Table::AllowOrdinary as u8)
    }

    #[inline(always)]
    pub fn gateway(&mut self) -> Option<u8> {
        self.find(Table::Gateway as u8, self.to.port)
    }

    #[inline(always)]
    pub fn verdict(&mut self, allow: u8) -> Verdict {
        let (deny, port) = (Table::Deny as u8, self.to.port);
        if self.find(deny, port).is_some() || self.find(deny, ANY_PORT).is_some() {
            return Verdict::Denied;
        }
        match self
            .find(allow, port)
            .or_else(|| self.find(allow, ANY_PORT))
        {
            Some(action) if action == Action::Direct as u8 => Verdict::Direct,
            Some(action) if action == Action::Relay as u8 => Verdict::Relay,
            _ => Verdict::Unlisted,
        }
    }

    #[inline(always)]
    fn find(&mut self, table: u8, port: u16) -> Option<u8> {
        (self.key.table, self.key.port) = (table << 1 | self.family, port);
        (self.lookup)(self.key)
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;
    use crate::{TCP, UDP};

    #[test]
    fn deny_wins_and_ranges_stay_in_their_scope_and_family() {
        let key = |table, port, text: &str, prefix| {
            let address = text.parse::<IpAddr>().unwrap().into();
            RuleKey::new(table, TCP, port, address, prefix)
        };
        let map = [
            (key(Table::AllowOrdinary, 0, "0.0.0.0", 96), Action::Direct),
            (key(Table::AllowOrdinary, 80, "::", 0), Action::Relay),
            (key(Table::Deny, 0, "203.0.113.0", 120), Action::Direct),
        ];
        for (to, protocol, expected) in [
            ("198.51.100.1:22", TCP, Verdict::Direct),
            ("198.51.100.1:80", TCP, Verdict::Direct),
            ("198.51.100.1:22", UDP, Verdict::Unlisted),
            ("[2001:db8::1]:80", TCP, Verdict::Relay),
            ("[2001:db8::1]:22", TCP, Verdict::Unlisted),
            ("203.0.113.9:22", TCP, Verdict::Denied),
            ("127.0.0.1:22", TCP, Verdict::Unlisted),
            ("169.254.169.254:80", TCP, Verdict::Unlisted),
        ] {
            let endpoint = Endpoint::from_socket(to.parse().unwrap(), protocol);
            let found = verdict(&endpoint, |wanted| {
                let entry = map.iter().find(|(key, _)| key.covers(wanted));
                entry.map(|(_, action)| *action as u8)
            });
            assert_eq!(found, expected, "{to}");
        }
    }
}
