//! Removing large trees later, so that nobody waits for it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::files::{hold_more_than, is_real_directory, remove_tree};
use super::{At, Result};
use crate::util::fs::{create_private, entries, if_present};
use crate::util::parallel;
use crate::util::random::random_hex;

/// A tree of so many entries goes in some 30 ms.
const SMALL: usize = 2000;

/// Removing a directory can wait for the disk, so more threads than cores still help.
const THREADS: usize = 4;

#[derive(Clone)]
pub struct Trash(pub(super) PathBuf);

impl Trash {
    /// Afterwards nothing is at `path`.
    pub fn put(&self, path: &Path) -> Result<()> {
        self.put_all(&[path.to_owned()])
    }

    pub fn put_all(&self, paths: &[PathBuf]) -> Result<()> {
        let are_large = hold_more_than(paths, SMALL);
        // One may lie on another file system, or the disk may be full.
        let mut left = paths.to_vec();
        left.retain(|path| !(are_large && is_real_directory(path) && self.take(path).is_ok()));
        remove_side_by_side(&left)
    }

    /// In one step, whatever its size.
    pub fn take(&self, path: &Path) -> std::io::Result<()> {
        create_private(&self.0)?;
        fs::rename(path, self.0.join(random_hex::<8>()?))
    }

    pub fn is_empty(&self) -> bool {
        entries(&self.0).is_ok_and(|trees| trees.is_empty())
    }

    /// It may be cut off at any point. What another process is removing, it leaves to that one.
    pub fn empty(&self) -> Result<()> {
        for tree in entries(&self.0).at(&self.0)? {
            match if_present(File::open(&tree)) {
                Ok(Some(lock)) if lock.try_lock().is_err() => {}
                _held => remove_tree(&tree)?,
            }
        }
        Ok(())
    }
}

fn remove_side_by_side(trees: &[PathBuf]) -> Result<()> {
    let directories = trees.iter().filter(|tree| is_real_directory(tree));
    let parts = Vec::from_iter(directories.flat_map(|tree| entries(tree)).flatten());
    // What cannot be listed or removed here, the last pass repairs or reports.
    parallel::map_each(&parts, THREADS, |part| drop(remove_tree(part)));
    trees.iter().try_for_each(|tree| remove_tree(tree))
}
