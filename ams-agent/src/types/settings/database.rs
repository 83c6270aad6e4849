//! The policy's `database` section.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::secret::{Secret, SecretSource};

/// What a value of `variables` may name.
pub const VARIABLE_PARTS: [&str; 6] = [
    "{url}",
    "{host}",
    "{port}",
    "{name}",
    "{user}",
    "{password}",
];
/// PostgreSQL's own port, PgBouncer's and Supavisor's.
pub const DATABASE_PORTS: [u16; 3] = [5432, 6432, 6543];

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
    /// More variables that lead to the fork.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// The command that a merge rehearses on a fresh fork.
    #[serde(default)]
    pub migrate: Option<String>,
    #[serde(default)]
    pub masking: Masking,
    /// `network.proxy`, for the providers' APIs. It may hold a password, so it is not stored.
    #[serde(skip)]
    pub proxy: Option<Secret>,
}

/// What a fork must not have of the parent's rows.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Masking {
    /// From a column's name to the SQL expression that replaces its values.
    pub mask: BTreeMap<String, String>,
    /// Tables without their rows, or [`Self::EVERY_TABLE`].
    pub empty: Vec<String>,
}

impl Masking {
    pub const EVERY_TABLE: &str = "*";

    pub fn is_none(&self) -> bool {
        self.mask.is_empty() && self.empty.is_empty()
    }

    pub fn empties_all(&self) -> bool {
        self.empty.iter().any(|table| table == Self::EVERY_TABLE)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Provider {
    Postgres(Postgres),
    Neon(Neon),
    Local(Local),
    Sqlite(Sqlite),
}

impl Provider {
    /// The parent's, where the policy gives any.
    pub fn urls(&self) -> impl Iterator<Item = &SecretSource> {
        let parent = match self {
            Self::Postgres(parent) | Self::Local(Local { parent, .. }) => Some(parent),
            Self::Neon(_) | Self::Sqlite(_) => None,
        };
        parent
            .into_iter()
            .flat_map(|parent| [&parent.url].into_iter().chain(&parent.direct_url))
    }

    /// Whether a fork is files in the state directory, and so a part of the checkpoint.
    pub fn is_on_disk(&self) -> bool {
        matches!(self, Self::Local(_) | Self::Sqlite(_))
    }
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
    #[serde(default)]
    pub expires_after: Option<Duration>,
}

impl Postgres {
    /// The one by which ams itself connects.
    pub fn own_url(&self) -> &SecretSource {
        self.direct_url.as_ref().unwrap_or(&self.url)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Local {
    pub parent: Postgres,
    /// The role that `DATABASE_URL` names, if not the one that reads the parent.
    pub role: Option<String>,
    pub superuser: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Sqlite {
    /// Absolute, or relative to the repository.
    pub path: PathBuf,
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
