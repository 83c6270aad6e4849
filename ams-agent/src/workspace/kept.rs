//! An ended attempt's ignored files, kept for the attempt that continues it.
//!
//! They are moved, never copied. Its dependencies stay in the pool, so that the next run starts warm.
//! If another run gets them first, what it has to undo in them is kept in their place.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{create_parent, is_plain_path, load, move_entry, place_in, store};
use super::listing::{Name, path_of};
use super::trash::Trash;
use super::work_tree::WorkTree;
use super::{At, Result};
use crate::util::fs::{create_private, if_present};
use crate::util::random::random_hex;

/// Written last, so a directory without it is not whole.
const NAMES: &str = "names";
const UNDONE: &str = "undone";
/// The private file that names what came from an earlier attempt.
const CARRIED: &str = "carried";

#[derive(Deserialize, Serialize)]
struct Names {
    ignored: Vec<Name>,
    dependencies: Vec<Name>,
}

/// What bringing an attempt's dependencies up to date with the checkout's has changed in them.
#[derive(Default, Deserialize, Serialize)]
pub struct Undone {
    /// By the file system's clock.
    pub at: (i64, i64),
    pub added: Vec<Name>,
    pub displaced: Vec<Name>,
}

pub struct Kept {
    /// By which a pooled workspace knows it.
    pub name: PathBuf,
    directory: PathBuf,
    names: Names,
}

impl Kept {
    /// `None` if it is gone. Nothing in it is work, so one that is damaged counts as gone.
    pub fn open(directory: &Path) -> Option<Self> {
        Some(Self {
            names: load(&directory.join(NAMES)).ok()??,
            name: directory.to_owned(),
            directory: directory.to_owned(),
        })
    }

    /// Of two attempts that ask, one gets it.
    pub fn claim(name: &Path) -> Option<Self> {
        let own = name.with_extension(random_hex::<8>().ok()?);
        fs::rename(name, &own).ok()?;
        let name = name.to_owned();
        Self::open(&own).map(|kept| Self { name, ..kept })
    }

    pub fn dependencies(&self) -> &[Name] {
        &self.names.dependencies
    }

    /// Takes in what was `displaced`, from that directory.
    pub fn add_undone(&self, undone: &Undone, displaced: &Path) -> Result<()> {
        store(&displaced.join(NAMES), undone)?;
        // It may have been claimed or discarded meanwhile.
        if_present(fs::rename(displaced, self.directory.join(UNDONE))).at(displaced)?;
        Ok(())
    }

    pub fn undone(&self) -> Option<Undone> {
        load(&self.directory.join(UNDONE).join(NAMES)).ok()?
    }
}

impl WorkTree {
    /// No process may be left in the tree. The caller sees to the `dependencies`.
    pub fn keep(&self, mut ignored: Vec<Name>, dependencies: Vec<Name>, to: &Path) -> Result<()> {
        create_private(to).at(to)?;
        ignored.retain(|name| self.is_plain(name));
        for name in &ignored {
            move_entry(&path_of(&self.tree, name), &place_in(to, name))?;
        }
        let names = Names {
            ignored,
            dependencies,
        };
        store(&to.join(NAMES), &names)
    }

    /// Makes dependencies that are as the checkout's what the attempt had left.
    pub fn redo(&self, kept: &Kept, undone: &Undone, trash: &Trash) -> Result<()> {
        for name in undone.added.iter().filter(|name| self.is_plain(name)) {
            trash.put(&path_of(&self.tree, name))?;
        }
        self.put_back(&undone.displaced, &kept.directory.join(UNDONE), trash)
    }

    /// Comes last, since git would wait for ever on a pipe among them.
    pub fn take_over(&self, kept: Kept, trash: &Trash) -> Result<()> {
        let (mut names, tracked) = (kept.names.ignored, self.pristine()?);
        names.retain(|name| !tracked.0.contains_key(name));
        self.put_back(&names, &kept.directory, trash)?;
        store(&self.private.join(CARRIED), &names)?;
        trash.put(&kept.directory)
    }

    /// They are in no baseline: once git no longer ignores one, it is work.
    pub fn carried(&self) -> Result<Vec<Name>> {
        Ok(load(&self.private.join(CARRIED))?.unwrap_or_default())
    }

    pub fn forget_carried(&self) -> Result<()> {
        super::remove_tree(&self.private.join(CARRIED))
    }

    fn put_back(&self, names: &[Name], from: &Path, trash: &Trash) -> Result<()> {
        for name in names.iter().filter(|name| self.is_plain(name)) {
            let path = path_of(&self.tree, name);
            trash.put(&path)?;
            create_parent(&path)?;
            move_entry(&place_in(from, name), &path)?;
        }
        Ok(())
    }

    pub fn is_plain(&self, name: &[u8]) -> bool {
        is_plain_path(&self.tree, &path_of(Path::new(""), name))
    }
}
