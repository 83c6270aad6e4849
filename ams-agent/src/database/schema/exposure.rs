//! What strangers can do in a database without row security, and which of that is new.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use tokio_postgres::Row;

use crate::database::Error;
use crate::types::review::{Finding, FindingKind};
use crate::util::text::some_of;

const EVERYONE: &str = "PUBLIC";

/// One row of `exposure.sql`.
#[derive(Clone, Deserialize, Serialize)]
pub struct Exposure {
    kind: FindingKind,
    id: String,
    part: i32,
    object: String,
    role: String,
    access: String,
    /// The table that a view shows.
    detail: String,
}

impl Exposure {
    pub fn from_row(row: &Row) -> Result<Self, Error> {
        let kind: &str = row.try_get("kind")?;
        Ok(Self {
            kind: serde_json::from_value(kind.into()).map_err(std::io::Error::from)?,
            id: row.try_get("id")?,
            part: row.try_get("part")?,
            object: row.try_get("object")?,
            role: row.try_get("role")?,
            access: row.try_get("access")?,
            detail: row.try_get("detail")?,
        })
    }
}

/// One for each object that is more exposed than it was.
pub fn findings(before: &[Exposure], after: &[Exposure]) -> Vec<Finding> {
    let known = HashSet::<_>::from_iter(
        before
            .iter()
            .map(|old| (old.kind, &old.id, &old.role, old.part)),
    );
    let mut by_object = BTreeMap::<_, Vec<&Exposure>>::new();
    for new in after.iter().filter(|new| {
        ![0, new.part]
            .iter()
            .any(|part| known.contains(&(new.kind, &new.id, &new.role, *part)))
    }) {
        by_object
            .entry((new.kind, &new.object))
            .or_default()
            .push(new);
    }
    let finding = |((kind, object), all): ((FindingKind, &String), Vec<&Exposure>)| {
        let each =
            |part: fn(&Exposure) -> &str| BTreeSet::from_iter(all.iter().map(|one| part(one)));
        let both = |words: BTreeSet<&str>| Vec::from_iter(words).join(" and ");
        let who = match each(|one| &one.role) {
            roles if roles.contains(EVERYONE) => EVERYONE.to_owned(),
            roles => both(roles),
        };
        let can = format!("{who} can {}", both(each(|one| &one.access)));
        let message = match kind {
            FindingKind::OpenView => format!(
                "{can} {} through it, without row security",
                some_of(each(|one| &one.detail))
            ),
            FindingKind::OpenPolicy => {
                format!("it is always true, so {can} any row that a grant allows")
            }
            FindingKind::OpenFunction => format!("{can} it, and it runs with its owner's rights"),
            _ => format!("{can} it, and it has no row security"),
        };
        Finding {
            kind,
            object: object.clone(),
            message,
        }
    };
    by_object.into_iter().map(finding).collect()
}
