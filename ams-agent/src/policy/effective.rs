//! The policy in force for one attempt.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::risk::Risk;
use crate::rules::{BrokeredSecret, Rule, Rules};
use crate::types::settings::{Database, Env, Files, HomeFile, Ledger, Limits, Server, Workspace};

#[derive(Clone, Debug)]
pub struct Effective {
    pub rules: Rules,
    /// The same rules, each with where it came from.
    pub listed: Vec<Sourced>,
    /// The same for policies that mean the same, however they are written.
    pub digest: String,
    /// `None` for the built-in default.
    pub source: Option<PathBuf>,
    /// Lines to say before the command starts.
    pub notices: Vec<String>,
    pub env: Env,
    pub files: Files,
    pub home_files: Vec<HomeFile>,
    pub limits: Limits,
    /// It may hold a password.
    pub proxy: Option<String>,
    pub secrets: Vec<BrokeredSecret>,
    /// Every file that holds a secret of any section, to hide from the attempt.
    pub secret_files: BTreeSet<PathBuf>,
    /// Likewise for variables.
    pub secret_variables: BTreeSet<String>,
    pub workspace: Workspace,
    pub database: Option<Database>,
    /// Those of the policy's other sections, whose parents stay closed too.
    pub other_databases: Vec<Database>,
    pub ledger: Ledger,
    pub server: Server,
    /// The directory by which grants know the repository.
    pub place: Option<PathBuf>,
    pub tenant: Option<String>,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Deny,
    Allow,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sourced {
    pub effect: Effect,
    pub rule: Rule,
    pub origin: String,
    /// Known for the rules of presets.
    pub risk: Option<Risk>,
}

impl Sourced {
    pub fn allow(rule: Rule, origin: impl Into<String>) -> Self {
        Self {
            effect: Effect::Allow,
            rule,
            origin: origin.into(),
            risk: None,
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

    /// Everything but the rules, in the file's own keys. It holds no secret.
    pub fn settings(&self) -> Value {
        let proxy = self
            .proxy
            .as_deref()
            .and_then(|proxy| url::Url::parse(proxy).ok());
        let secrets = self.secrets.iter().map(|secret| {
            (
                secret.name.clone(),
                json!({"value": secret.source, "hosts": secret.hosts}),
            )
        });
        let time = |span| humantime::format_duration(span).to_string();
        let text = |paths: &[PathBuf]| -> Vec<_> {
            paths.iter().map(|p| p.display().to_string()).collect()
        };
        let (files, limits, workspace) = (&self.files, &self.limits, &self.workspace);
        json!({
            "network": {
                "name_check": self.rules.name_check,
                "permissive": self.rules.permissive,
                "proxy": proxy.map(|url| url.origin().ascii_serialization()),
            },
            "secrets": Value::from_iter(secrets),
            "env": {"pass": self.env.pass, "set": self.env.set},
            "files": {
                "read": text(&files.read),
                "write": text(&files.write),
                "unix_sockets": text(&files.unix_sockets),
                "any_unix_socket": files.any_unix_socket,
            },
            "limits": {
                "timeout": limits.timeout.map(time),
                "concurrent_attempts": limits.concurrent_attempts,
                "memory": limits.memory,
                "processes": limits.processes,
                "cpus": limits.cpus,
            },
            "workspace": {
                "copy": text(&workspace.copy),
                "setup": workspace.setup,
                "validate": workspace.validate,
                "health": workspace.health,
            },
            "database": self.database.as_ref().map(describe),
        })
    }

    pub(super) fn seal(&mut self) {
        let rules: BTreeSet<_> = self.listed.iter().map(|s| (s.effect, &s.rule)).collect();
        let mut hash = Sha256::new_with_prefix(self.settings().to_string());
        for (effect, rule) in rules {
            hash.update(format!("\n{effect:?} {rule}"));
        }
        self.digest = format!("sha256:{}", hex::encode(hash.finalize()));
    }
}

fn describe(database: &Database) -> Value {
    use crate::types::settings::Provider;
    let (provider, parent) = match &database.provider {
        Provider::Postgres(postgres) => ("postgres", json!(postgres.url)),
        Provider::Neon(neon) => (
            "neon",
            json!({"project_id": neon.project_id, "branch": neon.parent_branch}),
        ),
    };
    json!({
        "provider": provider,
        "parent": parent,
        "mode": database.mode,
        "schema_changes": database.schema_changes,
        "keep_until_merge": database.keep_until_merge,
        "aliases": database.aliases,
        "hyperdrive": database.hyperdrive.as_ref().map(|hyperdrive| &hyperdrive.binding),
    })
}
