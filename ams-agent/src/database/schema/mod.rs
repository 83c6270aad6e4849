//! Schema review: the fork's catalogue before the attempt and after it.

mod compare;
mod exposure;
mod lossy;
mod object;
mod rows;
mod texts;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Row};

pub use self::compare::compare;
use self::exposure::Exposure;
pub use self::object::{Kind, Object};
use super::{Error, sql};
use crate::postgres::{self, Url};
use crate::types::review::{Review, SchemaChange};

/// A record lists this many changes, destructive ones first, and counts the rest.
const MAX_CHANGES: usize = 1000;
const LOOK_AT_SESSIONS: Duration = Duration::from_millis(5);

/// Overrides whatever the attempt has set on its role or its database. With `search_path` in its
/// hands it could put functions of its own in place of those that describe it.
const SESSION: &str = "-c search_path=pg_catalog -c row_security=off -c jit=off \
                       -c statement_timeout=0 -c lock_timeout=0 -c quote_all_identifiers=off \
                       -c DateStyle=ISO -c TimeZone=UTC -c IntervalStyle=postgres";

#[derive(Clone, Deserialize, Serialize)]
pub struct Catalogue {
    objects: Vec<Object>,
    /// The file of each table that takes up space, by the table's id.
    files: BTreeMap<String, u32>,
    /// Rows written from this transaction on are the attempt's.
    next_transaction: String,
    /// `None` in a lease of the first release.
    #[serde(default)]
    exposures: Option<Vec<Exposure>>,
    #[serde(default)]
    rows: rows::Counts,
}

impl Catalogue {
    /// Reads as the attempt's role, so that nothing the attempt left runs with more privileges.
    pub async fn read(login: &Url) -> Result<Self, Error> {
        Self::read_from(&postgres::connect(&login.with_options(SESSION)).await?).await
    }

    async fn read_from(client: &Client) -> Result<Self, Error> {
        let files = "SELECT oid::text, relfilenode FROM pg_class
                     WHERE oid >= 16384 AND relkind = 'r' AND relpersistence <> 't'
                       AND pg_relation_size(oid) > 0";
        let next = "SELECT (txid_snapshot_xmax(txid_current_snapshot()) % 4294967296)::text";
        let (objects, files, next, exposures) = tokio::try_join!(
            client.query_typed(include_str!("catalogue.sql"), &[]),
            client.query_typed(files, &[]),
            client.query_typed_one(next, &[]),
            client.query_typed(include_str!("exposure.sql"), &[]),
        )?;
        let mut objects = objects
            .iter()
            .map(Object::from_row)
            .collect::<Result<Vec<_>, _>>()?;
        Object::find_tables(&mut objects);
        let file = |row: &Row| Ok((row.try_get(0)?, row.try_get(1)?));
        Ok(Self {
            objects,
            files: files.iter().map(file).collect::<Result<_, Error>>()?,
            next_transaction: next.try_get(0)?,
            exposures: Some(
                exposures
                    .iter()
                    .map(Exposure::from_row)
                    .collect::<Result<_, _>>()?,
            ),
            rows: rows::counts(client).await?,
        })
    }

    pub fn has_policy_for_roles(&self) -> bool {
        self.objects
            .iter()
            .any(|object| object.kind == Kind::Policy && !object.definition.contains(" to PUBLIC"))
    }

    /// What has changed since this was read.
    pub async fn review(&self, login: &Url) -> Result<Review, Error> {
        let client = postgres::connect(&login.with_options(SESSION)).await?;
        end_sessions(
            &client,
            "datname = current_database() AND usename = current_user",
        )
        .await?;
        let after = Self::read_from(&client).await?;

        let Review {
            mut changes,
            mut findings,
            ..
        } = compare(&self.objects, &after.objects, lossy::fits);
        for table in after
            .objects
            .iter()
            .filter(|object| object.kind == Kind::Table)
        {
            if self.was_truncated(table, &after, &client).await? {
                changes.push(table.change("truncated".to_owned(), true));
            }
        }
        if let Some((before, after)) = self.exposures.as_ref().zip(after.exposures.as_ref()) {
            findings.splice(..0, exposure::findings(before, after));
        }
        let mut review = abridged(Review {
            changes,
            findings,
            data_changes: rows::since(&self.rows, after.rows),
        });
        texts::add_texts(&mut review.changes, &after.objects, &client).await?;
        Ok(review)
    }

    /// `TRUNCATE` gives a table a new file. So do `VACUUM FULL`, which keeps each row's age, and
    /// some kinds of `ALTER TABLE`.
    async fn was_truncated(
        &self,
        table: &Object,
        after: &Self,
        client: &Client,
    ) -> Result<bool, Error> {
        let Some(old_file) = self.files.get(&table.id) else {
            return Ok(false);
        };
        match after.files.get(&table.id) {
            Some(file) if file == old_file => return Ok(false),
            Some(_) if compare::may_be_rewritten(table, &self.objects, &after.objects) => {
                return Ok(false);
            }
            Some(_) => {}
            // A plain VACUUM also shrinks a table that was emptied by DELETE, but keeps its file.
            None => {
                let file = "SELECT relfilenode::text FROM pg_class WHERE oid::text = $1";
                let file = sql::texts(client, file, &[&table.id]).await?;
                return Ok(file != [old_file.to_string()]);
            }
        }
        let old_row = format!(
            "SELECT '' FROM ONLY {} WHERE age(xmin) NOT BETWEEN 0 AND age($1::xid) LIMIT 1",
            table.name
        );
        match sql::texts(client, &old_row, &[&self.next_transaction]).await {
            // Forced row security makes the query fail, and then nothing shows that rows survived.
            Err(Error::Postgres(error))
                if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) =>
            {
                Ok(true)
            }
            old_row => Ok(old_row?.is_empty()),
        }
    }
}

/// A statement outlives its killed client, and could commit after the comparison. A session reports
/// its rows as it ends.
pub async fn end_sessions(client: &Client, condition: &str) -> Result<(), Error> {
    let end = format!(
        "SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND {condition}"
    );
    while !sql::texts(client, &end, &[]).await?.is_empty() {
        tokio::time::sleep(LOOK_AT_SESSIONS).await;
    }
    Ok(())
}

/// As much as a record holds, the gravest first.
pub fn abridged(mut review: Review) -> Review {
    let Review {
        changes,
        findings,
        data_changes,
    } = &mut review;
    changes.sort_by(|a, b| (!a.destructive, &a.object).cmp(&(!b.destructive, &b.object)));
    if changes.len() > MAX_CHANGES {
        let rest = changes.split_off(MAX_CHANGES);
        let destructive = rest.iter().any(|change| change.destructive);
        changes.push(of_database(
            format!("{} more changes", rest.len()),
            destructive,
        ));
    }
    findings.truncate(MAX_CHANGES);
    data_changes.retain(|rows| rows.inserted > 0 || rows.overwrites());
    data_changes.sort_by_key(|rows| {
        (
            Reverse((rows.deleted, rows.updated, rows.inserted)),
            rows.table.clone(),
        )
    });
    data_changes.truncate(MAX_CHANGES);
    review
}

/// Counts as destructive, so that no attempt passes review by making the comparison fail.
pub fn unknown(why: impl Display) -> Review {
    only(of_database(format!("not compared: {why}"), true))
}

/// The review that stands for a comparison's error.
pub fn failed(error: Error) -> Review {
    match error {
        Error::Postgres(error) if error.code() == Some(&SqlState::UNDEFINED_DATABASE) => {
            database_dropped()
        }
        error => unknown(error),
    }
}

pub fn database_dropped() -> Review {
    only(of_database("dropped".to_owned(), true))
}

fn only(change: SchemaChange) -> Review {
    Review {
        changes: vec![change],
        ..Review::default()
    }
}

pub fn of_database(change: String, destructive: bool) -> SchemaChange {
    SchemaChange {
        object: "database".to_owned(),
        change,
        destructive,
        table: None,
        text: None,
    }
}
