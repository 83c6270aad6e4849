//! The sections that an attempt gets as they are written.
//!
//! A field here is all that a key needs: parsing, merging, the JSON Schema, `ams policy show` and
//! the digest follow from it. Give a new one `skip_serializing_if`, such as `"Option::is_none"`, so
//! that a policy without the key keeps its digest.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::amounts::{Bytes, Cpus, Span};
use super::values::{BaseDir, PathText, RepoPath, Text, VariableName};

/// The attempt's variables, beyond the built-in few.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Env {
    /// The caller's variables that the attempt gets too.
    #[serde(deserialize_with = "names")]
    #[schemars(with = "Vec<VariableName>")]
    pub pass: BTreeSet<String>,
    /// Variables with fixed values.
    #[serde(deserialize_with = "variables")]
    #[schemars(with = "BTreeMap<VariableName, Option<Text>>")]
    pub set: BTreeMap<String, String>,
}

impl Env {
    pub(in crate::policy) fn names(&self, variable: &str) -> bool {
        self.pass.contains(variable) || self.set.contains_key(variable)
    }
}

/// Paths beyond the defaults. `~` is the caller's home; a relative path starts at the policy's directory.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    #[serde(deserialize_with = "paths", serialize_with = "show_paths")]
    #[schemars(with = "Vec<PathText>")]
    pub read: Vec<PathBuf>,
    #[serde(deserialize_with = "paths", serialize_with = "show_paths")]
    #[schemars(with = "Vec<PathText>")]
    pub write: Vec<PathBuf>,
    /// The host's unix sockets that the attempt may connect to.
    #[serde(deserialize_with = "paths", serialize_with = "show_paths")]
    #[schemars(with = "Vec<PathText>")]
    pub unix_sockets: Vec<PathBuf>,
    /// Without a mount namespace, open all unix sockets, including this machine's.
    #[schemars(with = "Option<bool>")]
    pub any_unix_socket: bool,
    /// Refuse to run where no mount namespace can be had.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(with = "Option<bool>")]
    pub require_private_view: bool,
}

impl Files {
    /// Makes every path absolute. It need not exist, and may be a symbolic link.
    pub(in crate::policy) fn resolve(mut self, base: &BaseDir) -> Self {
        let lists = [&mut self.read, &mut self.write, &mut self.unix_sockets];
        for path in lists.into_iter().flatten() {
            *path = base.join(path);
        }
        self
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How long an attempt may run.
    #[serde(deserialize_with = "span", serialize_with = "show_span")]
    #[schemars(with = "Option<Span>")]
    pub timeout: Option<Duration>,
    /// How many attempts may run at once.
    pub concurrent_attempts: Option<NonZeroU32>,
    /// The most memory for one attempt.
    #[serde(deserialize_with = "bytes")]
    #[schemars(with = "Option<Bytes>")]
    pub memory: Option<u64>,
    /// The most processes and threads for one attempt.
    pub processes: Option<NonZeroU32>,
    /// The most CPUs that one attempt keeps busy, such as 2 or 0.5.
    #[serde(deserialize_with = "cpus")]
    #[schemars(with = "Option<Cpus>")]
    pub cpus: Option<f64>,
    /// The most that /tmp, /var/tmp and /dev/shm hold together. They are then kept in memory.
    #[serde(deserialize_with = "bytes", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Bytes>")]
    pub tmp_size: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workspace {
    /// Ignored files and directories to bring along.
    #[serde(deserialize_with = "repo_paths")]
    #[schemars(with = "Vec<RepoPath>")]
    pub copy: Vec<PathBuf>,
    /// Bring copies of installed dependencies, such as node_modules. Default: unless there is a `setup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependencies: Option<bool>,
    /// A shell command that runs in the attempt before its own.
    #[serde(deserialize_with = "command")]
    #[schemars(with = "Option<Text>")]
    pub setup: Option<String>,
    /// A shell command that must pass before a merge.
    #[serde(deserialize_with = "command")]
    #[schemars(with = "Option<Text>")]
    pub validate: Option<String>,
    /// A shell command that runs after a merge. Its failure reverts the merge.
    #[serde(deserialize_with = "command")]
    #[schemars(with = "Option<Text>")]
    pub health: Option<String>,
}

impl Workspace {
    pub fn brings_dependencies(&self) -> bool {
        self.dependencies.unwrap_or(self.setup.is_none())
    }
}

fn names<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<String>, D::Error> {
    let names = Vec::<VariableName>::deserialize(from)?;
    Ok(names.into_iter().map(|name| name.0).collect())
}

fn variables<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    let written = BTreeMap::<VariableName, Option<Text>>::deserialize(from)?.into_iter();
    let plain = written.map(|(name, text)| (name.0, text.unwrap_or_default().0));
    Ok(plain.collect())
}

fn paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<PathText>::deserialize(from)?;
    Ok(paths.into_iter().map(|path| path.0).collect())
}

fn repo_paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<RepoPath>::deserialize(from)?;
    Ok(paths.into_iter().map(|path| path.0).collect())
}

fn span<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    Ok(Some(Span::deserialize(from)?.0))
}

fn bytes<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    Ok(Some(Bytes::deserialize(from)?.0))
}

fn cpus<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    Ok(Some(Cpus::deserialize(from)?.0))
}

/// A blank command switches off that of an earlier section.
fn command<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Text::deserialize(from)?.0).filter(|text| !text.trim().is_empty()))
}

/// serde refuses a path that is not UTF-8, and the caller's home may be one.
fn show_paths<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

fn show_span<S: Serializer>(span: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    let text = span.map(|span| humantime::format_duration(span).to_string());
    text.serialize(to)
}
