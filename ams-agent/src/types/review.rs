//! What an attempt did to its database. The JSON of each part is in the record.

use std::collections::BTreeMap;
use std::fmt;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct Review {
    pub changes: Vec<SchemaChange>,
    pub findings: Vec<Finding>,
    pub data_changes: Vec<DataChange>,
}

#[derive(Clone, Debug, Deserialize, Display, Eq, PartialEq, Serialize, JsonSchema)]
#[display("{object}: {change}{}", if *destructive { " (destructive)" } else { "" })]
pub struct SchemaChange {
    pub object: String,
    pub change: String,
    pub destructive: bool,
    /// The table or view that the object is, or is a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// A function as it is now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// A change that exposes rows, or that may lose a part of them.
#[derive(Clone, Debug, Deserialize, Display, Eq, PartialEq, Serialize, JsonSchema)]
#[display("{object}: {message}")]
pub struct Finding {
    pub kind: FindingKind,
    pub object: String,
    pub message: String,
}

#[derive(
    Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    OpenTable,
    OpenPolicy,
    OpenView,
    OpenFunction,
    LossyType,
}

/// Rows that were written to a table, also by transactions that were rolled back.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize, JsonSchema)]
pub struct DataChange {
    pub table: String,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

impl Review {
    /// Adds what a later attempt did. Its rows are added up with those of the same table.
    pub fn extend(&mut self, later: Self) {
        self.changes.extend(later.changes);
        self.findings
            .retain(|finding| !later.findings.contains(finding));
        self.findings.extend(later.findings);
        for more in later.data_changes {
            match self
                .data_changes
                .iter_mut()
                .find(|sum| sum.table == more.table)
            {
                Some(sum) => {
                    sum.inserted = sum.inserted.saturating_add(more.inserted);
                    sum.updated = sum.updated.saturating_add(more.updated);
                    sum.deleted = sum.deleted.saturating_add(more.deleted);
                }
                None => self.data_changes.push(more),
            }
        }
    }

    /// Whether a merge must ask. Rows are never merged, so they do not count.
    pub fn needs_approval(&self) -> bool {
        !self.changes.is_empty() || !self.findings.is_empty()
    }

    /// The changes of each table, and of no table. Groups with a destructive one come first.
    pub fn by_table(&self) -> Vec<(Option<&str>, Vec<&SchemaChange>)> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for change in &self.changes {
            groups
                .entry(change.table.as_deref())
                .or_default()
                .push(change);
        }
        let mut groups = Vec::from_iter(groups);
        for (_, changes) in &mut groups {
            changes
                .sort_by_key(|change| (!change.destructive, !change.object.starts_with("table ")));
        }
        groups.sort_by_key(|(table, changes)| {
            (
                !changes.iter().any(|change| change.destructive),
                table.is_none(),
            )
        });
        groups
    }
}

impl DataChange {
    pub fn overwrites(&self) -> bool {
        self.updated > 0 || self.deleted > 0
    }
}

impl fmt::Display for DataChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counts = [
            (self.deleted, "deleted"),
            (self.updated, "updated"),
            (self.inserted, "inserted"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts = Vec::from_iter(
            counts.map(|(count, verb)| format!("{} {verb}", crate::util::text::number(*count))),
        );
        write!(f, "{} ({})", self.table, counts.join(", "))
    }
}
