//! Listing and starting with a long history.

use std::path::Path;

use anyhow::{Result, ensure};

use super::rig::{AMS, Rig};
use super::table::{Goal, Row, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let many = rig.size(100_000, 2000);
    let states = [100, many].map(|count| (rig.lab.path(format!("home/state{count}")), count));
    for (state, count) in &states {
        rig.sh(&format!("{AMS} true"))
            .env("AMS_STATE_DIR", state)
            .run()
            .ok();
        multiply(state, *count)?;
        let listed = rig
            .sh("ams list --json")
            .env("AMS_STATE_DIR", state)
            .run()
            .ok()
            .json();
        ensure!(
            listed[99].is_object(),
            "ams does not list the copied records"
        );
    }
    let row = |(what, command): (&str, &str)| {
        let times = rig.turns(5, &states, |(state, _)| {
            rig.number(&format!(
                "AMS_STATE_DIR={} xtask probe exit 7 {command}",
                state.display()
            ))
        });
        Row::new(
            format!("{what} with {many} records, against 100"),
            Unit::Seconds,
            Goal::AtMost(2.0),
            times,
        )
    };
    Ok([
        ("`ams list`", "ams list"),
        ("Start to exit", &format!("{AMS} true")),
    ]
    .map(row)
    .into())
}

/// Copies the ledger's one real record until there are `count`.
fn multiply(state: &Path, count: u32) -> Result<()> {
    Ok(rusqlite::Connection::open(state.join("ledger.sqlite"))?.execute_batch(&format!(
        "BEGIN;
         CREATE TEMP TABLE numbers AS
             WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) SELECT i FROM n;
         INSERT INTO runs (run_id, tenant, created_at) SELECT 'r' || i, '', 0 FROM numbers;
         CREATE TEMP TABLE copies AS SELECT run_attempts.* FROM numbers, run_attempts;
         UPDATE copies SET position = rowid + 1, run_id = 'r' || (rowid + 1),
             record = replace(record, run_id, 'r' || (rowid + 1));
         INSERT INTO run_attempts SELECT * FROM copies;
         COMMIT;
         PRAGMA wal_checkpoint(TRUNCATE);"
    ))?)
}
