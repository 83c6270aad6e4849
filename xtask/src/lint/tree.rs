//! The files of a checkout, named by their paths from its top.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

pub struct Tree(PathBuf);

impl Tree {
    pub fn at(top: &Path) -> Self {
        Self(top.to_owned())
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.0.join(path).exists()
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Result<String> {
        let path = path.as_ref();
        fs::read_to_string(self.0.join(path))
            .with_context(|| format!("cannot read {}", path.display()))
    }

    /// The files with this extension anywhere beneath `directory`, in order.
    pub fn list(&self, directory: &str, extension: &str) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for entry in WalkDir::new(self.0.join(directory)).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|end| end == extension) {
                found.push(path.strip_prefix(&self.0)?.to_owned());
            }
        }
        Ok(found)
    }
}
