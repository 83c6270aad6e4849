//! Removing large trees later, so that nobody waits for it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::files::{holds_more_than, remove_tree};
use super::{At, Result};
use crate::util::fs::{create_private, entries, if_present};
use crate::util::random::random_hex;

/// A tree of so many entries goes in some 30 ms.
const SMALL: usize = 2000;

#[derive(Clone)]
pub struct Trash(pub(super) PathBuf);

impl Trash {
    /// Afterwards nothing is at `path`.
    pub fn put(&self, path: &Path) -> Result<()> {
        let moved = || {
            create_private(&self.0)?;
            fs::rename(path, self.0.join(random_hex::<8>()?))
        };
        // It may lie on another file system, or the disk may be full.
        match holds_more_than(path, SMALL) && moved().is_ok() {
            true => Ok(()),
            false => remove_tree(path),
        }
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
