//! Paths in JSON.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// JSON has no string for a path that is not UTF-8.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged)]
pub enum StoredPath {
    Text(String),
    Bytes(OsString),
}

impl From<&Path> for StoredPath {
    fn from(path: &Path) -> Self {
        path.to_str()
            .map_or_else(|| Self::Bytes(path.into()), |text| Self::Text(text.into()))
    }
}

impl Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        match self {
            Self::Text(text) => text.as_ref(),
            Self::Bytes(bytes) => bytes.as_ref(),
        }
    }
}
