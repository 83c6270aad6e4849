//! The files of one attempt's `local` or `sqlite` fork. Once the attempt has ended they never change,
//! so checkpoints and snapshots can share them as hard links.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{fchown, lchown};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;
use crate::util::fs::{create_private, if_present, replace, sync};
use crate::util::parallel;
use crate::util::sync::lock;
use crate::workspace::remove_tree;

/// In each tree: what ams knows of it. No helper and no attempt can write this.
const ABOUT: &str = "about.json";
/// In each tree: all the rest.
pub const INNER: &str = "files";

#[derive(Clone)]
pub struct ForkFiles(pub PathBuf);

impl ForkFiles {
    /// The tree that the attempt works on.
    pub(super) fn own(&self) -> PathBuf {
        self.0.join("own")
    }

    /// The tree that the attempt before it left.
    pub(super) fn inherited(&self) -> PathBuf {
        self.0.join("inherited")
    }

    /// What is known of the inherited tree, if there is one and it was made under `key`. After an
    /// error, which may pass, the tree waits for the next try.
    pub(super) fn inherited_about<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<T>, Error> {
        if !self.inherited().try_exists()? {
            return Ok(None);
        }
        let bytes = if_present(fs::read(self.inherited().join(ABOUT)))?.unwrap_or_default();
        // Another provider's has only the key in common.
        let fitting = |about: Value| {
            (about["key"] == key)
                .then(|| T::deserialize(about))
                .transpose()
        };
        let why = match serde_json::from_slice(&bytes).and_then(fitting) {
            Ok(Some(about)) => return Ok(Some(about)),
            Ok(None) => "the policy's database or its masks have changed".to_owned(),
            Err(error) => format!("the earlier one is damaged: {ABOUT}: {error}"),
        };
        log::warn!("database: this is a fresh fork, since {why}");
        Ok(None)
    }

    /// The tree that an attempt which has ended hands on.
    pub fn checkpoint(&self) -> Option<PathBuf> {
        [self.own(), self.inherited()]
            .into_iter()
            .find(|tree| tree.exists())
    }

    /// Makes the checkpoint of `earlier` this one's own, and says whether there is any.
    pub fn inherit(&self, earlier: &Self) -> Result<bool, Error> {
        let Some(tree) = earlier.checkpoint() else {
            return Ok(false);
        };
        self.make(&self.inherited(), |draft| {
            let (directories, files) = list(&tree)?;
            directories
                .iter()
                .try_for_each(|name| create_private(&draft.join(name)))?;
            Ok(files
                .iter()
                .try_for_each(|name| fs::hard_link(tree.join(name), draft.join(name)))?)
        })?;
        Ok(true)
    }

    /// Makes the attempt's tree a copy of `origin`, which belongs to `owner` if there is one.
    pub(super) fn copy(&self, origin: &Path, owner: Option<(u32, u32)>) -> Result<(), Error> {
        let (uid, gid) = owner.unzip();
        self.make(&self.own(), |draft| {
            let (directories, files) = list(origin)?;
            for name in &directories {
                create_private(&draft.join(name))?;
                lchown(draft.join(name), uid, gid)?;
            }
            Ok(for_each(&files, |name| {
                let (mut from, mut to) = (
                    File::open(origin.join(name))?,
                    File::create_new(draft.join(name))?,
                );
                io::copy(&mut from, &mut to)?;
                fchown(&to, uid, gid)?;
                to.set_modified(from.metadata()?.modified()?)
            })?)
        })
    }

    /// Half a tree must not pass for a whole one.
    pub(super) fn make(
        &self,
        tree: &Path,
        fill: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let draft = self.0.join("draft");
        remove_tree(&draft)?;
        create_private(&draft)?;
        fill(&draft).inspect_err(|_| drop(remove_tree(&draft)))?;
        remove_tree(tree)?;
        Ok(fs::rename(draft, tree)?)
    }

    /// Turns the attempt's tree into its checkpoint, which takes up only the files that have changed.
    pub(super) fn seal(&self, origin: &Path) -> Result<(), Error> {
        let own = self.own();
        let (directories, files) = list(&own)?;
        let changed = Mutex::new(Vec::from_iter(
            directories.iter().map(|name| own.join(name)),
        ));
        for_each(&files, |name| {
            let (theirs, ours) = (origin.join(name), own.join(name));
            let link = ours.with_added_extension("link");
            // A refresh may have taken the origin away.
            if stamp(&theirs).ok() == Some(stamp(&ours)?) && fs::hard_link(theirs, &link).is_ok() {
                return fs::rename(link, ours);
            }
            lock(&changed).push(ours);
            Ok(())
        })?;
        sync(&lock(&changed))?;
        Ok(remove_tree(&self.inherited())?)
    }

    /// What it inherited, if anything, is then its checkpoint.
    pub(super) fn drop_own(&self) -> Result<(), Error> {
        let doomed = self.0.join("draft");
        if_present(fs::rename(self.own(), &doomed))?;
        Ok(remove_tree(&doomed)?)
    }
}

/// The length and the time of a file, which a copy keeps until it is written.
pub fn stamp(file: &Path) -> io::Result<(u64, SystemTime)> {
    let found = file.symlink_metadata()?;
    Ok((found.len(), found.modified()?))
}

pub fn read_about<T: DeserializeOwned>(tree: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(tree.join(ABOUT))?)?)
}

pub fn write_about(tree: &Path, about: &impl Serialize) -> io::Result<()> {
    replace(&tree.join(ABOUT), 0o600, |file| {
        Ok(serde_json::to_writer(file, about)?)
    })
}

/// The directories, parents first, and the plain files, relative to `tree`. Nothing may change it meanwhile.
pub fn list(tree: &Path) -> io::Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut directories, mut files, mut next) = (vec![PathBuf::new()], Vec::new(), 0);
    while let Some(directory) = directories.get(next).cloned() {
        for entry in fs::read_dir(tree.join(&directory))? {
            let entry = entry?;
            match entry.file_type()? {
                kind if kind.is_dir() => directories.push(directory.join(entry.file_name())),
                kind if kind.is_file() => files.push(directory.join(entry.file_name())),
                _ => {}
            }
        }
        next += 1;
    }
    Ok((directories, files))
}

/// Each thread takes the next file that is free, since a few files hold most of the bytes.
fn for_each(files: &[PathBuf], work: impl Fn(&Path) -> io::Result<()> + Sync) -> io::Result<()> {
    let pending = Mutex::new(files.iter());
    let next = || lock(&pending).next();
    let done = parallel::map(&vec![(); parallel::cores()], |()| {
        std::iter::from_fn(next).try_for_each(|name| work(name))
    });
    done.into_iter().collect()
}

/// Does work on files where it holds up no connection.
pub async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(io::Error::from)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inherited_tree_that_cannot_be_read_does_not_pass_for_another_policys() {
        let root = tempfile::tempdir().unwrap();
        let files = ForkFiles(root.path().to_owned());
        let fits = |key| {
            files
                .inherited_about::<Value>(key)
                .map(|about| about.is_some())
        };
        assert!(!fits("a").unwrap());
        create_private(&files.inherited().join(ABOUT)).unwrap();
        assert!(fits("a").is_err());
        fs::remove_dir(files.inherited().join(ABOUT)).unwrap();
        write_about(&files.inherited(), &serde_json::json!({"key": "a"})).unwrap();
        assert!(fits("a").unwrap() && !fits("b").unwrap());
    }
}
