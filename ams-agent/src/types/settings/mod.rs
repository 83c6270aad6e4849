//! The parts of a policy that other modules act on, checked and with their defaults filled in.

mod database;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

pub use database::{
    Cloudflare, DATABASE_PORTS, Database, Hyperdrive, Local, Masking, Mode, Neon, Postgres,
    Provider, SchemaGate, Sqlite, VARIABLE_PARTS,
};

use super::secret::SecretSource;

/// A file that a preset puts into the attempt's scratch `HOME`. It is never copied back.
#[derive(Clone, Debug, PartialEq)]
pub struct HomeFile {
    /// Relative to `HOME`.
    pub path: PathBuf,
    pub contents: String,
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
    /// Where the other servers of a shared ledger reach this one.
    pub url: Option<String>,
    pub tenants: BTreeMap<String, Tenant>,
}

/// PEM files.
#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Tenant {
    pub token: SecretSource,
    pub repos: BTreeMap<String, PathBuf>,
    pub concurrent_attempts: Option<NonZeroU32>,
    pub requests_per_minute: Option<NonZeroU32>,
    pub stored_runs: Option<NonZeroU32>,
}

/// Stands in a [`HomeFile`] for the value of a secret's variable, which only the gateway knows.
pub fn placeholder_of(variable: &str) -> String {
    format!("{{ams: {variable}}}")
}

/// Likewise for its last [`END_CHARACTERS`].
pub fn placeholder_end_of(variable: &str) -> String {
    format!("{{ams: the end of {variable}}}")
}

/// By so many, claude knows a key that the user has approved.
pub const END_CHARACTERS: usize = 20;
