//! The state of following an agent's settings, and the steps that all agents share.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::preset::Preset;
use super::sources::{Source, Sources, text_of};
use super::tables::only_at;
use crate::policy::Effective;
use crate::profiles::{Table, merge};
use crate::rules::{BrokeredSecret, Rule, RuleError, SecretValue};
use crate::types::secret::SecretSource;
use crate::util::credentials::{cleaned, is_credential_header};
use crate::util::literals::seems_secret;

/// The attempt's variable for a key that has none outside.
pub const OWN_KEY: &str = "AMS_AGENT_KEY";

/// What following an agent's set-up has come to.
#[derive(Default)]
pub(super) struct Followed {
    /// The names of the servers that have a key, and their usual address.
    pub usual_servers: Vec<String>,
    pub other_servers: Vec<Result<Rule, RuleError>>,
    /// Whether the agent has no use for the preset's own hosts.
    pub is_elsewhere: bool,
    pub has_key: bool,
    /// Keys for the attempt's copies, by their paths.
    pub added: BTreeMap<String, Table>,
    pub notices: Vec<String>,
}

pub(super) struct Following<'a> {
    pub preset: &'a Preset,
    pub sources: &'a Sources<'a>,
    pub effective: &'a mut Effective,
    /// Where the gateway may put a key in.
    pub keyed: Option<Rule>,
    pub followed: Followed,
}

impl Following<'_> {
    pub fn add(&mut self, source: &Source, way: &str, value: Value) {
        let added = self.followed.added.entry(source.path.clone()).or_default();
        merge(added, only_at(way, value));
    }

    pub fn go_to(&mut self, url: &str) {
        let rule = url.parse::<Rule>();
        // The gateway puts a key in only over TLS, and only on the way to a name.
        let tls = url.trim().to_lowercase().starts_with("https://");
        self.keyed = rule
            .clone()
            .ok()
            .filter(|rule| tls && rule.ensure_inspectable().is_ok());
        self.followed.other_servers.push(rule);
    }

    pub fn without_credentials(&mut self, file: &Path, table: &Value) -> Value {
        let clean = |(name, value): (&String, &Value)| {
            // Any header may hold a key, under any name.
            let clean = cleaned(name, &text_of(value)?).filter(|clean| {
                !name.ends_with("_HEADERS")
                    && !is_credential_header(name)
                    && !seems_secret(name, clean)
            });
            if clean.is_none() {
                let file = file.display();
                self.followed.notices.push(format!(
                    "{name} in {file} stays outside the attempt, since it may hold a credential"
                ));
            }
            Some((name.clone(), clean?))
        };
        table
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(clean)
            .collect()
    }

    /// Tells whether the attempt's variable `inside` now has a value.
    pub fn broker(&mut self, inside: &str, value: Option<SecretValue>) -> bool {
        let effective = &mut *self.effective;
        if effective.env.names(inside)
            || effective.secrets.iter().any(|secret| secret.name == inside)
        {
            return true;
        }
        let Some(value) = value else { return false };
        let Some(server) = self.keyed.clone() else {
            self.followed.notices.push(format!(
                "{inside} is withheld, since the agent's server is not an https:// URL with a host name: `--env {inside}=KEY` hands a key itself to the attempt"
            ));
            return false;
        };
        if let SecretValue::At(SecretSource::Env(outside)) = &value {
            effective.secret_variables.insert(outside.clone());
        }
        effective.secrets.push(BrokeredSecret {
            name: inside.to_owned(),
            value,
            optional: false,
            hosts: vec![server],
        });
        true
    }
}
