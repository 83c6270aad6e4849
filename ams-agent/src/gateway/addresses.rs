//! Which names led to which addresses, and the kernel's map that follows from that and the rules.
//!
//! Nothing is forgotten while the attempt runs, since clients cache an answer past its TTL.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};

use ams_ebpf_common::{Action, MAX_ENTRIES, RuleKey};

use super::dns::Hosts;
use crate::enforcer::client::Filter;
use crate::rules::{HostName, Rules};
use crate::util::sync::lock;

/// Pairs of a name and an address that lookups may add.
pub const MAX_LEARNED: usize = 32_768;
const MAX_ASKED_NAMES: usize = 1024;
/// Leaves room for the supervisor's own ports.
const CAPACITY: usize = MAX_ENTRIES as usize - 256;
/// How many of an address's latest names can explain an event.
const NAMES_KEPT: usize = 8;
/// 198.18.0.0/15 is reserved for benchmarks, so no real host should have one of these.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

#[derive(Debug, thiserror::Error)]
pub enum LearnError {
    #[error(
        "the attempt's address map is full ({MAX_LEARNED} answers or {CAPACITY} entries): \
         use fewer rules, or narrower wildcards"
    )]
    Full,
    #[error("the kernel's address map cannot be changed: {0}")]
    Kernel(#[from] io::Error),
}

type Entries = HashMap<RuleKey, Action>;

pub struct Addresses {
    filter: Arc<dyn Filter>,
    known: Mutex<Known>,
    /// Held across an update, so that no answer overtakes the entries that it relies on.
    map: tokio::sync::Mutex<Map>,
}

#[derive(Default)]
struct Known {
    addresses: HashMap<HostName, Vec<IpAddr>>,
    /// The latest first.
    names: HashMap<IpAddr, Vec<HostName>>,
    stand_ins: HashMap<IpAddr, HostName>,
    learned: usize,
}

#[derive(Default)]
struct Map {
    rules: Arc<Rules>,
    entries: Entries,
}

impl Addresses {
    pub fn new(filter: Arc<dyn Filter>) -> Self {
        Self {
            filter,
            known: Mutex::default(),
            map: tokio::sync::Mutex::default(),
        }
    }

    /// A name in the hosts file causes no query. The next [`Self::apply`] opens its addresses.
    pub fn note_hosts(&self, hosts: &Hosts) {
        let mut known = lock(&self.known);
        let by_lookups = known.learned;
        for (name, addresses) in hosts {
            known.note(name, addresses);
        }
        known.learned = by_lookups;
    }

    /// Makes the kernel's map what `rules` call for.
    pub async fn apply(&self, rules: Arc<Rules>) -> Result<(), LearnError> {
        let mut map = self.map.lock().await;
        let mut wanted = Entries::new();
        merge(&mut wanted, rules.entries());
        {
            let known = lock(&self.known);
            for (name, addresses) in &known.addresses {
                for address in addresses {
                    merge(&mut wanted, known.entries(&rules, name, *address));
                }
            }
        }
        map.rules = rules;
        let stale = map.entries.keys().filter(|key| !wanted.contains_key(key));
        let stale: Vec<_> = stale.copied().collect();
        // What was taken away goes even if what was added does not fit.
        let fits = wanted.len() <= CAPACITY;
        wanted.retain(|key, action| fits && map.entries.get(key) != Some(action));
        self.update(&mut map, wanted, stale).await?;
        if fits { Ok(()) } else { Err(LearnError::Full) }
    }

    /// Returns once the kernel lets the attempt use these addresses of `name`.
    pub async fn learn(&self, name: &HostName, addresses: &[IpAddr]) -> Result<(), LearnError> {
        let mut map = self.map.lock().await;
        let mut added = Entries::new();
        {
            let mut known = lock(&self.known);
            for address in addresses {
                merge(&mut added, known.entries(&map.rules, name, *address));
            }
            added.retain(|key, action| {
                let present = map.entries.get(key);
                present.is_none_or(|present| present != action && *action == Action::Relay)
            });
            let new = addresses.iter().filter(|a| !known.knows(name, **a)).count();
            if known.learned + new > MAX_LEARNED || map.entries.len() + added.len() > CAPACITY {
                return Err(LearnError::Full);
            }
            known.note(name, addresses);
        }
        self.update(&mut map, added, Vec::new()).await
    }

    /// A made-up address for `name`, which the kernel redirects to the relay.
    pub async fn stand_in(&self, name: &HostName) -> Result<IpAddr, LearnError> {
        let address = lock(&self.known).stand_in(name)?;
        self.learn(name, &[address]).await?;
        Ok(address)
    }

    /// A flood of unlisted names must leave room for the allowed ones.
    pub fn has_room_to_ask(&self, name: &HostName) -> bool {
        let known = lock(&self.known);
        known.stand_ins.len() < MAX_ASKED_NAMES || known.addresses.contains_key(name)
    }

    pub fn stood_for(&self, address: IpAddr) -> Option<HostName> {
        lock(&self.known).stand_ins.get(&address).cloned()
    }

    pub fn names_of(&self, address: IpAddr) -> Vec<HostName> {
        let known = lock(&self.known);
        known.names.get(&address).cloned().unwrap_or_default()
    }

    pub fn belongs_to(&self, address: IpAddr, name: &HostName) -> bool {
        lock(&self.known).knows(name, address)
    }

    async fn update(
        &self,
        map: &mut Map,
        set: Entries,
        remove: Vec<RuleKey>,
    ) -> Result<(), LearnError> {
        if set.is_empty() && remove.is_empty() {
            return Ok(());
        }
        let list = set.iter().map(|(key, action)| (*key, *action)).collect();
        self.filter.update(list, remove.clone()).await?;
        map.entries.extend(set);
        for key in &remove {
            map.entries.remove(key);
        }
        Ok(())
    }
}

impl Known {
    fn knows(&self, name: &HostName, address: IpAddr) -> bool {
        let known = self.addresses.get(name);
        known.is_some_and(|known| known.contains(&address))
    }

    fn note(&mut self, name: &HostName, addresses: &[IpAddr]) {
        for address in addresses {
            let known = self.addresses.entry(name.clone()).or_default();
            if !known.contains(address) {
                known.push(*address);
                self.learned += 1;
            }
            let names = self.names.entry(*address).or_default();
            names.retain(|other| other != name);
            names.truncate(NAMES_KEPT - 1);
            names.insert(0, name.clone());
        }
    }

    fn stand_in(&mut self, name: &HostName) -> Result<IpAddr, LearnError> {
        let mut known = self.addresses.get(name).into_iter().flatten();
        if let Some(address) = known.find(|a| self.stand_ins.get(a) == Some(name)) {
            return Ok(*address);
        }
        if self.learned >= MAX_LEARNED {
            return Err(LearnError::Full);
        }
        let next = FIRST_STAND_IN.to_bits() + self.stand_ins.len() as u32;
        let address = Ipv4Addr::from_bits(next).into();
        self.stand_ins.insert(address, name.clone());
        self.note(name, &[address]);
        Ok(address)
    }

    fn entries(&self, rules: &Rules, name: &HostName, address: IpAddr) -> Vec<(RuleKey, Action)> {
        match self.stand_ins.get(&address) {
            None => rules.learned_entries(name, address),
            Some(owner) if owner == name => rules.stand_in_entries(name, address),
            Some(_) => Vec::new(),
        }
    }
}

/// Where names share an address and one of them needs the relay, the relay gets them all.
fn merge(entries: &mut Entries, more: Vec<(RuleKey, Action)>) {
    for (key, action) in more {
        let present = entries.entry(key).or_insert(action);
        if action == Action::Relay {
            *present = action;
        }
    }
}
