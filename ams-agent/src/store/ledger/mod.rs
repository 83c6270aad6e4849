//! The durable record of runs and attempts: SQLite in the state directory, or a shared PostgreSQL.
//!
//! Every call blocks. Both stores run the same statements.

mod attempts;
mod requests;
mod runs;
mod server;
mod sqlite;
mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use self::store::Store;
use super::layout::StateDir;
use crate::types::id::{AttemptId, RunId};
use crate::types::secret::{SecretError, SecretSource};
use crate::util::fs::stored_name;
pub use attempts::{Mint, Page, Query, Quota};
pub use requests::{Asker, Request, RequestId, RequestStatus, Ruling, Scope};
pub use runs::Run;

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
            Some(url) => (Store::new(server::open(&url.read()?)?), host_name(state)?),
        };
        store.migrate()?;
        Ok(Self { store, host })
    }
}

/// A random name that stays with the state directory, which the machine's own name may not.
fn host_name(state: &StateDir) -> Result<String> {
    let path = state.root().join("host-id");
    stored_name::<8>(&path)
        .map_err(|error| LedgerError::Unwritable(path.clone(), error.to_string()))
}
