//! One row of the catalogue: a table, a column, an index or the like.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tokio_postgres::Row;

use crate::database::Error;
use crate::types::review::SchemaChange;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Object {
    pub kind: String,
    pub id: String,
    pub name: String,
    pub own_name: String,
    /// The id of the table or other object that this is a part of, or "0".
    pub part_of: String,
    pub definition: String,
    /// The name of the table or view that this is, or is a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
}

impl Object {
    pub fn from_row(row: &Row) -> Result<Self, Error> {
        Ok(Self {
            kind: row.try_get("kind")?,
            id: row.try_get("id")?,
            name: row.try_get("name")?,
            own_name: row.try_get("own_name")?,
            part_of: row.try_get::<_, u32>("part_of")?.to_string(),
            definition: row
                .try_get::<_, Option<String>>("definition")?
                .unwrap_or_default(),
            table: None,
        })
    }

    pub fn find_tables(objects: &mut [Self]) {
        let tables = objects
            .iter()
            .filter(|object| object.kind.ends_with("table") || object.kind.ends_with("view"));
        let names =
            HashMap::<_, _>::from_iter(tables.map(|table| (table.id.clone(), table.name.clone())));
        for object in objects {
            object.table = names
                .get(&object.part_of)
                .or(names.get(&object.id))
                .cloned();
        }
    }

    pub fn change(&self, change: String, destructive: bool) -> SchemaChange {
        SchemaChange {
            object: format!("{} {}", self.kind, self.name),
            change,
            destructive,
            table: self.table.clone(),
            text: None,
        }
    }
}
