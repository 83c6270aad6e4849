//! The copies of dependencies that a pooled workspace holds, and their way back into its tree.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::files::{create_parent, load, move_entry, place_in, store};
use super::kept::{Kept, Undone};
use super::listing::{Name, path_of};
use super::replica::Replica;
use super::trash::Trash;
use super::work_tree::WorkTree;
use super::{At, Result};
use crate::util::fs::{create_private, entries};

/// Lies among the parked copies, and tells which of their files are still good.
const STAMPS: &str = "stamps";
/// Lies there too, and leads to the other ignored files of the attempt that had them last.
const HOLDER: &str = "holder";
/// The private directory for what is taken out of that attempt's dependencies.
const DISPLACED: &str = "displaced";

/// Where they wait while the workspace is in the pool, out of the way of its cleaning.
pub struct Parked(pub PathBuf);

impl Parked {
    /// Notes that they are as the attempt left them whose other ignored files are `kept`.
    pub fn hold_for(&self, kept: &Path) -> Result<()> {
        let link = self.0.join(HOLDER);
        create_private(&self.0).at(&self.0)?;
        super::remove_tree(&link)?;
        symlink(kept, &link).at(&link)
    }

    fn holder(&self) -> Option<PathBuf> {
        fs::read_link(self.0.join(HOLDER)).ok()
    }

    /// One's own come first, and those that another attempt may come back for last.
    pub fn rank_for(&self, own: Option<&Kept>) -> (bool, bool) {
        let holder = self.holder();
        let is_own = own.is_some_and(|own| holder.as_ref() == Some(&own.name));
        (!is_own, holder.is_some_and(|holder| holder.exists()))
    }
}

impl WorkTree {
    /// Makes the `directories` as they are in the checkout, and returns when one last changed there.
    pub fn replicate(
        &self,
        directories: &[Name],
        parked: &Parked,
        trash: &Trash,
    ) -> Result<(i64, i64)> {
        let (holder, Parked(parked)) = (parked.holder().and_then(|name| Kept::open(&name)), parked);
        let (displaced, mut undone) = (self.private.join(DISPLACED), Undone::default());
        undone.at = self.now()?;
        if let Some(holder) = &holder {
            super::remove_tree(&displaced)?;
            create_private(&displaced).at(&displaced)?;
            for name in holder
                .dependencies()
                .iter()
                .filter(|name| !directories.contains(name))
            {
                move_entry(&place_in(parked, name), &place_in(&displaced, name))?;
                undone.displaced.push(name.clone());
            }
        }
        for name in directories {
            let path = path_of(&self.tree, name);
            create_parent(&path)?;
            if fs::rename(place_in(parked, name), &path).is_err() {
                fs::create_dir(&path).at(&path)?;
                undone.added.push(name.clone());
            }
        }
        // A copy that nothing vouches for is made anew.
        let stamps = load(&parked.join(STAMPS))
            .ok()
            .flatten()
            .unwrap_or_default();
        for unwanted in entries(parked).at(parked)? {
            trash.put(&unwanted)?;
        }
        let mut newest = (0, 0);
        if !directories.is_empty() {
            let replica =
                Replica::new(self.repository.root(), &self.tree, stamps, undone.at, trash)?;
            let updated = replica
                .keeping_in(holder.as_ref().map(|_| &*displaced))
                .update(directories)?;
            create_private(parked).at(parked)?;
            store(&parked.join(STAMPS), &updated.stamps)?;
            undone.added.extend(updated.added);
            undone.displaced.extend(updated.displaced);
            newest = updated.newest;
            self.wait_for_clock(Some(self.now()?))?;
        }
        if let Some(holder) = holder {
            holder.add_undone(&undone, &displaced)?;
            trash.put(&displaced)?;
        }
        Ok(newest)
    }

    /// Returns the directories that the attempt had, or else those of the checkout, `found`.
    pub fn bring_back(
        &self,
        kept: &Kept,
        mut found: Vec<Name>,
        parked: &Parked,
        trash: &Trash,
    ) -> Result<Vec<Name>> {
        let mut own = kept.dependencies().to_vec();
        own.retain(|name| {
            self.is_plain(name) && path_of(&self.tree, name).symlink_metadata().is_err()
        });
        if own.is_empty() {
            return Ok(own);
        }
        if parked.holder().as_ref() == Some(&kept.name) {
            for name in &own {
                let path = path_of(&self.tree, name);
                create_parent(&path)?;
                move_entry(&place_in(&parked.0, name), &path)?;
            }
            return super::remove_tree(&parked.0.join(HOLDER)).map(|()| own);
        }
        let Some(undone) = kept.undone() else {
            log::warn!(
                "the earlier attempt's dependencies have left the pool, so this one gets your checkout's"
            );
            return self.replicate(&found, parked, trash).map(|_| found);
        };
        own.retain(|name| !undone.added.contains(name));
        found.retain(|name| own.contains(name) && !undone.displaced.contains(name));
        let lacks_some = own
            .iter()
            .any(|name| !found.contains(name) && !undone.displaced.contains(name));
        if self.replicate(&found, parked, trash)? >= undone.at || lacks_some {
            log::warn!(
                "your checkout's dependencies have changed since the earlier attempt, so this one gets them with its changes on top: install again if they do not fit"
            );
        }
        self.redo(kept, &undone, trash).map(|()| own)
    }
}
