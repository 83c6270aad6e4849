//! What a policy is asked for: the command line, and the repository.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::util::outside::controls;

use super::remote::Remote;

/// What the command line adds, as it was typed.
#[derive(Clone, Debug, Default, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub policy: Option<PathBuf>,
    pub allow: Vec<String>,
    pub presets: Vec<String>,
    /// `NAME` or `NAME=VALUE`.
    pub env: Vec<String>,
    /// Absolute paths, as in `files`.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub permissive: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    /// In the place of the file's own, from a server whose reload has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    pub tenant: Option<String>,
    /// The revision whose manifests count. Default: `HEAD`.
    pub base: Option<String>,
    /// Ask no registry for its download host.
    pub offline: bool,
    /// What is to run, which may name an agent and its profile.
    #[serde(skip)]
    pub command: Vec<OsString>,
}

/// The repository that the policy is for.
#[derive(Default)]
pub struct Context {
    /// The repository's directories, canonical. The main work tree's root is the last.
    pub paths: Vec<PathBuf>,
    /// The origin that the operator has accepted.
    pub remote: Option<Remote>,
    /// The directory in which the command starts.
    pub start: PathBuf,
}

impl Context {
    /// Whether the repository could have put something at `path`, or chosen where it leads.
    pub(super) fn controls(&self, path: &Path) -> bool {
        !path.is_absolute() || self.paths.iter().any(|root| controls(root, path))
    }
}
