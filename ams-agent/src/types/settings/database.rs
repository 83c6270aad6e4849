//! The policy's `database` section.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::secret::SecretSource;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Database {
    pub provider: Provider,
    pub mode: Mode,
    pub schema_changes: SchemaGate,
    pub keep_until_merge: bool,
    pub hyperdrive: Option<Hyperdrive>,
    pub ready_timeout: Duration,
    /// The parent's other names, each `HOST` or `HOST:PORT`.
    pub aliases: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Provider {
    Postgres(Postgres),
    Neon(Neon),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Fork,
    ReadOnly,
}

/// What a merge does about schema changes, from the mildest to the strictest.
#[derive(
    Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum SchemaGate {
    Allow,
    #[default]
    Review,
    Deny,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Postgres {
    pub url: SecretSource,
    /// The way past a transaction pooler, where `url` leads to one.
    pub direct_url: Option<SecretSource>,
    pub snapshot_max_age: Duration,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Neon {
    pub project_id: String,
    pub parent_branch: Option<String>,
    pub api_key: SecretSource,
    pub api_url: String,
    pub database: Option<String>,
    pub role: Option<String>,
    pub expires_after: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Hyperdrive {
    pub binding: String,
    pub account: Option<Cloudflare>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Cloudflare {
    pub account_id: String,
    pub api_token: SecretSource,
    pub api_url: String,
}
