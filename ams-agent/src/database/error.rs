//! Why a fork could not be made or removed. No variant holds a password or a key.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use humantime::format_duration;

use crate::postgres;
use crate::rules::RuleError;
use crate::types::secret::SecretError;
use crate::workspace::WorkspaceError;

pub const OLDEST_SERVER: i32 = 13;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Postgres(#[from] postgres::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Files(#[from] WorkspaceError),
    #[error("database.aliases: {0}")]
    Alias(RuleError),
    #[error("the fork could not be noted in the attempt's manifest: {0:#}")]
    Manifest(anyhow::Error),
    #[error("the attempt's manifest does not say on which server its fork is")]
    Unlocated,
    #[error(
        "the fork was not ready within {limit}: {1}; if it only needs longer, raise database.ready_timeout",
        limit = format_duration(*.0)
    )]
    NotReady(Duration, String),

    #[error("{0} runs PostgreSQL {1}, and forks need {OLDEST_SERVER} or later")]
    OldServer(String, i32),
    #[error("the parent database {0} does not exist: check the URL that the policy names")]
    NoParent(String),
    #[error("the role {0} may not make forks: run ALTER ROLE {0} CREATEDB CREATEROLE")]
    Unprivileged(String),
    #[error(
        "{0} is a connection pooler, and the server behind it was not found: \
         name its direct URL with database.direct_url_env"
    )]
    Pooled(String),
    #[error(
        "the fork is on {0}, but the policy's URL now leads to {1}: point it back to reclaim it"
    )]
    Moved(String, String),
    #[error("{0} was not found: install PostgreSQL's client programs, no older than the server")]
    NoProgram(&'static str),
    #[error("{0}")]
    Dump(String),
    #[error(
        "the parent cannot be copied: {dump}; nor can it be cloned, as {clone}. Give the policy \
         a superuser's URL, or run `ams db refresh` as the parent's owner while it is idle"
    )]
    Uncopyable { dump: Box<Error>, clone: String },
    #[error(
        "the fork could reach other databases through {0}, which this role may not close: \
         give the policy a superuser's URL, or take it away from PUBLIC in the parent"
    )]
    Link(String),
    #[error(
        "the fork cannot be made read-only, since PUBLIC may write to {0}: \
         revoke that in the parent, or give the policy a superuser's URL"
    )]
    Writable(String),

    #[error("a program that copies the parent was killed: try again")]
    Interrupted,
    #[error(
        "the new snapshot cannot be read back: check the state directory's disk, and try again"
    )]
    SnapshotLost,

    #[error(
        "database.mask names {0}, and the parent has no such stored column: write TABLE.COLUMN or SCHEMA.TABLE.COLUMN"
    )]
    NoColumn(String),
    #[error("database.empty names {0}, and the parent has no such table")]
    NoTable(String),
    #[error(
        "rows of {0} would refer to rows that the fork lacks: add it to database.empty, or mask both sides of its key alike"
    )]
    Dangling(String),
    #[error("the masks of {0} fail: {1}; mend them in database.mask")]
    Mask(String, String),

    #[error(
        "`provider: local` needs the server of PostgreSQL {0} or later on this machine: install the package postgresql-{0}, or put its programs on PATH"
    )]
    NoServer(i32),
    #[error(
        "{table} needs the extension {name}, which is not installed on this machine: install the package {package}"
    )]
    NoExtension {
        name: String,
        table: String,
        package: String,
    },
    #[error("the parent has no role {0}: check database.role")]
    NoRole(String),
    #[error(
        "PostgreSQL does not run as root, and no other user can be had here ({0}): run ams as an ordinary user, or give it CAP_CHOWN, CAP_SETUID and CAP_SETGID"
    )]
    NoOtherUser(io::Error),
    #[error("the fork's server has ended: {0}")]
    ServerEnded(String),
    #[error("{0:#}")]
    Helper(anyhow::Error),

    #[error("{} cannot be copied: {}; check database.path (an empty file is an empty database)", .0.display(), .1)]
    Unreadable(PathBuf, String),
    #[error("SQLite says: {0}")]
    Sqlite(#[from] rusqlite::Error),

    #[error("the {0} API cannot be reached: {1}; check api_url and the network")]
    Unreachable(&'static str, String),
    #[error("the {0} API did not answer: {1}; try again")]
    Unanswered(&'static str, String),
    #[error("the {service} API refused with {status}: {message}; {fix}")]
    Refused {
        service: &'static str,
        status: u16,
        message: String,
        fix: &'static str,
    },
    #[error("the {0} API's answer is not as documented: {1}; check api_url")]
    Garbled(&'static str, String),
    #[error("Neon's operation {0}; try again, or look at the project in Neon's console")]
    Operation(String),
    #[error("the Neon project has no {0} {1:?}: check database.{2} in the policy")]
    Missing(&'static str, String, &'static str),
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error.into())
    }
}

impl Error {
    /// The server's words may quote a real value, so they are given only for a fault in the expression.
    pub(super) fn mask(table: &str, error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            return error.into();
        };
        let words = match refusal.code().code() {
            code if code.starts_with("42") || code.starts_with("23") => {
                refusal.message().to_owned()
            }
            code => format!("a row gives the error with SQLSTATE {code}"),
        };
        Self::Mask(table.to_owned(), words)
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }
}
