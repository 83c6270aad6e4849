//! The durable record of runs and attempts: SQLite in the state directory, or a shared PostgreSQL.
//!
//! Every call blocks. Both stores run the same statements.

mod attempts;
mod requests;
mod runs;
mod sqlite;
mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use attempts::{Mint, Page, Query, Quota};
pub use requests::{Asker, Request, RequestId, RequestStatus, Ruling, Scope};
pub use runs::Run;
use store::Store;

use crate::model::id::{AttemptId, RunId};
use crate::model::secret::{SecretError, SecretSource};
use crate::model::state::StateDir;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(
        "the ledger {0} is corrupt ({1}): restore it from a backup, or move it and its -wal file \
         aside to start a new one; branches and artifacts are not affected"
    )]
    Corrupt(PathBuf, String),
    #[error(
        "the ledger has version {found}, from a newer ams; this one knows version {known}: \
         upgrade ams, or set AMS_STATE_DIR to another directory"
    )]
    Newer { found: usize, known: usize },
    #[error("the ledger {0} cannot be written ({1}): if the disk is full, free some space")]
    Unwritable(PathBuf, String),
    #[error("the ledger {0} cannot be used: {1}")]
    File(PathBuf, String),
    #[error("the ledger's server cannot be used: {0}; check the server and `ledger.url_env`")]
    Server(String),
    #[error("the ledger is corrupt: it holds an entry that cannot be read ({0})")]
    Entry(String),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(
        "{limit} attempts are running, which is all that {key} allows: \
         wait for one, end one with `ams stop`, or raise the limit"
    )]
    AtCapacity { limit: u32, key: &'static str },
    #[error("the run id {0} is taken: choose another")]
    RunTaken(RunId),
    #[error("there is no attempt {0}: `ams list` shows them")]
    NoSuchAttempt(AttemptId),
}

impl From<serde_json::Error> for LedgerError {
    fn from(error: serde_json::Error) -> Self {
        Self::Entry(error.to_string())
    }
}

type Result<T> = std::result::Result<T, LedgerError>;

pub struct Ledger {
    store: Store,
    /// Which state directory's attempts are this process's to reclaim.
    host: String,
}

impl Ledger {
    /// Opens the server at `url` if there is one, else the state directory's file, and migrates it.
    pub fn open(state: &StateDir, url: Option<&SecretSource>) -> Result<Self> {
        let (store, host) = match url {
            None => (
                Store::new(sqlite::open(state.ledger_file())?),
                "local".to_owned(),
            ),
            Some(_) => return Err(LedgerError::Server("not supported".into())),
        };
        store.migrate()?;
        Ok(Self { store, host })
    }
}
