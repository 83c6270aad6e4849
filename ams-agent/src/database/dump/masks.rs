//! Masks, which the parent's server applies as it sends the rows. No real value of a masked column, and
//! no row of an emptied table, is ever written to the copy.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;

use futures_util::{SinkExt, StreamExt};
use tokio_postgres::{Client, Row};

use crate::database::sql::ident;
use crate::database::{Error, names};
use crate::types::settings::Masking;

struct Table {
    id: u32,
    schema: String,
    name: String,
    has_rows: bool,
    is_visible: bool,
    /// Itself, its partitions and its heirs.
    family: Vec<u32>,
    refers_to: Vec<u32>,
    /// Names and types, less the generated ones.
    columns: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Masks {
    /// The tables whose rows `pg_dump` must leave out, quoted.
    pub withheld: Vec<String>,
    masked: Vec<Masked>,
}

struct Masked {
    table: String,
    columns: String,
    query: String,
}

impl Masks {
    /// Fails for whatever the policy names and the parent lacks.
    pub async fn plan(parent: &Client, masking: &Masking) -> Result<Self, Error> {
        let mut masks = Self::default();
        if masking.is_none() {
            return Ok(masks);
        }
        let rows = parent.query_typed(include_str!("tables.sql"), &[]).await?;
        let tables = rows
            .iter()
            .map(Table::from_row)
            .collect::<Result<Vec<_>, _>>()?;
        let emptied = emptied(&tables, masking)?;
        let mut expressions = BTreeMap::new();
        for (key, expression) in &masking.mask {
            let (table, column) = names::split(key);
            let table = table.and_then(|table| find(&tables, table));
            let found = table.and_then(|table| {
                Some((
                    table,
                    names::find(column, table.columns.iter(), |(name, _)| name)?,
                ))
            });
            let (table, (column, _)) = found.ok_or_else(|| Error::NoColumn(key.clone()))?;
            expressions.extend(table.family.iter().map(|id| ((*id, column), expression)));
        }
        for table in tables.iter().filter(|table| table.has_rows) {
            let mask = |column| expressions.get(&(table.id, column));
            if emptied.contains(&table.id) {
                masks.withheld.push(table.quoted());
            } else if table
                .columns
                .iter()
                .any(|(column, _)| mask(column).is_some())
            {
                let values = table
                    .columns
                    .iter()
                    .map(|(column, kind)| match mask(column) {
                        // It may end in a comment.
                        Some(expression) => format!("CAST(({expression}\n) AS {kind})"),
                        None => ident(column),
                    });
                let query = format!(
                    "SELECT {} FROM ONLY {}",
                    Vec::from_iter(values).join(", "),
                    table.quoted()
                );
                parent
                    .prepare(&query)
                    .await
                    .map_err(|error| Error::mask(&table.quoted(), error))?;
                let columns = Vec::from_iter(table.columns.iter().map(|(column, _)| ident(column)))
                    .join(", ");
                masks.withheld.push(table.quoted());
                masks.masked.push(Masked {
                    table: table.quoted(),
                    columns,
                    query,
                });
            }
        }
        Ok(masks)
    }

    pub async fn copy_rows(&self, parent: &Client, into: &Client) -> Result<(), Error> {
        for Masked {
            table,
            columns,
            query,
        } in &self.masked
        {
            let copy = async {
                let mut rows = pin!(
                    parent
                        .copy_out(&format!("COPY ({query}) TO STDOUT"))
                        .await?
                );
                let mut sink = pin!(
                    into.copy_in(&format!("COPY {table} ({columns}) FROM STDIN"))
                        .await?
                );
                while let Some(chunk) = rows.next().await {
                    sink.feed(chunk?).await?;
                }
                sink.finish().await
            };
            copy.await.map_err(|error| Error::mask(table, error))?;
        }
        Ok(())
    }
}

fn emptied(tables: &[Table], masking: &Masking) -> Result<BTreeSet<u32>, Error> {
    let mut emptied = BTreeSet::new();
    for name in &masking.empty {
        match name.as_str() {
            Masking::EVERY_TABLE => emptied.extend(tables.iter().map(|table| table.id)),
            name => emptied.extend(
                &find(tables, name)
                    .ok_or_else(|| Error::NoTable(name.to_owned()))?
                    .family,
            ),
        }
    }
    let dangles = |table: &&Table| {
        !emptied.contains(&table.id) && table.refers_to.iter().any(|id| emptied.contains(id))
    };
    match tables.iter().find(dangles) {
        Some(table) => Err(Error::Dangling(format!("{}.{}", table.schema, table.name))),
        None => Ok(emptied),
    }
}

fn find<'a>(tables: &'a [Table], name: &str) -> Option<&'a Table> {
    let (schema, name) = names::split(name);
    let schema = match schema {
        Some(schema) => Some(&names::find(schema, tables.iter(), |table| &table.schema)?.schema),
        None => None,
    };
    let is_there =
        |table: &&Table| schema.map_or(table.is_visible, |schema| table.schema == *schema);
    names::find(name, tables.iter().filter(is_there), |table| &table.name)
}

impl Table {
    fn from_row(row: &Row) -> Result<Self, Error> {
        let (columns, types): (Vec<String>, Vec<String>) =
            (row.try_get("columns")?, row.try_get("types")?);
        Ok(Self {
            id: row.try_get("id")?,
            schema: row.try_get("schema")?,
            name: row.try_get("name")?,
            has_rows: row.try_get("has_rows")?,
            is_visible: row.try_get("is_visible")?,
            family: row.try_get("family")?,
            refers_to: row.try_get("refers_to")?,
            columns: columns.into_iter().zip(types).collect(),
        })
    }

    fn quoted(&self) -> String {
        format!("{}.{}", ident(&self.schema), ident(&self.name))
    }
}
