//! Directories in the cache of tools that are made once.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::shell;

/// The directory `name/files`. `fill` gets it empty, unless it was last filled for the same `parts`.
pub fn directory(
    name: &str,
    parts: &[&str],
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let entry = lab::tools::cached(name, parts, |entry| {
        let files = entry.join("files");
        // A guest's files are root's.
        if files.exists() && fs::remove_dir_all(&files).is_err() {
            shell::run(shell::as_root("rm -rf").arg(&files))?;
        }
        fs::create_dir(&files)?;
        fill(&files).with_context(|| format!("cannot make {}", files.display()))
    })?;
    Ok(entry.join("files"))
}
