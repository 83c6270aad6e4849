//! The durable record of runs and attempts: SQLite in the state directory, or a shared PostgreSQL.
//!
//! Every call blocks. Both stores run the same statements.

mod attempts;
mod error;
mod requests;
mod runs;
mod server;
mod servers;
mod shared;
mod sqlite;
mod store;
#[cfg(test)]
mod tests;

use self::store::Store;
use super::layout::StateDir;
use crate::types::secret::SecretSource;
use crate::util::fs::stored_name;
pub use attempts::{Mint, Page, Query, Quota};
pub use error::LedgerError;
use error::Result;
pub use requests::{Asker, Request, RequestId, RequestStatus, Ruling, Scope};
pub use runs::Run;
pub use shared::SharedLedger;
pub use store::Notices;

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

    /// Makes what was written so far outlast a power cut.
    pub fn sync(&self) -> Result<()> {
        self.store.sync()
    }

    /// What any host sends on `channel` from now on, in place of what was listened to before.
    /// `None` for a ledger that no other host shares.
    pub fn listen(&self, channel: &'static str) -> Result<Option<Notices>> {
        self.store.listen(channel)
    }

    /// Only for a ledger that can be listened to.
    pub fn notify(&self, channel: &str, text: &str) -> Result<()> {
        let sql = "SELECT 0::BIGINT FROM pg_notify($1, $2)";
        self.store
            .query(sql, &[channel.into(), text.into()])
            .map(drop)
    }
}

/// A random name that stays with the state directory, which the machine's own name may not.
fn host_name(state: &StateDir) -> Result<String> {
    let path = state.root().join("host-id");
    stored_name::<8>(&path)
        .map_err(|error| LedgerError::Unwritable(path.clone(), error.to_string()))
}
