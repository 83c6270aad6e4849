//! The provider `sqlite`: a copy of the file, which the sandbox has at the file's own path.

mod backup;
mod masks;
mod placement;
pub mod review;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::placement::{take_back, with_side_files};
use super::deadline::Deadline;
use super::files::{ForkFiles, INNER, on_disk, stamp, write_about};
use super::helper::Launcher;
use super::snapshot::key;
use super::{Error, ForkContext, schema};
use crate::types::review::Review;
use crate::types::settings::{Database, Sqlite};
use crate::util::fs::{create_private, entries, resolved, sha256};
use crate::util::text::{inert, some_of};
use crate::workspace::remove_tree;

#[derive(Deserialize, Serialize)]
struct About {
    /// Of the file's path and the masks.
    key: String,
}

pub struct SqliteFork {
    files: ForkFiles,
    /// As the policy names it.
    pub named: PathBuf,
    /// The real file, through no link.
    pub real: PathBuf,
    pub is_masked: bool,
    inside: PathBuf,
    is_fresh: bool,
    /// Noted at the start: after an upgrade, the kernel names this process's file as deleted.
    ams: PathBuf,
}

impl SqliteFork {
    /// Goes on with the inherited fork if that fits. Either way, the inherited tree then holds what the
    /// attempt starts from.
    pub async fn copy(
        database: &Database,
        settings: &Sqlite,
        context: &ForkContext<'_>,
    ) -> Result<Self, Error> {
        let named = context.checkout.join(&settings.path);
        let (real, files) = (resolved(&named), context.files.clone());
        let about = About {
            key: key(json!([settings.path.to_string_lossy(), database.masking])),
        };
        let fork = Self {
            inside: real.clone(),
            is_masked: !database.masking.is_none(),
            is_fresh: files.inherited_about::<About>(&about.key)?.is_none(),
            ams: std::env::current_exe()?,
            files,
            named,
            real,
        };
        let (masking, timeout) = (database.masking.clone(), database.ready_timeout);
        let fork = on_disk(move || {
            let start = fork.files.inherited();
            if fork.is_fresh {
                fork.files.make(&start, |tree| {
                    create_private(&tree.join(INNER))?;
                    backup::copy(&fork.real, &fork.file_in(tree), &masking, timeout)?;
                    Ok(write_about(tree, &about)?)
                })?;
            }
            fork.files.copy(&start, None).map(|()| fork)
        });
        let fork = fork.await?;
        let path = settings.path.display();
        match fork.is_fresh {
            true => log::info!("database: forked {path}"),
            false => log::info!("database: going on with the earlier attempt's fork of {path}"),
        }
        Ok(fork)
    }

    pub fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    pub fn path_inside(&self) -> &Path {
        &self.inside
    }

    /// Holds the copy under the real file's name, unless that has been moved.
    pub fn directory(&self) -> PathBuf {
        self.files.own().join(INNER)
    }

    /// Moves the copy to `relative` beneath `top`, one of the attempt's own directories, which it sees as `top_inside`.
    pub fn move_into(
        &mut self,
        top: &Path,
        top_inside: &Path,
        relative: &Path,
    ) -> Result<(), Error> {
        self.inside = top_inside.join(relative);
        placement::place(&self.files, top, relative)
    }

    fn file_in(&self, tree: &Path) -> PathBuf {
        tree.join(INNER)
            .join(self.real.file_name().unwrap_or_default())
    }

    /// Makes it the checkpoint, unless the attempt has left it as it was.
    pub async fn finish(self, launcher: &dyn Launcher, timeout: Duration) -> Result<Review, Error> {
        take_back(&self.files)?;
        let (start, strays) = (self.files.inherited(), self.strays()?);
        let (before, after) = (self.file_in(&start), self.file_in(&self.files.own()));
        let [_, log, _, journal] = with_side_files(&after);
        let has_contents = |file: &Path| stamp(file).is_ok_and(|(length, ..)| length > 0);
        let is_there = after.symlink_metadata().is_ok_and(|found| found.is_file());
        let is_changed = is_there && !is_unchanged(&before, &after)?;
        if is_changed {
            // The attempt can give a file any time, and a checkpoint knows a changed one by that.
            File::open(&after)?.set_modified(SystemTime::now())?;
        }
        let review = match is_there {
            false => Ok(schema::database_dropped()),
            true if is_changed || has_contents(&log) || has_contents(&journal) => {
                Deadline::new(timeout)
                    .bound(
                        "comparing",
                        review::confined(&self.ams, &before, &after, launcher),
                    )
                    .await
            }
            true if strays.is_empty() => {
                self.files.drop_own()?;
                if self.is_fresh {
                    remove_tree(&start)?;
                }
                return Ok(Review::default());
            }
            true => Ok(Review::default()),
        };
        if !strays.is_empty() {
            log::warn!(
                "it wrote {} beside the database, which stays with the fork in {} until a merge or a discard",
                inert(&some_of(strays)),
                self.directory().display()
            );
        }
        on_disk(move || self.files.seal(&start)).await?;
        review
    }

    /// What else it has put into a directory that stood in for the real one. Mount points are empty.
    fn strays(&self) -> Result<Vec<String>, Error> {
        let own = with_side_files(&self.file_in(&self.files.own()));
        let has_contents = |path: &PathBuf| match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                fs::read_dir(path).is_ok_and(|mut inner| inner.next().is_some())
            }
            found => found.is_ok_and(|found| found.len() > 0),
        };
        let strays = entries(&self.directory())?
            .into_iter()
            .filter(|path| !own.contains(path) && has_contents(path));
        Ok(strays
            .filter_map(|path| Some(path.file_name()?.display().to_string()))
            .collect())
    }
}

fn is_unchanged(before: &Path, after: &Path) -> io::Result<bool> {
    Ok(stamp(before).ok() == Some(stamp(after)?) && sha256(before)? == sha256(after)?)
}
