//! The keys that a repository's or a tenant's section may hold too.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::amounts::Span;
use super::attempt::{Env, Files, Limits, Workspace};
use super::database::Database;
use super::rule::{Allowed, Denied};
use super::secret_ref::SecretRef;
use super::values::{
    BaseDir, GitRemote, HttpUrl, PathText, PresetWord, SecretHost, Text, VariableName,
};
use crate::policy::entry::{Effect, Entry};
use crate::policy::error::{Fault, Faults};
use crate::policy::layers::Located;
use crate::rules::{BrokeredSecret, Rule, SecretValue};
use crate::types::secret::SecretSource;
use crate::types::settings;

/// What can differ by repository and by tenant.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    /// In a repository's or tenant's section: false starts from nothing, without even the default rules.
    pub inherit: Option<bool>,
    pub network: Network,
    /// By variable name. The attempt sees a placeholder, and the gateway puts in the value.
    pub secrets: BTreeMap<VariableName, Located<Secret>>,
    pub env: Env,
    pub files: Files,
    pub limits: Limits,
    pub workspace: Workspace,
    pub database: Option<Located<Database>>,
}

impl Section {
    /// Every entry that holds rules, with its line.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let allowed = self
            .network
            .allow
            .iter()
            .map(|entry| (entry.line, &entry.0));
        let denied = self.network.deny.iter().map(|entry| (entry.line, &entry.0));
        let hosts = self.secrets.values().flat_map(|secret| &secret.hosts);
        allowed
            .chain(denied)
            .chain(hosts.map(|entry| (entry.line, &entry.0)))
    }

    pub fn database(&self, base: &BaseDir, faults: &mut Faults) -> Option<settings::Database> {
        let keys = self.database.as_ref()?;
        keys.resolve(base, keys.line, faults)
    }

    pub fn secrets(&self, base: &BaseDir, faults: &mut Faults) -> Vec<BrokeredSecret> {
        let mut secrets = Vec::new();
        for (VariableName(name), secret) in &self.secrets {
            if secret.hosts.is_empty() {
                faults.push(secret.fault(format!(
                    "the secret {name} names no host: add `hosts: [api.example.com]`"
                )));
            }
            let hosts = secret.hosts.iter().flat_map(|entry| &entry.0.rules);
            let value = faults.keep(secret.value(name, base));
            secrets.extend(value.map(|value| BrokeredSecret {
                name: name.clone(),
                value,
                optional: secret.optional.unwrap_or(false),
                hosts: hosts.cloned().collect(),
            }));
        }
        secrets
    }

    /// The secrets that name no place, and so are read from the variable of their own name.
    pub fn secrets_read_by_name(&self) -> impl Iterator<Item = String> {
        let secrets = self.secrets.iter();
        secrets
            .filter(|(_, secret)| secret.source().layer().is_none())
            .map(|(name, _)| name.0.clone())
    }

    pub fn secret_refs(&self) -> impl Iterator<Item = SecretRef<'_>> {
        let secrets = self.secrets.values().map(|secret| secret.source());
        secrets.chain(self.database.iter().flat_map(|keys| keys.secret_refs()))
    }
}

/// Where the attempt may connect.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    /// Rules that open a destination. Without a port: TCP 443 and 80.
    pub allow: Vec<Located<Allowed>>,
    /// Rules that close a destination, whatever allows it. Without a port: everything.
    pub deny: Vec<Located<Denied>>,
    /// Names from `ams presets`, which include your own. `NAME:read` leaves out publishing and pushing.
    pub presets: Vec<Located<PresetWord>>,
    /// Allow the mirrors of this machine's distribution. Default: true.
    pub os_packages: Option<bool>,
    /// Allow the host and port of the repository's origin; `read` allows fetching only. Default: true.
    pub git_remote: Option<GitRemote>,
    /// Keep only the listed ecosystems that the base commit uses.
    pub narrow_to_manifests: Option<bool>,
    /// Check the TLS name or HTTP host on ports 443 and 80. False goes by address only. Default: true.
    pub name_check: Option<bool>,
    /// The company's proxy. Default: the caller's proxy variables.
    pub proxy: Option<HttpUrl>,
    /// `private` moves every port that the attempt binds, and not only one that is taken.
    pub ports: Option<PortMode>,
    /// `ask` holds a connection to a name that no rule allows, and files a request.
    pub on_refusal: Option<OnRefusal>,
    /// How long such a connection waits for the answer. Default: 2m.
    pub ask_timeout: Option<Span>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum OnRefusal {
    Refuse,
    Ask,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum PortMode {
    #[default]
    Shared,
    Private,
}

impl Network {
    /// Each rule with the entry that holds it, denials first.
    pub fn rules(&self) -> impl Iterator<Item = Located<(Effect, &Rule)>> {
        let denied = self
            .deny
            .iter()
            .map(|it| (it.line, it.layer, Effect::Deny, &it.0));
        let allowed = self
            .allow
            .iter()
            .map(|it| (it.line, it.layer, Effect::Allow, &it.0));
        denied
            .chain(allowed)
            .flat_map(|(line, layer, effect, entry)| {
                let located = move |rule| Located {
                    line,
                    layer,
                    value: (effect, rule),
                };
                entry.rules.iter().map(located)
            })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Secret {
    /// The caller's variable that holds the value. Default: the secret's own name.
    value_env: Option<Located<VariableName>>,
    /// The file that holds the value.
    value_file: Option<Located<PathText>>,
    /// A shell command that prints the value. It runs outside the attempt, before it starts.
    value_command: Option<Located<Text>>,
    /// Run without the secret where it has no value. Default: false.
    optional: Option<bool>,
    /// The hosts that get the value. They must be allowed too.
    pub hosts: Vec<Located<SecretHost>>,
}

impl Secret {
    pub fn source(&self) -> SecretRef<'_> {
        SecretRef::new("value", &self.value_env, &self.value_file)
    }

    /// The key of a later layer replaces the others.
    fn value(&self, name: &str, base: &BaseDir) -> Result<SecretValue, Fault> {
        let stored = self.source();
        match &self.value_command {
            Some(command) if Some(command.layer) == stored.layer() => {
                Err(command.fault("value_command is given beside another value_* key: keep one"))
            }
            Some(command) if Some(command.layer) > stored.layer() => {
                Ok(SecretValue::Command(command.trimmed()))
            }
            _ => {
                let own_name = || SecretSource::Env(name.to_owned());
                Ok(SecretValue::At(
                    stored.source(base)?.unwrap_or_else(own_name),
                ))
            }
        }
    }
}
