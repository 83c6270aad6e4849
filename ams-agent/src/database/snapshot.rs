//! A cached copy of the parent, from which forks are made.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::util::text::some_of;

/// The longest that taking a snapshot, or waiting for another process to take one, may last.
pub const SNAPSHOT_TIMEOUT: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Snapshot {
    pub name: String,
    pub parent: String,
    pub taken_at: Timestamp,
    pub bytes: u64,
}

impl Snapshot {
    /// In whole seconds, or whole minutes after an hour.
    pub fn age(&self) -> Duration {
        let age = Timestamp::now().duration_since(self.taken_at).as_secs();
        let age = u64::try_from(age).unwrap_or_default();
        Duration::from_secs(if age < 3600 { age } else { age - age % 60 })
    }

    pub fn notice(&self) -> String {
        let (parent, age) = (&self.parent, humantime::format_duration(self.age()));
        format!(
            "database: forked {parent} from a snapshot that is {age} old (`ams db refresh` takes a new one)"
        )
    }
}

/// From when on a snapshot is no older than `age`.
pub fn younger_than(age: Duration) -> Timestamp {
    Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN)
}

/// A name for all that decides what a snapshot holds.
pub fn key(parts: impl std::fmt::Display) -> String {
    hex::encode(&Sha256::digest(parts.to_string())[..8])
}

/// A part of the parent that a snapshot or a fork lacks.
#[derive(Clone, Deserialize, Serialize)]
pub struct Omitted {
    pub what: String,
    pub why: String,
}

impl Omitted {
    pub(super) fn notice(all: &[Self]) -> Option<String> {
        let each = all
            .iter()
            .map(|Self { what, why }| format!("{what} ({why})"));
        (!all.is_empty()).then(|| format!("database: the fork lacks {}", some_of(each)))
    }
}
