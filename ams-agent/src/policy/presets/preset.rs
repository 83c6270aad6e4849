//! What a preset's file holds.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::home_file::{HomeFileCopy, Json};
use super::login::LoginFile;
use super::profile::Profiles;
use super::session::Sessions;
use super::set_up::SetUpPaths;
use super::sources::Credentials;
use crate::policy::{Registry, Risk};
use crate::rules::{Requests, Rule, RuleError};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Preset {
    pub description: String,
    /// What other tools call it. These only lead to advice.
    pub(super) aliases: Vec<String>,
    /// A coding agent, whose program has the preset's name. It has no `:read` form.
    pub agent: bool,
    /// File names, or `*.extension`, that show a repository uses it. None means always.
    pub manifests: Vec<String>,
    pub registry: Option<PresetRegistry>,
    /// The first is the one that the tool cannot do without.
    pub hosts: Vec<PresetHost>,
    pub(super) pass: Vec<String>,
    pub(super) set: BTreeMap<String, String>,
    /// Paths in the home, each with where a variable of the caller's moves it: `$NAME` or `$NAME/rest`.
    pub(super) moved: BTreeMap<String, String>,
    pub(super) json_has_comments: bool,
    pub(super) credentials: Credentials,
    pub(super) profiles: Option<Profiles>,
    pub(super) login: Option<LoginFile>,
    pub(super) connectors: Option<Connectors>,
    pub(super) home_files: Vec<HomeFileCopy>,
    pub(super) set_up: SetUpPaths,
    pub sessions: Sessions,
    /// The hosts that the agent asks by itself whatever its settings say, and does without.
    pub housekeeping: Vec<String>,
}

/// The services that a login's account is connected to, which lie behind an allowed host.
#[derive(Deserialize)]
pub(super) struct Connectors {
    /// A rule of the operator's own for this host opens them.
    pub host: Rule,
    pub paths: Vec<String>,
    /// What keeps the agent from trying, for each file of `home_files`.
    #[serde(default)]
    pub set: BTreeMap<String, BTreeMap<String, Json>>,
}

#[derive(Deserialize)]
pub struct PresetRegistry {
    pub client: Registry,
    pub risk: Risk,
    /// Where the hosts come from, in words.
    pub note: String,
    /// What `:read` keeps, with paths below the registry's own.
    pub(super) read: Vec<ReadRule>,
}

#[derive(Deserialize)]
pub struct PresetHost {
    pub host: Rule,
    pub risk: Risk,
    #[serde(default)]
    pub note: String,
    /// Open only where this server has a key, and no other address.
    #[serde(default)]
    pub(super) server: Option<String>,
    /// Needed only for a login, so left out where the tool has a key.
    #[serde(default)]
    pub(super) login: bool,
    /// What `:read` keeps of a host that takes uploads. Without it, the host is left out.
    #[serde(default)]
    read: Vec<ReadRule>,
}

#[derive(Deserialize)]
pub(super) struct ReadRule {
    methods: Vec<String>,
    #[serde(default)]
    paths: Vec<String>,
}

impl Preset {
    /// Whether its hosts are those of several providers, and none is its own.
    pub fn has_providers(&self) -> bool {
        self.credentials.servers.len() > 1
    }

    pub fn has_host(&self, host: &str) -> bool {
        let names = |name| self.hosts.iter().any(|own| own.host.target().names(&name));
        host.parse().is_ok_and(names)
    }

    pub fn is_used_by(&self, file_names: &BTreeSet<String>) -> bool {
        let is_present = |manifest: &String| match manifest.strip_prefix('*') {
            Some(ending) => file_names.iter().any(|file| file.ends_with(ending)),
            None => file_names.contains(manifest),
        };
        self.manifests.iter().any(is_present)
    }
}

impl PresetRegistry {
    /// Of the second host that an index sends downloads to.
    pub(super) fn download_risk(&self) -> Risk {
        self.risk.min(Risk::Signal)
    }
}

impl PresetHost {
    pub fn rules(&self, read_only: bool) -> Result<Vec<Rule>, RuleError> {
        if read_only && self.risk == Risk::Upload {
            ReadRule::rules(&self.read, &self.host, "")
        } else {
            Ok(vec![self.host.clone()])
        }
    }
}

impl ReadRule {
    pub(super) fn rules(reads: &[Self], host: &Rule, prefix: &str) -> Result<Vec<Rule>, RuleError> {
        let prefix = prefix.trim_end_matches('/');
        let rule = |read: &Self| {
            let paths = read.paths.iter().map(|path| format!("{prefix}{path}"));
            host.clone().narrowed(Requests::new(&read.methods, paths)?)
        };
        reads.iter().map(rule).collect()
    }
}
