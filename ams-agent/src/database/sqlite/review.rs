//! Compares two SQLite files. An attempt made one of them, so a confined helper reads it.

use std::ffi::OsString;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OpenFlags, Row};

use crate::database::Error;
use crate::database::helper::{Launch, Launcher};
use crate::database::schema::{self, Kind, Object};
use crate::database::sql::ident;
use crate::types::review::{DataChange, Review};
use crate::util::fs::memory_file;

/// The hidden command of ams that prints what [`compare`] returns.
pub const COMMAND: &str = "compare-sqlite";
const MAX_REVIEW: u64 = 16 << 20;
const SCHEMAS: [&str; 2] = ["earlier", "main"];

pub(super) async fn confined(
    ams: &Path,
    before: &Path,
    after: &Path,
    launcher: &dyn Launcher,
) -> Result<Review, Error> {
    let mut output = memory_file("output")?;
    let launch = Launch {
        command: Vec::from(
            [
                ams.as_os_str(),
                COMMAND.as_ref(),
                before.as_os_str(),
                after.as_os_str(),
            ]
            .map(OsString::from),
        ),
        directory: after.parent().unwrap_or(after),
        readable: &[ams.to_owned(), before.to_owned()],
        user: None,
        output: &output,
    };
    if !launcher
        .launch(launch)
        .await
        .map_err(Error::Helper)?
        .succeeds()
        .await
    {
        return Ok(schema::unknown(
            "the program that reads the fork has failed",
        ));
    }
    output.rewind()?;
    Ok(
        serde_json::from_reader(BufReader::new(output.take(MAX_REVIEW)))
            .map_err(std::io::Error::from)?,
    )
}

/// It also folds the side files of `after` into it.
pub fn compare(before: &Path, after: &Path) -> Review {
    let review = open(before, after).and_then(|both| changes(&both));
    review.map_or_else(
        |error| schema::unknown(Error::from(error)),
        schema::abridged,
    )
}

fn open(before: &Path, after: &Path) -> rusqlite::Result<Connection> {
    let both = Connection::open_with_flags(
        after,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_URI,
    )?;
    both.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    both.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    both.execute_batch("PRAGMA temp_store = memory; PRAGMA hard_heap_limit = 2000000000")?;
    let before = percent_encode(before.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    both.execute(
        "ATTACH ? AS earlier",
        [format!("file:{before}?immutable=1")],
    )?;
    Ok(both)
}

fn changes(both: &Connection) -> rusqlite::Result<Review> {
    let [before, after] = SCHEMAS.map(|schema| objects(both, schema));
    let (before, after) = (before?, after?);
    let mut review = schema::compare(&before, &after, fits);
    let is_stored = |object: &&Object| object.kind == Kind::Table && object.definition.is_empty();
    for table in after.iter().filter(is_stored) {
        let (name, existed) = (
            ident(&table.name),
            before
                .iter()
                .filter(is_stored)
                .any(|old| old.name == table.name),
        );
        let count =
            |schema| both.query_row(&format!("SELECT count(*) FROM {schema}.{name}"), [], number);
        let (then, now) = (if existed { count("earlier")? } else { 0 }, count("main")?);
        let (deleted, updated) = if then > 0 {
            overwritten(both, &table.name)?.unwrap_or((then.saturating_sub(now), 0))
        } else {
            (0, 0)
        };
        review.data_changes.push(DataChange {
            table: table.name.clone(),
            inserted: (now + deleted).saturating_sub(then),
            updated,
            deleted,
        });
        // SQLite has no TRUNCATE, and a table that was dropped and made again looks the same.
        if deleted > 0 && deleted + updated == then {
            review
                .changes
                .push(table.change("none of its rows is as it was".to_owned(), true));
        }
        for column in after.iter().filter(|object| {
            updated > 0 && object.kind == Kind::Column && object.part_of == table.id
        }) {
            let own_name = ident(&column.name[table.name.len() + 1..]);
            let values = |schema| {
                both.query_row(
                    &format!("SELECT count({own_name}) FROM {schema}.{name}"),
                    [],
                    number,
                )
            };
            if before.iter().any(|old| old.id == column.id)
                && values("main")? == 0
                && values("earlier")? > 0
            {
                review
                    .changes
                    .push(column.change("lost all its values".to_owned(), true));
            }
        }
        let text = "SELECT count(*) FROM main.sqlite_schema a JOIN earlier.sqlite_schema b USING (type, name) WHERE name = ? AND a.sql <> b.sql";
        let is_explained = review
            .changes
            .iter()
            .any(|change| change.table.as_ref() == Some(&table.name));
        if !is_explained && both.query_row(text, [&table.name], number)? > 0 {
            review
                .changes
                .push(table.change("altered: its checks, keys or options".to_owned(), false));
        }
    }
    Ok(review)
}

/// Objects have no ids, so one that was renamed counts as dropped and created.
fn objects(both: &Connection, schema: &str) -> rusqlite::Result<Vec<Object>> {
    let object = |row: &Row| {
        let (kind, name, table): (String, String, String) = (row.get(0)?, row.get(1)?, row.get(2)?);
        let part_of = if name == table {
            "0".to_owned()
        } else {
            format!("table {table}")
        };
        Ok(Object {
            id: format!("{kind} {name}"),
            own_name: name.clone(),
            definition: row.get(3)?,
            table: Some(table),
            kind: Kind::named(&kind).map_err(|error| FromSqlError::Other(error.into()))?,
            name,
            part_of,
        })
    };
    both.prepare(include_str!("catalogue.sql"))?
        .query_map([schema], object)?
        .collect()
}

/// How many rows were deleted and updated. `None` if the table no longer has its key.
fn overwritten(both: &Connection, table: &str) -> rusqlite::Result<Option<(u64, u64)>> {
    let columns = |schema, condition: &str| {
        let query =
            format!("SELECT name FROM pragma_table_info(?, ?) WHERE {condition} ORDER BY pk");
        both.prepare(&query)?
            .query_map([table, schema], |row| row.get(0))?
            .collect::<rusqlite::Result<Vec<String>>>()
    };
    let [old_key, key] = SCHEMAS.map(|schema| columns(schema, "pk > 0"));
    let (mut key, kept, mut shared) = (key?, columns("main", "true")?, columns("earlier", "true")?);
    if old_key? != key {
        return Ok(None);
    }
    if key.is_empty() {
        key.push("rowid".to_owned());
    }
    shared.retain(|column| kept.contains(column));
    let missing = |columns: &[String]| {
        // The app's own collations are not known here.
        let (list, table) = (
            Vec::from_iter(
                columns
                    .iter()
                    .map(|name| format!("{} COLLATE BINARY", ident(name))),
            )
            .join(", "),
            ident(table),
        );
        both.query_row(&format!("SELECT count(*) FROM (SELECT {list} FROM earlier.{table} EXCEPT SELECT {list} FROM main.{table})"), [], number)
    };
    let deleted = missing(&key)?;
    Ok(Some((
        deleted,
        missing(&[key, shared].concat())?.saturating_sub(deleted),
    )))
}

fn number(row: &Row) -> rusqlite::Result<u64> {
    row.get(0).map(i64::unsigned_abs)
}

/// SQLite heeds no size, but a column of numbers turns `007` into 7, and one of reals rounds integers.
fn fits(old: &str, new: &str) -> bool {
    let has = |kind: &str, words: &[&str]| words.iter().any(|word| kind.contains(word));
    let keeps_text = |kind: &str| {
        !kind.contains("int") && (kind.is_empty() || has(kind, &["char", "clob", "text", "blob"]))
    };
    let is_real = |kind: &str| !kind.contains("int") && has(kind, &["real", "floa", "doub"]);
    keeps_text(new) || !keeps_text(old) && (is_real(old) || !is_real(new))
}
