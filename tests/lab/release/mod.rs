//! Frozen releases: what `cargo xtask freeze` writes and `tests/compat` reads.

pub mod interface;
mod site;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use site::{ROOT, Site, Store};

use crate::tools;

pub struct Release {
    /// The version and the short commit, such as `0.1.0-8e3b27e`.
    pub name: String,
}

fn directory() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/compat/releases"))
}

impl Release {
    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir(directory()).expect("the frozen releases");
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut all: Vec<_> = names.map(|name| Self { name }).collect();
        assert!(!all.is_empty(), "no release is frozen");
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    pub fn path(&self, file: &str) -> PathBuf {
        directory().join(&self.name).join(file)
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        let path = self.path(file);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    #[track_caller]
    pub fn read_json(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }

    pub fn commit(&self) -> String {
        self.read("commit").trim().to_owned()
    }
}

/// Where the cache of tools keeps the debug build of a commit, if it has been built.
pub fn cached_binary(commit: &str) -> PathBuf {
    tools::cache().join(format!("ams-{commit}/ams"))
}
