//! Directories in the cache of tools that are made once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::shell;

/// The directory `name/files`. `fill` gets it empty, unless it was last filled for the same `parts`.
pub fn directory(
    name: &str,
    parts: &[&str],
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let entry = lab::tools::cache().join(name);
    fs::create_dir_all(&entry)?;
    let lock = File::open(&entry)?;
    lock.lock()?;
    let (files, stamp, wanted) = (
        entry.join("files"),
        entry.join("installed"),
        parts.join(" "),
    );
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        return Ok(files);
    }
    fs::write(&stamp, "")?;
    // A guest's files are root's.
    if files.exists() && fs::remove_dir_all(&files).is_err() {
        shell::run(shell::as_root("rm -rf").arg(&files))?;
    }
    fs::create_dir(&files)?;
    fill(&files).with_context(|| format!("cannot make {}", files.display()))?;
    fs::write(stamp, wanted)?;
    Ok(files)
}
