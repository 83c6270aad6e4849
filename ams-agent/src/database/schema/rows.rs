//! How many rows were written, by the server's statistics.

use std::collections::BTreeMap;

use tokio_postgres::{Client, Row};

use crate::database::Error;
use crate::types::review::DataChange;

/// By the table's id.
pub type Counts = BTreeMap<String, DataChange>;

pub async fn counts(client: &Client) -> Result<Counts, Error> {
    let query = "SELECT relid::text, relid::regclass::text, n_tup_ins, n_tup_upd, n_tup_del
                 FROM pg_stat_user_tables
                 WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 AND NOT starts_with(schemaname, 'pg_temp_')";
    let entry = |row: &Row| {
        let count = |at| row.try_get(at).map(i64::unsigned_abs);
        let counts = DataChange {
            table: row.try_get(1)?,
            inserted: count(2)?,
            updated: count(3)?,
            deleted: count(4)?,
        };
        Ok((row.try_get(0)?, counts))
    };
    client
        .query_typed(query, &[])
        .await?
        .iter()
        .map(entry)
        .collect()
}

pub fn since(before: &Counts, mut after: Counts) -> Vec<DataChange> {
    for (id, now) in &mut after {
        if let Some(then) = before.get(id) {
            now.inserted = now.inserted.saturating_sub(then.inserted);
            now.updated = now.updated.saturating_sub(then.updated);
            now.deleted = now.deleted.saturating_sub(then.deleted);
        }
    }
    after.into_values().collect()
}
