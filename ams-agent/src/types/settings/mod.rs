//! The parts of a policy that other modules act on, checked and with their defaults filled in.

mod database;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

pub use database::{Cloudflare, Database, Hyperdrive, Mode, Neon, Postgres, Provider, SchemaGate};

use super::secret::SecretSource;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Env {
    /// The caller's variables that the attempt gets too.
    pub pass: BTreeSet<String>,
    /// Wins over `pass`.
    pub set: BTreeMap<String, String>,
}

/// Every path is absolute. It need not exist, and may be a symbolic link.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub unix_sockets: Vec<PathBuf>,
    /// Run even where the host's unix sockets cannot be closed.
    pub any_unix_socket: bool,
}

/// A file that a preset puts into the attempt's scratch `HOME`. It is never copied back.
#[derive(Clone, Debug, PartialEq)]
pub struct HomeFile {
    /// Relative to `HOME`.
    pub path: PathBuf,
    pub contents: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub concurrent_attempts: Option<NonZeroU32>,
    /// In bytes.
    pub memory: Option<u64>,
    pub processes: Option<NonZeroU32>,
    pub cpus: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workspace {
    /// Relative to the repository, and inside it.
    pub copy: Vec<PathBuf>,
    pub setup: Option<String>,
    pub validate: Option<String>,
    pub health: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// A PostgreSQL URL. Without one, the ledger is SQLite in the state directory.
    pub url: Option<SecretSource>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub production_mode: bool,
    pub workspace_root: Option<PathBuf>,
    /// A name or a number.
    pub socket_group: Option<String>,
    /// A name or a number.
    pub user: Option<String>,
    pub tls: Option<Tls>,
    pub tenants: BTreeMap<String, Tenant>,
}

/// PEM files.
#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    pub token: SecretSource,
    pub repos: BTreeMap<String, PathBuf>,
    pub concurrent_attempts: Option<NonZeroU32>,
}
