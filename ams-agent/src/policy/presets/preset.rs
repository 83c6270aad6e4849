//! The files of `policies/presets`, built into the binary and parsed once, on first use.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use serde::Deserialize;

use super::home_file::HomeFileCopy;
use super::setup::Credentials;
use crate::policy::error::{Faults, choices};
use crate::policy::{Registry, Risk, layers, tree};
use crate::rules::{Requests, Rule, RuleError};
use crate::util::text::some_of;

macro_rules! presets {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../../policies/presets/", $name, ".yaml")))),*]
    };
}

const FILES: &[(&str, &str)] = presets!(
    "npm" "pypi" "crates" "conda" "go" "rubygems" "packagist" "maven" "gradle" "nuget" "rustup"
    "github" "gitlab" "bitbucket" "claude" "codex"
);

/// The coding agents that have a preset. Each name is that of the preset and of the program.
pub fn agents() -> impl Iterator<Item = &'static str> {
    let agents = PresetName::all().filter(|name| name.preset().agent);
    agents.map(PresetName::base)
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct PresetName {
    index: usize,
    pub read_only: bool,
}

impl PresetName {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..FILES.len()).map(|index| Self {
            index,
            read_only: false,
        })
    }

    pub fn spellings() -> Vec<String> {
        let forms = Self::all().flat_map(|name| [Some(name), name.read_form()]);
        forms.flatten().map(|name| name.to_string()).collect()
    }

    pub fn read_form(self) -> Option<Self> {
        (!self.preset().agent).then_some(Self {
            read_only: true,
            ..self
        })
    }

    /// The presets that a word in lower case stands for, here or in another tool.
    pub(in crate::policy) fn meant_by(word: &str) -> Vec<Self> {
        let base = word.strip_suffix(":read").unwrap_or(word);
        // Not `db:5432`, for which no preset need be parsed.
        let all = Self::all().filter(|_| !base.contains(':'));
        let is_meant =
            |name: &Self| name.base() == base || name.preset().aliases.iter().any(|a| a == base);
        let in_form = |name: Self| name.read_form().filter(|_| base != word).unwrap_or(name);
        all.filter(is_meant).map(in_form).collect()
    }

    /// The first that has `host` among its own.
    pub fn with_host(host: &str) -> Option<Self> {
        let name = host.parse().ok()?;
        Self::all().find(|preset| {
            preset
                .preset()
                .hosts
                .iter()
                .any(|own| own.host.target().names(&name))
        })
    }

    /// The name without `:read`.
    pub fn base(self) -> &'static str {
        FILES[self.index].0
    }

    /// What is left, in this form, of a host's risk.
    pub fn risk_of(self, host: Risk) -> Risk {
        if self.read_only {
            host.min(Risk::Signal)
        } else {
            host
        }
    }

    pub fn preset(self) -> &'static Preset {
        static PARSED: [OnceLock<Preset>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
        PARSED[self.index].get_or_init(|| {
            let mut faults = Faults::default();
            let root = tree::parse(FILES[self.index].1, &mut faults).ok();
            let root = root.filter(|_| !faults.has_errors());
            let read = root.and_then(|root| layers::read(&[root]).ok());
            read.expect("the unit tests read every built-in preset")
        })
    }
}

impl FromStr for PresetName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let base = text.strip_suffix(":read").unwrap_or(&text);
        match Self::all().find(|name| name.base() == base) {
            Some(name) if base == text => Ok(name),
            Some(name) => name.read_form().ok_or(format!(
                "an agent must send its prompts, so {base} has no :read form: use {base}"
            )),
            None => {
                let fix = match Self::meant_by(&text) {
                    _ if text.contains([',', ' ']) => format!(
                        "write a list, as in [{}]",
                        some_of(text.split([',', ' ']).filter(|word| !word.is_empty()))
                    ),
                    meant if meant.is_empty() => {
                        choices(base, &Vec::from_iter(Self::all().map(Self::base)))
                    }
                    meant => format!("write {}", some_of(meant)),
                };
                Err(format!("there is no preset {text:?}: {fix}"))
            }
        }
    }
}

impl fmt::Display for PresetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&[self.base(), if self.read_only { ":read" } else { "" }].concat())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Preset {
    pub description: String,
    /// What other tools call it. These only lead to advice.
    aliases: Vec<String>,
    /// A coding agent, whose program has the preset's name. It has no `:read` form.
    pub agent: bool,
    /// File names, or `*.extension`, that show a repository uses it. None means always.
    pub manifests: Vec<String>,
    pub registry: Option<PresetRegistry>,
    /// The first is the one that the tool cannot do without.
    pub hosts: Vec<PresetHost>,
    pub(super) pass: Vec<String>,
    pub(super) set: BTreeMap<String, String>,
    pub(super) credentials: Option<Credentials>,
    pub(super) home_files: Vec<HomeFileCopy>,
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
    pub note: String,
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
