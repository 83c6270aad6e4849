//! One row of the catalogue: a table, a column, an index or the like.

use std::collections::HashMap;
use std::io;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;

use crate::database::Error;
use crate::types::review::SchemaChange;

/// As the catalogues' queries, leases and records name it.
#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, Hash, PartialEq, Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Schema,
    Extension,
    Table,
    #[display("foreign table")]
    #[serde(rename = "foreign table")]
    ForeignTable,
    View,
    #[display("materialized view")]
    #[serde(rename = "materialized view")]
    MaterializedView,
    Sequence,
    Column,
    Index,
    Constraint,
    Trigger,
    #[display("row security")]
    #[serde(rename = "row security")]
    RowSecurity,
    Policy,
    Function,
    Type,
    Grant,
}

impl Kind {
    pub fn named(name: &str) -> io::Result<Self> {
        Ok(serde_json::from_value(name.into())?)
    }

    fn is_table_or_view(self) -> bool {
        matches!(
            self,
            Self::Table | Self::ForeignTable | Self::View | Self::MaterializedView
        )
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Object {
    pub kind: Kind,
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
            kind: Kind::named(row.try_get("kind")?)?,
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
            .filter(|object| object.kind.is_table_or_view());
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
