//! Bringing the caller's checkout from one commit to another.
//!
//! Git writes the new files apart, so a full disk or a killed git changes nothing, and every filter
//! runs before any file of the attempt's making is in place. Then each file is renamed, so it is
//! always either the old one or the new one, and a second try can tell which.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::{Access, access};

use super::files::{copy_tree, create_parent, is_plain_path, read_plain, remove_tree};
use super::filters::Filters;
use super::git::{Git, os};
use super::index::{self, Difference, Entry};
use super::listing::{Listing, Name, ScanMode, Stamp, parents, path_of, shown};
use super::{At, Repository, Result, WorkspaceError};
use crate::util::failpoint;
use crate::util::fs::{create_new, if_present, sync, sync_beneath};
use crate::util::text::some_of;

/// What tells ams's lock on the index from git's own.
const LOCK_NOTE: &str = "ams merge was updating this checkout. Repeat it to finish.\n";

const STAGING: &str = "ams-merge";

/// The edits that `--dirty` gave an attempt. Its work is built on them, so it may take their place.
#[derive(Default)]
pub struct Replaceable {
    /// Each file, with when it was given. One that has changed since then has a newer edit.
    pub given: BTreeMap<Name, Timestamp>,
    /// Gets a copy of each that is replaced.
    pub backup: PathBuf,
}

impl Replaceable {
    /// After a revert, which takes the edits away with the work that was built on them.
    pub fn put_back(&self, repository: &Repository) -> Result<()> {
        for name in self.given.keys() {
            if let (reached, Some(found)) = look(&self.backup, name)?
                && reached == name
                && !found.is_dir()
            {
                place(&path_of(&self.backup, name), repository.root(), name)?;
            }
        }
        Ok(())
    }
}

/// Holds git's lock on the index, so that nobody commits half of it.
pub struct Checkout<'a> {
    repository: &'a Repository,
    filters: Filters<'a>,
    /// Has the new files in `tree`, and the new `index`.
    staging: PathBuf,
    files: Vec<Difference>,
    lock: Option<PathBuf>,
    /// Those of `files` whose edits the work is built on.
    superseded: HashSet<Name>,
}

impl<'a> Checkout<'a> {
    /// The caller must keep other merges out.
    pub fn prepare(
        repository: &'a Repository,
        before: &str,
        after: &str,
        replaceable: &Replaceable,
    ) -> Result<Self> {
        let mut checkout = Self {
            repository,
            filters: Filters::of(repository)?,
            staging: repository.git_dir.join(STAGING),
            files: index::differences(repository.git().args(["diff-tree", before, after]))?,
            lock: None,
            superseded: HashSet::new(),
        };
        checkout.find_superseded(replaceable)?;
        // The lock comes late, so that Ctrl-C during the slow part leaves none.
        let seen = checkout.index_stamp()?;
        checkout.stage(before, after)?;
        failpoint::reached("files-staged");
        checkout.lock_index()?;
        if checkout.index_stamp()? != seen {
            checkout.stage(before, after)?;
        }
        checkout.find_superseded(replaceable)?;
        checkout.check_the_way()?;
        checkout.back_up(&replaceable.backup)?;
        Ok(checkout)
    }

    fn find_superseded(&mut self, replaceable: &Replaceable) -> Result<()> {
        self.superseded.clear();
        for Difference { name, .. } in &self.files {
            if let Some(given) = replaceable.given.get(name)
                && let (reached, Some(found)) = look(self.repository.root(), name)?
                && reached == name
                && !found.is_dir()
                && (found.ctime(), found.ctime_nsec())
                    < (given.as_second(), given.subsec_nanosecond().into())
            {
                self.superseded.insert(name.clone());
            }
        }
        Ok(())
    }

    /// The attempt may have dropped a part of an edit, and its work may be reverted.
    fn back_up(&self, backup: &Path) -> Result<()> {
        let (names, mut copies, mut kept) = (&self.superseded, Vec::new(), Vec::new());
        for file in self.files.iter().filter(|file| names.contains(&file.name)) {
            let (own, copy) = (
                path_of(self.repository.root(), &file.name),
                path_of(backup, &file.name),
            );
            remove_tree(&copy)?;
            create_parent(&copy)?;
            copy_tree(&own, &copy)?;
            copies.extend(Some(copy).filter(|copy| !copy.is_symlink()));
            if !self
                .staged(file)?
                .is_some_and(|new| is_same(&new, &own).unwrap_or(false))
            {
                kept.push(shown(&file.name));
            }
        }
        if !copies.is_empty() {
            sync_beneath(backup, copies).at(backup)?;
        }
        if !kept.is_empty() {
            log::info!(
                "the attempt went on from your edits to {}, and replaces them; copies are in {}",
                some_of(kept),
                backup.display()
            );
        }
        Ok(())
    }

    /// Git would refuse to replace a staged edit, in words of its own. One that is superseded is unstaged in the copy of the index.
    fn clear_staged(&self, before: &str, after: &str) -> Result<()> {
        let git = || self.with_index(self.repository.git(), "old-index");
        let differing = |command: Git| command.fields().map(HashSet::<Name>::from_iter);
        let from = |commit| {
            differing(
                git()
                    .words("diff-index --cached -z --name-only")
                    .args([commit, "--"]),
            )
        };
        let staged = from(before)?;
        let mut touched =
            Vec::from_iter(self.files.iter().filter(|file| staged.contains(&file.name)));
        if touched.is_empty() {
            return Ok(());
        }
        let (unlike_new, edited) = (
            from(after)?,
            differing(git().words("diff-files -z --name-only"))?,
        );
        touched.retain(|file| unlike_new.contains(&file.name));
        let is_lost = |file: &&&Difference| {
            !self.superseded.contains(&file.name) || edited.contains(&file.name)
        };
        if let lost @ [_, ..] = &Vec::from_iter(touched.iter().filter(is_lost))[..] {
            return Err(WorkspaceError::InTheWay(some_of(
                lost.iter().map(|file| shown(&file.name)),
            )));
        }
        git()
            .words("update-index --force-remove -z --stdin")
            .items(touched.iter().map(|file| &file.name), 0)
            .run()?;
        index::set(
            git(),
            &touched
                .iter()
                .filter_map(|file| Some((file.name.clone(), file.old.clone()?)))
                .collect(),
        )
        .map(drop)
    }

    /// Removes the files and locks of a merge into `branch` that died. The caller must keep other
    /// merges out.
    pub fn clear_leftovers(repository: &Repository, branch: &str) -> Result<()> {
        let (own, lock) = (&repository.git_dir, repository.git_dir.join("index.lock"));
        let note = read_plain(own, "index.lock").ok().flatten();
        if note.is_some_and(|note| note == LOCK_NOTE.as_bytes()) {
            // With the index locked, nobody else was moving the branch.
            let branch = repository
                .common_dir
                .join(format!("refs/heads/{branch}.lock"));
            for lock in [
                own.join("HEAD.lock"),
                own.join("ORIG_HEAD.lock"),
                branch,
                lock,
            ] {
                remove_tree(&lock)?;
            }
        }
        remove_tree(&own.join(STAGING))
    }

    fn index_stamp(&self) -> Result<Option<Stamp>> {
        let index = self.repository.git_dir.join("index");
        Ok(if_present(index.metadata())
            .at(&index)?
            .map(|found| Stamp::of(&found)))
    }

    fn with_index(&self, git: Git, name: &str) -> Git {
        git.env("GIT_INDEX_FILE", self.staging.join(name))
    }

    fn stage(&self, before: &str, after: &str) -> Result<()> {
        let [tree, old, new] = ["tree", "old-index", "index"].map(|name| self.staging.join(name));
        remove_tree(&self.staging)?;
        fs::create_dir_all(&tree).at(&tree)?;
        if self.index_stamp()?.is_some() {
            copy_tree(&self.repository.git_dir.join("index"), &old)?;
        }
        let refresh = self.with_index(self.repository.git(), "old-index");
        refresh
            .words("update-index -q --unmerged --refresh")
            .output(&[0, 1])?;
        if old.exists() {
            self.clear_staged(before, after)?;
            copy_tree(&old, &new)?;
        }
        let git = self.with_index(
            self.filters.in_checkout(self.repository.git_on(&tree)),
            "index",
        );
        git.words("read-tree -m -u")
            .args([before, after])
            .interruptible()
            .run()?;
        let listing = Listing::scan(&tree, &[], ScanMode::Look)?;
        sync(&Vec::from_iter(
            listing.files().map(|name| path_of(&tree, name)),
        ))
        .at(&tree)
    }

    fn lock_index(&mut self) -> Result<()> {
        let lock = self.repository.git_dir.join("index.lock");
        match create_new(&lock, LOCK_NOTE) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(WorkspaceError::Locked(lock));
            }
            made => made.at(&lock)?,
        }
        self.lock = Some(lock);
        Ok(())
    }

    /// Only a file as git has it, or as it is about to be, may be replaced. Git itself would replace
    /// an ignored file, such as `.env`, without a word.
    fn check_the_way(&self) -> Result<()> {
        let (root, git) = (self.repository.root(), || {
            self.with_index(self.repository.git(), "old-index")
        });
        let edited: HashSet<_> = git()
            .words("diff-files -z --name-only --ignore-submodules")
            .fields()?
            .into_iter()
            .collect();
        // Git looks for edits only in a file with this tag.
        let tags = index::tags(git())?;
        let is_unedited = |name| tags.get(name) == Some(&b'H') && !edited.contains(name);
        let replaceable = self.files.iter().filter(|file| {
            file.old.is_some() && is_unedited(&file.name) || self.superseded.contains(&file.name)
        });
        let replaceable: HashSet<_> = replaceable.map(|file| &file.name[..]).collect();
        let mut in_the_way = BTreeSet::<Name>::new();
        for file @ Difference { name, .. } in &self.files {
            let staged = self.staged(file)?;
            let (blocker, found) = look(root, name)?;
            let path = path_of(root, blocker);
            let is_free = match found {
                None => true,
                // An earlier try has got as far as the index.
                Some(_) if file.new.is_some() && staged.is_none() => true,
                Some(_) if blocker != name => staged.is_none() || replaceable.contains(blocker),
                Some(found)
                    if found.is_dir()
                        && (staged.is_none()
                            || file.new.as_ref().is_some_and(Entry::is_gitlink)) =>
                {
                    true
                }
                Some(found) if found.is_dir() => {
                    let inside = Listing::scan(&path, &[], ScanMode::Look)?
                        .changes_since(&Listing::default());
                    inside
                        .iter()
                        .all(|inner| replaceable.contains(&[&name[..], b"/", inner].concat()[..]))
                }
                Some(_) => {
                    replaceable.contains(blocker)
                        || staged.is_some_and(|new| is_same(&new, &path).unwrap_or(false))
                }
            };
            if !is_free {
                in_the_way.insert(blocker.to_vec());
            }
            let directory = path.parent().unwrap_or(root);
            access(directory, Access::WRITE_OK).at(directory)?;
        }
        match in_the_way.is_empty() {
            true => Ok(()),
            false => Err(WorkspaceError::InTheWay(some_of(
                in_the_way.iter().map(|name| shown(name)),
            ))),
        }
    }

    /// There is no new file for one that is deleted, or that a sparse checkout leaves out.
    fn staged(&self, Difference { name, new, .. }: &Difference) -> Result<Option<PathBuf>> {
        let tree = self.staging.join("tree");
        let (reached, found) = look(&tree, name)?;
        Ok((new.is_some() && reached == name && found.is_some()).then(|| path_of(&tree, name)))
    }

    pub fn apply(&self) -> Result<()> {
        let root = self.repository.root();
        for file in self.files.iter().filter(|file| file.new.is_none()) {
            remove(root, &file.name)?;
        }
        for file in &self.files {
            if let Some(staged) = self.staged(file)? {
                place(&staged, root, &file.name)?;
                failpoint::reached("file-moved");
            }
        }
        let directories: BTreeSet<_> = self
            .files
            .iter()
            .flat_map(|file| parents(&file.name))
            .chain([&b""[..]])
            .collect();
        let directories = directories.into_iter().map(|name| path_of(root, name));
        sync(&Vec::from_iter(directories.filter(|path| path.is_dir()))).at(root)?;
        // A rename changes a file's stamp. By now a filter's script may be the attempt's.
        let refresh = self.with_index(self.filters.off(self.repository.git()), "index");
        refresh.words("update-index -q --refresh").output(&[0, 1])?;
        let (new, index) = (
            self.staging.join("index"),
            self.repository.git_dir.join("index"),
        );
        sync(&[&new])
            .and_then(|()| fs::rename(&new, &index))
            .at(&index)?;
        sync(&[&self.repository.git_dir]).at(&index)
    }
}

impl Drop for Checkout<'_> {
    /// The next merge takes over whatever stays.
    fn drop(&mut self) {
        let _ = self.lock.as_ref().map(fs::remove_file);
        let _ = remove_tree(&self.staging);
    }
}

/// Goes towards `name` through directories alone, and returns where that ends and what is there.
fn look<'a>(root: &Path, name: &'a [u8]) -> Result<(&'a [u8], Option<fs::Metadata>)> {
    let at = |step| if_present(path_of(root, step).symlink_metadata()).at(&path_of(root, step));
    for parent in parents(name) {
        match at(parent)? {
            Some(found) if found.is_dir() => {}
            other => return Ok((parent, other)),
        }
    }
    Ok((name, at(name)?))
}

fn is_same(one: &Path, other: &Path) -> io::Result<bool> {
    let (first, second) = (one.symlink_metadata()?, other.symlink_metadata()?);
    let kind = |found: &fs::Metadata| (found.file_type(), found.len(), found.mode() & 0o100);
    if kind(&first) != kind(&second) || first.is_symlink() {
        return Ok(kind(&first) == kind(&second) && one.read_link()? == other.read_link()?);
    }
    let (mut one, mut other, mut theirs) = (
        BufReader::new(File::open(one)?),
        File::open(other)?,
        Vec::new(),
    );
    while let ours @ [_, ..] = one.fill_buf()? {
        theirs.resize(ours.len(), 0);
        other.read_exact(&mut theirs)?;
        if ours != theirs {
            return Ok(false);
        }
        one.consume(theirs.len());
    }
    Ok(true)
}

/// As git does, this also removes the directories that it leaves empty, but for the current one.
fn remove(root: &Path, name: &[u8]) -> Result<()> {
    let path = path_of(root, name);
    match look(root, name)? {
        (reached, _) if reached != name => return Ok(()),
        (_, Some(found)) if !found.is_dir() => fs::remove_file(&path).at(&path)?,
        _ => {}
    }
    let here = std::env::current_dir().unwrap_or_default();
    let directories = path
        .ancestors()
        .take_while(|step| *step != root && *step != here);
    for directory in directories.filter(|step| step.exists()) {
        if fs::remove_dir(directory).is_err() {
            break;
        }
    }
    Ok(())
}

fn place(staged: &Path, root: &Path, name: &[u8]) -> Result<()> {
    let path = path_of(root, name);
    if !is_plain_path(root, Path::new(&os(name))) {
        return Err(WorkspaceError::BeneathLink(path));
    }
    create_parent(&path)?;
    let found = if_present(path.symlink_metadata()).at(&path)?;
    match (
        staged.symlink_metadata().at(staged)?.is_dir(),
        found.map(|found| found.is_dir()),
    ) {
        // A submodule's files are left to `git submodule update`.
        (true, Some(true)) => return Ok(()),
        (true, Some(false)) => fs::remove_file(&path).at(&path)?,
        (false, Some(true)) => remove_empty(&path).at(&path)?,
        _ => {}
    }
    match fs::rename(staged, &path) {
        // A linked worktree may lie on another file system than its git directory.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let beside = path.with_file_name(".ams-merge-draft");
            remove_tree(&beside)?;
            let copied = copy_tree(staged, &beside).and_then(|()| {
                let file = Some(&beside).filter(|file| !file.is_symlink());
                sync(file.as_slice())
                    .and_then(|()| fs::rename(&beside, &path))
                    .at(&path)
            });
            copied.inspect_err(|_| drop(remove_tree(&beside)))
        }
        renamed => renamed.at(&path),
    }
}

/// Removes a tree of directories, and fails at any file.
fn remove_empty(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty(&entry.path())?;
        }
    }
    fs::remove_dir(directory)
}
