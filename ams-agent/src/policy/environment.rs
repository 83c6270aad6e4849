//! What a policy asks of the machine that it is used on.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Deserialize;
use url::Url;

use super::remote::{Remote, SshAlias};
use crate::rules::Rule;
use crate::types::settings::HomeFile;

/// What takes a process, the network or a repository to find out. Each is asked only if needed.
pub trait Environment {
    /// `proxy` is the policy's own, if it has one.
    fn follow(&self, registry: Registry, proxy: Option<&str>) -> Followed;
    /// Where the caller's ssh goes for `remote`, if that is not where it says.
    fn ssh_alias(&self, remote: &Remote) -> Option<SshAlias>;
    /// The names of the base commit's files; `None` where there is no commit to read.
    fn file_names(&self) -> Option<BTreeSet<String>>;
}

/// What the caller's package client is set up to use.
#[derive(Default)]
pub struct Followed {
    pub indexes: Vec<Url>,
    /// The hosts to which the indexes send their downloads.
    pub downloads: Vec<Rule>,
    /// The same set-up for the attempt's own client, without credentials.
    pub home_files: Vec<HomeFile>,
    /// Certificate bundles that the set-up names.
    pub certificates: Vec<PathBuf>,
    pub notices: Vec<String>,
}

/// A package client whose own configuration names the hosts.
#[derive(Clone, Copy, Deserialize, derive_more::Display)]
#[display(rename_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Registry {
    Npm,
    Pypi,
    Crates,
    Conda,
    Go,
    Maven,
    Rustup,
}
