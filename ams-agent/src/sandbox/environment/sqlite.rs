//! Puts a SQLite fork at the real file's path, and the real file out of reach.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::planned::Environment;
use crate::database::sqlite::{SqliteFork, with_side_files};
use crate::sandbox::confine::Weakness::NoPrivateView;
use crate::sandbox::confine::access::{Right, is_the_systems};
use crate::sandbox::dirs::Dirs;
use crate::util::fs::{entries, resolved};

/// Other databases of the app's are hidden with the directory, and it makes them anew.
const DATABASE_ENDINGS: [&str; 3] = ["db", "sqlite", "sqlite3"];

impl Environment {
    /// Returns what it has put into the workspace, relative to its top.
    pub fn add_sqlite(&mut self, fork: &mut SqliteFork, dirs: &Dirs) -> Result<Vec<PathBuf>> {
        let (real, mut in_workspace) = (fork.real.clone(), Vec::new());
        let (file, directory) = (real.display(), real.parent().unwrap_or(&real));
        ensure!(
            !self.guard.is_redirected(&fork.named),
            "{} leads through a link that an attempt could have made: set database.path to its target",
            fork.named.display()
        );
        self.access.add_links(&fork.named);
        let place = self.own_place(&real, dirs);
        if fork.is_masked {
            let copies = place
                .iter()
                .flat_map(|(top, _, relative)| with_side_files(&top.join(relative)));
            let is_tracked = dirs
                .repository
                .as_ref()
                .map_or(Ok(false), |repository| repository.tracks(&real))?;
            ensure!(
                !is_tracked
                    && !copies
                        .into_iter()
                        .any(|copy| copy.symlink_metadata().is_ok()),
                "{file} cannot be masked, since git tracks it, or workspace.copy or --dirty brings it: have git ignore it with its -wal file, and leave it out of workspace.copy"
            );
        }
        match place {
            Some((top, top_inside, relative)) => {
                fork.move_into(&top, &top_inside, &relative)?;
                if dirs.copy.as_ref().is_some_and(|copy| copy.tree == top) {
                    in_workspace = with_side_files(&relative).into();
                }
            }
            None => {
                ensure!(
                    self.layout.has_view,
                    "a fork of {file} can take its place only in a copy of the repository, or with a mount namespace: {}",
                    NoPrivateView.fix()
                );
                self.replace_directory(directory, fork)?;
            }
        }
        ensure!(
            !self.reaches_sqlite(&real),
            "the attempt could reach the real {file}: take it out of files.read, files.write, --read and --write"
        );
        Ok(in_workspace)
    }

    /// `real` is a path through no link.
    pub fn reaches_sqlite(&self, real: &Path) -> bool {
        with_side_files(real)
            .iter()
            .any(|file| self.access.right_to(file) >= Right::Read)
    }

    /// The directory of the attempt's own that stands where `real` is: its paths outside and inside, and
    /// the rest of the way.
    fn own_place(&self, real: &Path, dirs: &Dirs) -> Option<(PathBuf, PathBuf, PathBuf)> {
        if self.access.right_to(real.parent()?) >= Right::Read {
            return None;
        }
        if let Some(copy) = &dirs.copy
            && let Ok(relative) = real.strip_prefix(&copy.detour.root)
        {
            let inside = self.layout.workspace_at.as_ref().unwrap_or(&copy.tree);
            return Some((copy.tree.clone(), inside.clone(), relative.to_owned()));
        }
        // A directory that is only on the way to something else can be replaced whole.
        let is_own = |(at, source): &(PathBuf, PathBuf)| {
            Some(&**at) == real.parent()
                && dirs
                    .scratch
                    .iter()
                    .chain([&dirs.home])
                    .any(|own| resolved(own) == *source)
        };
        let (at, source) = self.access.writable().into_iter().find(is_own)?;
        Some((source, at, real.file_name()?.into()))
    }

    /// A mount over the file alone would not hide the side files that the user's app makes later.
    fn replace_directory(&mut self, directory: &Path, fork: &SqliteFork) -> Result<()> {
        let advice = || {
            format!(
                "a fork of {} can take its place only if no other work is done in {}: move the database to a directory of its own, or leave out --here and what grants that directory",
                fork.real.display(),
                directory.display()
            )
        };
        ensure!(
            !is_the_systems(directory) && directory != self.layout.cwd,
            advice()
        );
        if self.access.right_to(directory) >= Right::Read {
            ensure!(!self.layout.cwd.starts_with(directory), advice());
            ensure!(
                directory
                    .ancestors()
                    .nth(2)
                    .is_none_or(|above| self.access.right_to(above) < Right::Write),
                "the attempt could rename a directory above {}: leave out --here, or start in {}",
                fork.real.display(),
                directory.parent().unwrap_or(directory).display()
            );
            let mut others = entries(directory)?;
            others.retain(|path| !with_side_files(&fork.real).contains(path) && !is_database(path));
            for path in others {
                // Such as `.gitkeep`, whose absence git would take for a change.
                let is_dot_file = path
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                ensure!(is_dot_file && path.symlink_metadata()?.is_file(), advice());
                self.access.add(path, Right::Read);
            }
        }
        self.access
            .stand_in(directory, &fork.directory(), Right::Write, true);
        Ok(())
    }
}

fn is_database(path: &Path) -> bool {
    let ending = path
        .extension()
        .and_then(|ending| ending.to_str()?.split('-').next());
    ending.is_some_and(|ending| DATABASE_ENDINGS.contains(&ending))
}
