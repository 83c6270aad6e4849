//! Where the servers that share a ledger are reached.
//!
//! Each says so at every start, so the table is no part of the ledger's version, and servers of an earlier
//! release go on working beside it.

use super::attempts::key;
use super::{Ledger, Result};
use crate::types::id::AttemptId;

impl Ledger {
    pub fn announce_server(&self, url: &str) -> Result<()> {
        self.store.transaction(|store| {
            store.execute(
                "CREATE TABLE IF NOT EXISTS servers (host TEXT PRIMARY KEY, url TEXT NOT NULL)",
                &[],
            )?;
            let values = [self.host.as_str().into(), url.into()];
            store.execute("DELETE FROM servers WHERE host = $1 OR url = $2", &values)?;
            store
                .execute("INSERT INTO servers (host, url) VALUES ($1, $2)", &values)
                .map(drop)
        })
    }

    /// Of the other server that ran it. Only a server that has announced itself may ask.
    pub fn server_of(&self, id: &AttemptId) -> Result<Option<String>> {
        let sql = "SELECT url FROM servers JOIN run_attempts USING (host) WHERE run_id = $1 AND number = $2 AND host <> $3";
        let [run, number] = key(id);
        let values = [run, number, self.host.as_str().into()];
        self.store
            .query(sql, &values)?
            .first()
            .map(|row| row.get(0))
            .transpose()
    }
}
