//! The policy in force for one attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::entry::Effect;
use super::presets::{Labels, PresetName, Presets, SetUp};
use super::remote::{Remote, SshAlias};
use super::risk::Risk;
use super::schema::{Env, Files, Limits, PortMode, Workspace};
use crate::rules::{BrokeredSecret, Rule, Rules, SecretValue};
use crate::types::secret::SecretSource;
use crate::types::settings::{
    Database, HomeFile, Hyperdrive, Ledger, Local, Neon, Postgres, Provider, Server, Sqlite,
};
use crate::util::outside::Outside;

/// It serializes as [`Self::settings`], which the digest covers. So a field counts unless it is
/// skipped, and a new one needs `skip_serializing_if` to leave the digests of old policies alone.
#[derive(Clone, Debug, Serialize)]
pub struct Effective {
    pub env: Env,
    pub files: Files,
    pub limits: Limits,
    pub workspace: Workspace,
    #[serde(serialize_with = "show_secrets")]
    pub secrets: Vec<BrokeredSecret>,
    #[serde(serialize_with = "show_database")]
    pub database: Option<Database>,

    // Skipped here, and counted in another form.
    #[serde(skip)]
    pub rules: Rules,
    /// The same rules, each with where it came from.
    #[serde(skip)]
    pub listed: Vec<Sourced>,
    #[serde(skip)]
    pub presets: BTreeSet<PresetName>,
    /// The rules that presets gave.
    #[serde(skip)]
    pub labels: Labels,
    /// It may hold a password.
    #[serde(skip)]
    pub proxy: Option<String>,
    #[serde(skip)]
    pub ask_timeout: std::time::Duration,
    #[serde(skip)]
    pub ports: PortMode,

    // Skipped, since they tell where and for whom the policy was read, not what it says.
    /// The same for policies that mean the same, however they are written.
    #[serde(skip)]
    pub digest: String,
    /// `None` for the built-in default.
    #[serde(skip)]
    pub source: Option<PathBuf>,
    /// Lines to say before the command starts.
    #[serde(skip)]
    pub notices: Vec<String>,
    /// The agents that must not start, since their server is not known, each with the reason.
    #[serde(skip)]
    pub unfollowed: Vec<(PresetName, String)>,
    /// The agent that the command starts.
    #[serde(skip)]
    pub agent: Option<PresetName>,
    #[serde(skip)]
    pub set_ups: BTreeMap<PresetName, SetUp>,
    /// All that the policy could name.
    #[serde(skip)]
    pub known_presets: Presets,
    /// They may hold the caller's login.
    #[serde(skip)]
    pub home_files: Vec<HomeFile>,
    /// The bundles that the caller's package clients trust.
    #[serde(skip)]
    pub certificates: Vec<PathBuf>,
    /// The origin that the operator has accepted.
    #[serde(skip)]
    pub origin: Option<Remote>,
    #[serde(skip)]
    pub ssh_alias: Option<SshAlias>,
    /// The directory by which grants know the repository.
    #[serde(skip)]
    pub place: Option<PathBuf>,
    #[serde(skip)]
    pub tenant: Option<String>,
    /// Where a secret's command finds its programs.
    #[serde(skip)]
    pub outside: Outside,

    // Skipped, since they belong to the whole file: another tenant's edit leaves this digest alone.
    /// Every file that holds a secret of any section, to hide from the attempt.
    #[serde(skip)]
    pub secret_files: BTreeSet<PathBuf>,
    /// Likewise for variables.
    #[serde(skip)]
    pub secret_variables: BTreeSet<String>,
    /// Those of the policy's other sections, whose parents stay closed too.
    #[serde(skip)]
    pub other_databases: Vec<Database>,
    #[serde(skip)]
    pub ledger: Ledger,
    #[serde(skip)]
    pub server: Server,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sourced {
    pub effect: Effect,
    pub rule: Rule,
    #[serde(rename = "origin")]
    pub source: String,
    /// Known for the rules of presets.
    pub risk: Option<Risk>,
    /// It follows from other rules, so the digest leaves it out.
    #[serde(skip)]
    pub is_implied: bool,
}

impl Sourced {
    pub fn allow(rule: Rule, source: impl Into<String>) -> Self {
        Self {
            effect: Effect::Allow,
            rule,
            source: source.into(),
            risk: None,
            is_implied: false,
        }
    }

    pub(super) fn implied(rule: Rule, source: String) -> Self {
        Self {
            is_implied: true,
            ..Self::allow(rule, source)
        }
    }
}

impl Effective {
    pub fn add(&mut self, sourced: Sourced) {
        match sourced.effect {
            Effect::Allow => self.rules.allow(sourced.rule.clone()),
            Effect::Deny => self.rules.deny(sourced.rule.clone()),
        }
        self.listed.push(sourced);
    }

    pub(super) fn allow(&mut self, rules: impl IntoIterator<Item = Rule>, source: &str) {
        for rule in rules {
            self.add(Sourced::allow(rule, source));
        }
    }

    /// Everything but the rules, in the file's own keys. It holds no secret.
    pub fn settings(&self) -> Value {
        let proxy = self.proxy.as_deref().and_then(|text| Url::parse(text).ok());
        let mut settings = json!(self);
        settings["network"] = json!({
            "name_check": self.rules.name_check,
            "permissive": self.rules.permissive,
            "proxy": proxy.map(|url| url.origin().ascii_serialization()),
        });
        if self.rules.asks {
            settings["network"]["on_refusal"] = "ask".into();
        }
        if self.ports == PortMode::Private {
            settings["network"]["ports"] = "private".into();
        }
        settings
    }

    pub(super) fn compute_digest(&self) -> String {
        let stated = self.listed.iter().filter(|s| !s.is_implied);
        let rules: BTreeSet<_> = stated.map(|s| (s.effect, &s.rule)).collect();
        let mut hash = Sha256::new_with_prefix(self.settings().to_string());
        for (effect, rule) in rules {
            hash.update(format!("\n{effect:?} {rule}"));
        }
        format!("sha256:{}", hex::encode(hash.finalize()))
    }
}

fn show_secrets<S: Serializer>(secrets: &[BrokeredSecret], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(secrets.iter().map(|secret| {
        let BrokeredSecret {
            name,
            value,
            optional,
            hosts,
        } = secret;
        let value = match value {
            SecretValue::At(source) => show_source(source),
            SecretValue::Found(file, _) => json!({"file": file.to_string_lossy()}),
            SecretValue::Command(script) => json!({"command": script}),
        };
        let mut shown = json!({"value": value, "hosts": hosts});
        if *optional {
            shown["optional"] = true.into();
        }
        (name, shown)
    }))
}

/// The type's own serde form is the one that leases store. The patterns name every field, so a new
/// one does not compile until it is shown or skipped.
fn show_database<S: Serializer>(database: &Option<Database>, to: S) -> Result<S::Ok, S::Error> {
    // Each `_` is a skip: released digests leave out how the parent is reached, and how long ams waits.
    let Some(Database {
        provider,
        mode,
        schema_changes,
        keep_until_merge,
        hyperdrive,
        aliases,
        ready_timeout: _,
        variables,
        migrate,
        masking,
        proxy: _,
    }) = database
    else {
        return to.serialize_none();
    };
    let (provider, parent) = match provider {
        Provider::Postgres(Postgres {
            url,
            direct_url: _,
            snapshot_max_age: _,
            expires_after: _,
        }) => ("postgres", show_source(url)),
        Provider::Local(Local {
            parent,
            role,
            superuser,
        }) => (
            "local",
            json!({"url": show_source(&parent.url), "role": role, "superuser": superuser}),
        ),
        Provider::Sqlite(Sqlite { path }) => ("sqlite", json!({"path": path.to_string_lossy()})),
        Provider::Neon(Neon {
            project_id,
            parent_branch,
            api_key: _,
            api_url: _,
            database: _,
            role: _,
            expires_after: _,
        }) => (
            "neon",
            json!({"project_id": project_id, "branch": parent_branch}),
        ),
    };
    let mut shown = json!({
        "provider": provider,
        "parent": parent,
        "mode": mode,
        "schema_changes": schema_changes,
        "keep_until_merge": keep_until_merge,
        "aliases": aliases,
        "hyperdrive": hyperdrive.as_ref().map(|Hyperdrive { binding, account: _ }| binding),
    });
    // A policy without these keeps its released digest.
    if !variables.is_empty() {
        shown["variables"] = json!(variables);
    }
    if let Some(migrate) = migrate {
        shown["migrate"] = json!(migrate);
    }
    if !masking.is_none() {
        (shown["mask"], shown["empty"]) = (json!(masking.mask), json!(masking.empty));
    }
    shown.serialize(to)
}

/// serde refuses a path that is not UTF-8.
fn show_source(source: &SecretSource) -> Value {
    match source {
        SecretSource::Env(name) => json!({"env": name}),
        SecretSource::File(path) => json!({"file": path.to_string_lossy()}),
    }
}
