//! The risk of any rule, judged by the labels that the presets give their hosts.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::catalog::PresetName;
use crate::policy::environment::Environment;
use crate::policy::risk::Risk;
use crate::rules::{Reach, Requests, Rule, Target};

/// What a preset says of one of its rules.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Label {
    pub rule: Rule,
    pub preset: String,
    pub risk: Risk,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Labels(pub(in crate::policy) Vec<Label>);

impl Labels {
    /// The presets' fixed hosts, and the registries that the caller's clients use now.
    pub(in crate::policy) fn of_all(environment: &dyn Environment) -> Self {
        let mut labels = Vec::new();
        for name in PresetName::built_in().filter(|name| !name.preset().has_providers()) {
            let hosts = name.preset().hosts.iter();
            let mut rules = Vec::from_iter(hosts.map(|host| (host.host.clone(), host.risk)));
            if let Some(registry) = &name.preset().registry {
                let followed = environment.follow(registry.client, None);
                let indexes = followed.indexes.iter().flat_map(Rule::for_origin);
                rules.extend(indexes.map(|rule| (rule, registry.risk)));
                let downloads = followed.downloads.into_iter();
                rules.extend(downloads.map(|rule| (rule, registry.download_risk())));
            }
            labels.extend(rules.into_iter().map(|(rule, risk)| Label {
                rule,
                preset: name.to_string(),
                risk,
            }));
        }
        Self(labels)
    }

    /// A registry comes from the caller's settings, which may have changed when a report is made.
    pub fn write(&self, file: &Path) -> io::Result<()> {
        match self.0.is_empty() {
            true => Ok(()),
            false => std::fs::write(file, serde_json::to_vec(self)?),
        }
    }

    /// An attempt without presets has no such file.
    pub fn read(file: &Path) -> io::Result<Self> {
        match std::fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    /// The presets that open all that `rule` does, and its risk by their labels.
    pub fn of(&self, rule: &Rule) -> Option<(Vec<String>, Risk)> {
        let fits = |Label { rule: own, .. }: &&Label| {
            let ports = own.open_ports();
            own.target() == rule.target()
                && own.is_udp() == rule.is_udp()
                && rule.open_ports().iter().all(|port| ports.contains(port))
                && (own.requests().is_none() || own.requests() == rule.requests())
        };
        let labels = Vec::from_iter(self.0.iter().filter(fits));
        let risk = labels.iter().map(|label| label.risk).max()?;
        let mut presets = Vec::from_iter(labels.iter().map(|label| label.preset.clone()));
        presets.dedup();
        Some((presets, risk.left_by(rule)))
    }
}

impl Risk {
    /// From the rule's shape, and from what the presets know of its host.
    pub fn of(rule: &Rule) -> Self {
        let name = match rule.target() {
            Target::Name(name) if name.is_localhost() => return Self::Local,
            Target::Name(name) => name,
            Target::Subdomains(_) | Target::Domain(_) => return Self::Broad,
            Target::Range(range) => {
                return match Reach::of(range.addr()) {
                    Reach::Metadata => Self::Metadata,
                    _ if range.prefix_len() < range.max_prefix_len() => Self::Broad,
                    Reach::Public => Self::Unknown,
                    _ => Self::Local,
                };
            }
        };
        // A label that holds for some paths says nothing of the whole host.
        let fits =
            |own: &Rule| own.target().names(name) && (own.requests().is_none() || own == rule);
        let hosts = PresetName::built_in().flat_map(|name| &name.preset().hosts);
        let labels = hosts.filter(|host| fits(&host.host)).map(|host| host.risk);
        labels.max().unwrap_or(Self::Unknown).left_by(rule)
    }

    /// Without a request body, only the URL and the headers carry anything out.
    fn left_by(self, rule: &Rule) -> Self {
        match rule.requests().is_some_and(Requests::only_reads) {
            true => self.min(Self::Signal),
            false => self,
        }
    }
}
