//! From an attempt's refusals to the rules that would have let it work.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Environment, PolicyError, PresetName, Risk};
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
    pub fn new(
        events: impl Iterator<Item = Event>,
        environment: &dyn Environment,
    ) -> Result<Self, PolicyError> {
        let mut suggestion = Self::default();
        let mut wanted = suggestion.remedies(events);
        if wanted.is_empty() {
            return Ok(suggestion);
        }
        let mut offers = Vec::new();
        for name in PresetName::all() {
            offers.push(Offer::new(name, environment)?);
        }
        // Registries often share a mirror, and then the host alone does not tell which was meant.
        let offered_once = |host: &&Rule| {
            offers
                .iter()
                .filter(|offer| offer.main.contains(host))
                .count()
                == 1
        };
        for offer in &offers {
            if offer
                .main
                .iter()
                .filter(offered_once)
                .any(|host| wanted.contains(host))
            {
                wanted.retain(|rule| !offer.main.contains(rule) && !offer.others.contains(rule));
                suggestion.presets.push(offer.name.to_string());
            }
        }
        suggestion.allow = wanted.into_iter().collect();
        Ok(suggestion)
    }

    fn remedies(&mut self, events: impl Iterator<Item = Event>) -> BTreeSet<Rule> {
        let (mut wanted, mut looked_up) = (BTreeSet::new(), BTreeMap::new());
        let (mut connected, mut over_tcp) = (BTreeSet::new(), BTreeSet::new());
        let mut quic = BTreeMap::new();
        for event in events.filter(|event| !event.is_dropped()) {
            match event.protocol {
                Protocol::Tcp => drop((
                    connected.insert(event.host.clone()),
                    over_tcp.insert(event.host.clone()),
                )),
                Protocol::Udp => drop(connected.insert(event.host.clone())),
                Protocol::Dns | Protocol::Other => {}
            }
            if event.verdict == Verdict::Allowed {
                continue;
            }
            let rule = event
                .remedy
                .as_deref()
                .and_then(|remedy| remedy.parse::<Rule>().ok());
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
        wanted.extend(
            quic.into_iter()
                .filter(|(host, _)| !over_tcp.contains(host))
                .map(|(_, rule)| rule),
        );
        for rule in wanted.extract_if(.., |rule| Risk::of(rule) == Risk::Metadata) {
            self.left_out
                .insert(rule.to_string(), format!("it {}", Risk::Metadata.meaning()));
        }
        wanted
    }

    /// A policy file that holds just these rules.
    pub fn to_yaml(&self) -> Result<String, serde_saphyr::SerializeError> {
        let lists = [
            ("presets", self.presets.clone()),
            ("allow", self.allow.iter().map(Rule::to_string).collect()),
        ];
        let network: BTreeMap<_, _> = lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .collect();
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
    fn new(name: PresetName, environment: &dyn Environment) -> Result<Self, PolicyError> {
        let preset = name.load()?;
        let mut hosts = preset.hosts.into_iter().map(|host| host.host);
        let mut offer = Self {
            name,
            main: hosts.next().into_iter().collect(),
            others: hosts.collect(),
        };
        if let Some(registry) = preset.registry {
            let followed = environment.follow(registry.client, None);
            let origins = followed
                .indexes
                .iter()
                .map(|url| url.origin().ascii_serialization());
            offer.main.extend(origins.flat_map(|origin| origin.parse()));
            offer.others.extend(
                followed
                    .downloads
                    .iter()
                    .flat_map(|rule| rule.to_string().parse()),
            );
        }
        Ok(offer)
    }
}
