//! Where a tool's caches stand in the scratch home.

use std::path::{Path, PathBuf};

use super::builder::Builder;
use super::home::Item;
use super::places::{Kind, Place, is_genuine};
use crate::profiles::{self, Cache};
use crate::util::fs::resolved;

impl Builder<'_> {
    /// Returns its path inside.
    pub fn add_cache(&mut self, root: &Place, cache: &'static Cache) -> PathBuf {
        let Place { outside, name } = root.join(&cache.path);
        let name = name.unwrap_or_default();
        let usual = Place::home().join(&name).outside.unwrap_or_default();
        let files = &self.policy.files;
        // A link has no room for a listed path beneath it.
        let is_asked_for = |listed: &PathBuf| {
            *listed == usual || self.layout.home_at.is_none() && listed.starts_with(&usual)
        };
        let is_written = files.write.iter().any(|listed| usual.starts_with(listed));
        if !is_written && !files.read.iter().chain(&files.write).any(is_asked_for) {
            self.home.put(&name, Item::Cache(cache));
            let moved = outside
                .filter(|path| cache.same_path && self.layout.home_at.is_some() && path.exists());
            if let Some(path) = moved.filter(|path| is_genuine(path, Kind::Installed, self.guard)) {
                self.moved_caches.push((resolved(&path), cache));
                return path;
            }
        }
        self.layout.home.join(name)
    }
}

/// Those of an installation in a cache stay there, and would pass for it once the caller's is gone.
pub fn clear_mount_points(cache: &Path, name: &Path, home: &Path) {
    for profile in profiles::all() {
        let root = profile
            .root
            .as_ref()
            .and_then(|root| Path::new(root).strip_prefix(name).ok());
        for (root, pattern) in root
            .iter()
            .flat_map(|root| profile.installs.iter().map(move |pattern| (root, pattern)))
        {
            let top = resolved(cache).join(root);
            for inner in profiles::expand(&top, pattern) {
                let path = top.join(&inner);
                if !home.join(name).join(root).join(inner).exists() && resolved(&path) == path {
                    // One that is not empty is what an attempt installed.
                    let _ = std::fs::remove_dir(path);
                }
            }
        }
    }
}
