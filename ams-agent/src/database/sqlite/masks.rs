//! Masks, applied in place to a private copy.

use std::collections::BTreeMap;

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::database::sql::ident;
use crate::database::{Error, names};
use crate::types::settings::Masking;

const TABLES: &str = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'virtual') AND name NOT LIKE 'sqlite!_%' ESCAPE '!'";
const SEARCH_INDEXES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table' AND sql LIKE 'CREATE VIRTUAL TABLE%USING fts%'";
/// The search indexes that keep their own text, and that a trigger of this table fills.
const COPIES: &str = "
    SELECT copy.name FROM sqlite_schema copy, sqlite_schema filler
    WHERE copy.sql LIKE 'CREATE VIRTUAL TABLE%USING fts%' AND copy.name || '_content' IN (SELECT name FROM sqlite_schema)
      AND filler.type = 'trigger' AND filler.tbl_name = ? COLLATE NOCASE AND instr(lower(filler.sql), lower(copy.name))";

pub fn apply(copy: &Connection, masking: &Masking) -> Result<(), Error> {
    // A trigger could copy the old values elsewhere, and a key could delete other tables' rows.
    copy.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    copy.execute_batch("PRAGMA foreign_keys = off; BEGIN")?;
    let (tables, indexes) = (texts(copy, TABLES, &[])?, texts(copy, SEARCH_INDEXES, &[])?);
    let mut emptied = Vec::new();
    for name in &masking.empty {
        match name.as_str() {
            Masking::EVERY_TABLE => emptied.extend(&tables),
            name => {
                emptied.push(find(&tables, name).ok_or_else(|| Error::NoTable(name.to_owned()))?)
            }
        }
    }
    let mut masked = BTreeMap::<_, Vec<_>>::new();
    for (key, expression) in &masking.mask {
        let (missing, (table, column)) = (|| Error::NoColumn(key.clone()), names::split(key));
        let table = table
            .and_then(|table| find(&tables, table))
            .ok_or_else(missing)?;
        let columns = texts(copy, "SELECT name FROM pragma_table_info(?)", &[table])?;
        let column = names::find(column, columns.iter(), |name| name).ok_or_else(missing)?;
        // It may end in a comment.
        masked
            .entry(table)
            .or_default()
            .push(format!("{} = ({expression}\n)", ident(column)));
    }
    for table in masked.keys().chain(&emptied) {
        if let Some(index) = texts(copy, COPIES, &[table])?
            .iter()
            .find(|index| !masked.contains_key(index) && !emptied.contains(index))
        {
            return Err(Error::Mask(
                (*table).clone(),
                format!("its search index {index} has a copy of its text, which needs a mask too"),
            ));
        }
    }

    let dangling = dangling_rows(copy, &tables);
    let run = |table: &str, statement: String| {
        copy.execute(&statement, [])
            .map_err(|error| Error::Mask(table.to_owned(), error.to_string()))
    };
    let command = |index: &str, word| {
        run(
            index,
            format!("INSERT INTO {0} ({0}) VALUES ('{word}')", ident(index)),
        )
    };
    for (table, assignments) in &masked {
        run(
            table,
            format!(
                "UPDATE OR ABORT {} SET {}",
                ident(table),
                assignments.join(", ")
            ),
        )?;
    }
    for table in emptied.iter().filter(|table| !indexes.contains(table)) {
        run(table, format!("DELETE FROM {}", ident(table)))?;
    }
    for index in &indexes {
        // Only an index without text of its own takes this command.
        if !emptied.contains(&index) {
            command(index, "rebuild")?;
        } else if command(index, "delete-all").is_err() {
            run(index, format!("DELETE FROM {}", ident(index)))?;
            command(index, "rebuild")?;
        }
    }
    // They hold samples of values.
    for statistics in texts(
        copy,
        "SELECT name FROM sqlite_schema WHERE name GLOB 'sqlite_stat[234]'",
        &[],
    )? {
        run(&statistics, format!("DELETE FROM {statistics}"))?;
    }
    match tables
        .iter()
        .zip(dangling.iter().zip(dangling_rows(copy, &tables)))
        .find(|(_, (before, after))| after > *before)
    {
        Some((table, _)) => Err(Error::Dangling(table.clone())),
        None => Ok(copy.execute_batch("COMMIT")?),
    }
}

/// For each table. `None` if its keys cannot be checked, which SQLite allows.
fn dangling_rows(copy: &Connection, tables: &[String]) -> Vec<Option<i64>> {
    let count = |table| {
        copy.query_row(
            "SELECT count(*) FROM pragma_foreign_key_check(?)",
            [table],
            |row| row.get(0),
        )
        .ok()
    };
    tables.iter().map(count).collect()
}

fn find<'a>(tables: &'a [String], name: &str) -> Option<&'a String> {
    let (schema, name) = names::split(name);
    names::find(name, tables.iter(), |table| table)
        .filter(|_| schema.is_none_or(|schema| schema == "main"))
}

fn texts(copy: &Connection, query: &str, values: &[&String]) -> rusqlite::Result<Vec<String>> {
    copy.prepare(query)?
        .query_map(rusqlite::params_from_iter(values), |row| row.get(0))?
        .collect()
}
