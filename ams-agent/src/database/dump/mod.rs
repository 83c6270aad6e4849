//! Copies a database while it is in use: its tables, then their rows, then indexes and grants.

mod masks;
mod outcome;
pub mod program;

use std::collections::HashSet;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio_postgres::Client;

use self::masks::Masks;
pub use self::outcome::Failure;
use self::outcome::outcome;
use super::Error;
use crate::postgres::{self, Url};
use crate::types::settings::Masking;
use crate::util::fs::memory_file;

/// The second row is what `pg_dump` sets, so that values read back the same.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
    SELECT pg_catalog.set_config(name, '0', true) FROM pg_catalog.pg_settings
    WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')";

pub struct Transfer<'a> {
    pub parent: &'a Url,
    /// An empty database, and a session in it.
    pub into: (&'a Url, &'a Client),
    pub masking: &'a Masking,
    /// `pg_dump` and `pg_restore`.
    pub programs: [PathBuf; 2],
    /// More arguments for each.
    pub arguments: [Vec<String>; 2],
    /// Whether to copy the rows that row security lets the role see, and not to fail.
    pub takes_visible_rows: bool,
    /// Whether the copy can do without the statement that failed.
    pub is_dispensable: &'a dyn Fn(&Failure) -> bool,
    /// How long to wait for a table that is locked.
    pub timeout: Duration,
}

impl Transfer<'_> {
    /// Returns the failures that were dispensable.
    pub async fn run(&self) -> Result<Vec<Failure>, Error> {
        let parent = postgres::connect(self.parent).await?;
        parent
            .batch_execute(&format!(
                "{BEGIN}; SET LOCAL row_security = {}",
                self.takes_visible_rows
            ))
            .await?;
        let masks = Masks::plan(&parent, self.masking).await?;
        let moment: String = parent
            .query_typed_one("SELECT pg_catalog.pg_export_snapshot()", &[])
            .await?
            .try_get(0)?;

        // In memory, since it holds the passwords of user mappings.
        let schema = memory_file("schema")?;
        let mut dump = self.dump(&moment);
        self.finish(
            dump.args(["--section=pre-data", "--section=post-data"])
                .stdout(schema.try_clone()?),
        )
        .await?;
        let [early, late] = self.entries(&schema).await?;
        let mut failures = self.restore_entries(&schema, &early).await?;
        if !self.masking.empties_all() {
            failures.extend(self.copy_rows(&moment, &masks).await?);
        }
        masks.copy_rows(&parent, self.into.1).await?;
        drop(parent);
        failures.extend(self.restore_entries(&schema, &late).await?);
        Ok(failures)
    }

    async fn copy_rows(&self, moment: &str, masks: &Masks) -> Result<Vec<Failure>, Error> {
        let withheld = masks
            .withheld
            .iter()
            .map(|table| format!("--exclude-table-data={table}"));
        let mut dump = self
            .dump(moment)
            .arg("--section=data")
            .args(withheld)
            .stdout(Stdio::piped())
            .spawn()?;
        let rows = dump.stdout.take().map(TryInto::try_into).transpose()?;
        let restore = self
            .restore()
            .stdin(rows.unwrap_or_else(Stdio::null))
            .spawn()?;
        // Each ends the other through the pipe. A failed dump is the cause of a failed restore,
        // unless it only found the pipe closed.
        match tokio::join!(
            outcome(dump, self.is_dispensable),
            outcome(restore, self.is_dispensable)
        ) {
            (Err(Error::Interrupted), Err(error)) | (Err(error), _) | (_, Err(error)) => Err(error),
            (Ok(_), Ok(failures)) => Ok(failures),
        }
    }

    /// The archive's entries that come before the rows, and those that come after.
    async fn entries(&self, archive: &File) -> Result<[Vec<String>; 2], Error> {
        let list = async |section: &[&str]| {
            let listed = program::command(&self.programs[1])
                .arg("--list")
                .args(section)
                .stdin(rewound(archive)?)
                .stdout(Stdio::piped())
                .output()
                .await?;
            match listed.status.success() {
                true => Ok(Vec::from_iter(
                    String::from_utf8_lossy(&listed.stdout)
                        .lines()
                        .map(str::to_owned),
                )),
                false => Err(Error::Dump(
                    String::from_utf8_lossy(&listed.stderr).trim().to_owned(),
                )),
            }
        };
        // An entry is its number, two ids, and then its kind.
        let is = |entry: &str, kind: &str| {
            entry
                .splitn(4, ' ')
                .last()
                .is_some_and(|rest| rest.starts_with(kind))
        };
        let early = HashSet::<_>::from_iter(list(&["--section=pre-data"]).await?);
        let all = list(&[])
            .await?
            .into_iter()
            .filter(|entry| !is(entry, "USER MAPPING "));
        // A table's owner may have taken its own right to insert.
        Ok(all
            .partition::<Vec<_>, _>(|entry| early.contains(entry) && !is(entry, "ACL "))
            .into())
    }

    async fn restore_entries(
        &self,
        archive: &File,
        entries: &[String],
    ) -> Result<Vec<Failure>, Error> {
        let mut list = tempfile::NamedTempFile::new()?;
        list.write_all(entries.join("\n").as_bytes())?;
        self.finish(
            self.restore()
                .arg("--use-list")
                .arg(list.path())
                .stdin(rewound(archive)?),
        )
        .await
    }

    async fn finish(&self, command: &mut Command) -> Result<Vec<Failure>, Error> {
        outcome(command.spawn()?, self.is_dispensable).await
    }

    fn dump(&self, moment: &str) -> Command {
        let mut dump = program::connected(&self.programs[0], self.parent);
        dump.args([
            "--format=custom",
            "--compress=0",
            "--no-security-labels",
            "--no-subscriptions",
        ])
        .arg(format!("--snapshot={moment}"))
        .arg(format!("--lock-wait-timeout={}", self.timeout.as_millis()))
        .args(self.takes_visible_rows.then_some("--enable-row-security"))
        .args(self.masking.empties_all().then_some("--no-blobs"))
        .args(&self.arguments[0]);
        dump
    }

    fn restore(&self) -> Command {
        let mut restore = program::connected(&self.programs[1], self.into.0);
        // It takes the name from PGDATABASE. Given here, one with `=` would be a connection string.
        restore
            .args(["--no-tablespaces", "--dbname="])
            .args(&self.arguments[1]);
        restore
    }
}

fn rewound(mut archive: &File) -> std::io::Result<File> {
    archive.rewind()?;
    archive.try_clone()
}
