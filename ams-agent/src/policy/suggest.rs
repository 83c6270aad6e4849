//! From an attempt's refusals to the rules that would have let it work.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Environment, PresetName, Risk};
use crate::rules::Rule;
use crate::types::event::{Event, Protocol, Verdict};

#[derive(Debug, Default, Serialize)]
pub struct Suggestion {
    pub presets: Vec<String>,
    pub allow: Vec<Rule>,
    /// What was refused and is not proposed, with the reason.
    pub left_out: BTreeMap<String, String>,
}

impl Suggestion {
    pub fn new(events: impl Iterator<Item = Event>, environment: &dyn Environment) -> Self {
        let mut suggestion = Self::default();
        let mut named = BTreeMap::new();
        let events = events.filter(|event| !event.is_expected).inspect(|event| {
            named.extend(event.remedy.clone().zip(event.preset.clone()));
        });
        let mut wanted = suggestion.remedies(events);
        if wanted.is_empty() {
            return suggestion;
        }
        let own_hosts = PresetName::built_in().filter(|name| !name.preset().has_providers());
        let offers = Vec::from_iter(own_hosts.map(|name| Offer::new(name, environment)));
        // Only the attempt knew the operator's presets, and which agent wanted a provider's host.
        named.retain(|_, name| offers.iter().all(|offer| offer.name.base() != name));
        wanted.retain(|rule| !named.contains_key(&rule.to_string()));
        suggestion
            .presets
            .extend(BTreeSet::from_iter(named.into_values()));
        // Registries often share a mirror, and then the host alone does not tell which was meant.
        let offered_once = |host| offers.iter().filter(|o| o.main.contains(host)).count() == 1;
        for offer in &offers {
            let mut telling = offer.main.iter().filter(|host| offered_once(*host));
            if telling.any(|host| wanted.contains(host)) {
                wanted.retain(|rule| !offer.main.contains(rule) && !offer.others.contains(rule));
                suggestion.presets.push(offer.name.to_string());
            }
        }
        suggestion.allow = wanted.into_iter().collect();
        suggestion
    }

    fn remedies(&mut self, events: impl Iterator<Item = Event>) -> BTreeSet<Rule> {
        let (mut wanted, mut looked_up) = (BTreeSet::new(), BTreeMap::new());
        let (mut connected, mut over_tcp) = (BTreeSet::new(), BTreeSet::new());
        let mut quic = BTreeMap::new();
        for event in events.filter(|event| !event.is_dropped()) {
            if matches!(event.protocol, Protocol::Tcp | Protocol::Udp) {
                connected.insert(event.host.clone());
            }
            if event.protocol == Protocol::Tcp {
                over_tcp.insert(event.host.clone());
            }
            if event.verdict == Verdict::Allowed {
                continue;
            }
            let rule = event.remedy.and_then(|remedy| remedy.parse::<Rule>().ok());
            match (rule, event.protocol, event.port) {
                (None, ..) => drop(self.left_out.insert(event.host, event.reason)),
                (Some(rule), Protocol::Dns, _) => drop(looked_up.insert(event.host, rule)),
                (Some(rule), Protocol::Udp, Some(443)) => drop(quic.insert(event.host, rule)),
                (Some(rule), ..) => drop(wanted.insert(rule)),
            }
        }
        // A resolver that misses a name tries it again under each of its search domains.
        let searched = |host: &str| {
            host.match_indices('.')
                .any(|(dot, _)| host[..dot].contains('.') && looked_up.contains_key(&host[..dot]))
        };
        let unconnected = looked_up
            .iter()
            .filter(|(host, _)| !connected.contains(*host) && !searched(host));
        wanted.extend(unconnected.map(|(_, rule)| rule.clone()));
        // A client that tried QUIC and went on over TCP needs no UDP.
        quic.retain(|host, _| !over_tcp.contains(host));
        wanted.extend(quic.into_values());
        for rule in wanted.extract_if(.., |rule| Risk::of(rule) == Risk::Metadata) {
            self.left_out
                .insert(rule.to_string(), format!("it {}", Risk::Metadata.meaning()));
        }
        wanted
    }

    /// A policy file that holds just these rules.
    pub fn to_yaml(&self) -> Result<String, serde_saphyr::SerializeError> {
        let allow = self.allow.iter().map(Rule::to_string).collect();
        let mut network = BTreeMap::from([("presets", &self.presets), ("allow", &allow)]);
        network.retain(|_, list| !list.is_empty());
        // A long rule stays on one line.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&BTreeMap::from([("network", network)]), options)
    }
}

/// The hosts of one preset. It fits only if one of the main ones was wanted.
struct Offer {
    name: PresetName,
    main: Vec<Rule>,
    others: Vec<Rule>,
}

impl Offer {
    fn new(name: PresetName, environment: &dyn Environment) -> Self {
        let mut hosts = name.preset().hosts.iter().map(|host| host.host.clone());
        let (mut main, mut others) = (Vec::from_iter(hosts.next()), Vec::from_iter(hosts));
        if let Some(registry) = &name.preset().registry {
            let followed = environment.follow(registry.client, None);
            main.extend(followed.indexes.iter().flat_map(Rule::for_origin));
            // As text a rule loses `public_only`, which a remedy lacks too.
            let downloads = followed.downloads.iter();
            others.extend(downloads.flat_map(|rule| rule.to_string().parse()));
        }
        Self { name, main, others }
    }
}
