//! What can go wrong with a ledger.

use std::path::PathBuf;

use crate::types::id::{AttemptId, RunId};
use crate::types::secret::SecretError;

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
    #[error(
        "{0} requests are pending, which is the limit: wait until the operator has answered some"
    )]
    TooManyRequests(usize),
    #[error(
        "this tenant has made its {0} runs of the last 30 days: execute one of those again, or ask the operator to raise `stored_runs`"
    )]
    TooManyRuns(u32),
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

pub type Result<T> = std::result::Result<T, LedgerError>;
