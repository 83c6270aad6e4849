//! What a policy is asked for: the command line, and the repository.

use std::path::PathBuf;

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
    pub tenant: Option<String>,
    /// The revision whose manifests count. Default: `HEAD`.
    pub base: Option<String>,
    /// Ask no registry for its download host.
    pub offline: bool,
}

/// The repository that the policy is for.
#[derive(Default)]
pub struct Context {
    /// The repository's directories, canonical. The main work tree's root is the last.
    pub paths: Vec<PathBuf>,
    /// The origin that the operator has accepted.
    pub remote: Option<Remote>,
}
