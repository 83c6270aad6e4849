//! Where the scratch home and the workspace stand inside the attempt.

use std::path::{Path, PathBuf};

use crate::sandbox::confine::access::is_the_systems;
use crate::sandbox::dirs::Dirs;
use crate::util::fs::resolved;

pub struct Layout {
    pub has_view: bool,
    /// The attempt's `HOME`.
    pub home: PathBuf,
    /// The real home, if the scratch home stands in for it.
    pub home_at: Option<PathBuf>,
    /// The checkout, if the workspace stands in for it.
    pub workspace_at: Option<PathBuf>,
    pub cwd: PathBuf,
}

impl Layout {
    pub fn new(dirs: &Dirs, has_view: bool) -> Self {
        let is_free = |path: &Path| has_view && path.is_dir() && !is_the_systems(path);
        let real_home = caller_home().map(|home| resolved(&home));
        // Whoever starts there has asked for the real one, and must not write into a scratch one.
        let home_at = real_home
            .clone()
            .filter(|home| is_free(home) && *home != dirs.cwd);
        let workspace_at = dirs.copy.as_ref().and_then(|copy| {
            let root = &copy.detour.root;
            let home_within = real_home
                .as_ref()
                .and_then(|home| home.strip_prefix(root).ok());
            // A repository of dotfiles has files of its own there.
            let is_taken = home_within
                .is_some_and(|name| name.file_name().is_none() || is_in_the_way(&copy.tree, name));
            (is_free(root) && !is_taken).then(|| root.clone())
        });
        let moved = dirs.copy.as_ref().zip(workspace_at.as_ref());
        let cwd = match moved
            .and_then(|(copy, root)| Some((root, dirs.cwd.strip_prefix(&copy.tree).ok()?)))
        {
            Some((root, inner)) => root.components().chain(inner.components()).collect(),
            None if dirs.cwd == dirs.home => home_at.as_ref().unwrap_or(&dirs.home).clone(),
            None => dirs.cwd.clone(),
        };
        Self {
            has_view,
            home: home_at
                .as_ref()
                .and(caller_home())
                .unwrap_or_else(|| dirs.home.clone()),
            home_at,
            workspace_at,
            cwd,
        }
    }

    /// The directory that holds the checkout, relative to the scratch home.
    pub fn beside(&self, dirs: &Dirs) -> Option<PathBuf> {
        let top = dirs
            .repository
            .as_ref()
            .map_or(&*self.cwd, |repository| repository.root());
        Some(
            top.parent()?
                .strip_prefix(self.home_at.as_ref()?)
                .ok()?
                .to_owned(),
        )
    }
}

fn is_in_the_way(tree: &Path, name: &Path) -> bool {
    let found = |name: &Path| tree.join(name).symlink_metadata().ok();
    found(name).is_some()
        || name
            .ancestors()
            .filter_map(found)
            .any(|above| !above.is_dir())
}

pub fn caller_home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute() && home != Path::new("/"))
}
