//! What is in a tree, by `lstat` alone. No symbolic link is ever followed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::files::set_mode;
use super::{At, Result};
use crate::util::fs::if_present;
use crate::util::parallel;
use crate::util::text::inert;

/// A path from the top of a tree, as git spells it. The top itself is empty.
pub type Name = Vec<u8>;

/// A directory with a longer path is not entered, since the system could not name what is in it.
const NAME_BYTES: usize = 2048;
/// Fewer directories than this at one depth are not worth a thread.
const SHARE: usize = 16;

/// No write can leave `changed` as it was, and no unprivileged process can set it.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Stamp {
    pub mode: u32,
    pub changed: (i64, i64),
    pub size: u64,
    inode: u64,
}

impl Stamp {
    pub fn of(metadata: &fs::Metadata) -> Self {
        Self {
            mode: metadata.mode(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            size: metadata.size(),
            inode: metadata.ino(),
        }
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScanMode {
    /// Passes over what is unreadable or vanishes, as it may under a server that set-up started.
    Look,
    /// Also makes everything readable and removes sockets and pipes, on which git would hang.
    /// Only for a tree in which no process is left.
    Repair,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Listing(pub HashMap<Name, Stamp>);

impl Listing {
    /// Lists `root`, without entering the directories in `skipped` or the opaque ones.
    pub fn scan(root: &Path, skipped: &[Name], mode: ScanMode) -> Result<Self> {
        Self::scan_some(root, mode, |level| {
            level.retain(|name| !skipped.contains(name))
        })
    }

    /// `prune` gets the directories of each depth, and takes out those that are not to be entered.
    pub fn scan_some(
        root: &Path,
        mode: ScanMode,
        mut prune: impl FnMut(&mut Vec<Name>),
    ) -> Result<Self> {
        let top = fs::symlink_metadata(root).at(root)?;
        let top = inspect(top, || root.to_owned(), mode).at(root)?;
        let mut listing: HashMap<_, _> =
            top.map(|stamp| (Name::new(), stamp)).into_iter().collect();
        let mut level = Vec::from_iter(top.filter(|top| top.kind().is_dir()).map(|_| Name::new()));
        while !level.is_empty() {
            let found = read_level(root, &level, mode)?;
            let entered = found.iter().filter(|(name, stamp)| !is_leaf(name, stamp));
            level = entered.map(|(name, _)| name.clone()).collect();
            prune(&mut level);
            listing.extend(found);
        }
        Ok(Self(listing))
    }

    /// The stamp of a file, a link or an opaque directory: of anything but a plain directory.
    pub fn leaf(&self, name: &[u8]) -> Option<&Stamp> {
        self.0.get(name).filter(|stamp| is_leaf(name, stamp))
    }

    /// Whether it has nothing but the top.
    pub fn is_empty(&self) -> bool {
        self.0.keys().all(Vec::is_empty)
    }

    pub fn is_directory(&self, name: &[u8]) -> bool {
        self.0.get(name).is_some_and(|stamp| stamp.kind().is_dir())
    }

    pub fn is_file(&self, name: &[u8]) -> bool {
        self.0.get(name).is_some_and(|stamp| stamp.kind().is_file())
    }

    pub fn files(&self) -> impl Iterator<Item = &Name> {
        let files = self.0.iter().filter(|(_, stamp)| stamp.kind().is_file());
        files.map(|(name, _)| name)
    }

    pub fn files_beneath(&self, directory: &[u8]) -> impl Iterator<Item = &Name> {
        self.files().filter(|name| is_beneath(name, directory))
    }

    /// The leaves that were added, changed or removed since `before`.
    pub fn changes_since(&self, before: &Self) -> BTreeSet<Name> {
        let mut changes = BTreeSet::new();
        for (one, other) in [(self, before), (before, self)] {
            for (name, stamp) in &one.0 {
                if is_leaf(name, stamp) && other.0.get(name) != Some(stamp) {
                    changes.insert(name.clone());
                }
            }
        }
        changes
    }
}

/// The regular files at or beneath `top`, which may be missing. It makes them readable.
pub fn plain_files(top: &Path) -> Result<Vec<PathBuf>> {
    if if_present(top.symlink_metadata()).at(top)?.is_none() {
        return Ok(Vec::new());
    }
    let listing = Listing::scan(top, &[], ScanMode::Repair)?;
    Ok(listing.files().map(|name| path_of(top, name)).collect())
}

fn is_leaf(name: &[u8], stamp: &Stamp) -> bool {
    !stamp.kind().is_dir() || is_opaque(name)
}

pub fn is_git_dir(name: &[u8]) -> bool {
    name == b".git" || name.ends_with(b"/.git")
}

fn is_opaque(name: &[u8]) -> bool {
    is_git_dir(name) || name.len() > NAME_BYTES
}

pub fn is_beneath(name: &[u8], directory: &[u8]) -> bool {
    name.strip_prefix(directory)
        .is_some_and(|rest| rest.starts_with(b"/"))
}

/// The directories above `name`, the outermost first.
pub fn parents(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', name).map(|at| &name[..at])
}

/// For a message: one line, whatever the file is called.
pub fn shown(name: &[u8]) -> String {
    inert(&String::from_utf8_lossy(name)).into_owned()
}

pub fn path_of(root: &Path, name: &[u8]) -> PathBuf {
    match name {
        [] => root.to_owned(),
        name => root.join(OsStr::from_bytes(name)),
    }
}

fn read_level(root: &Path, level: &[Name], mode: ScanMode) -> Result<Vec<(Name, Stamp)>> {
    let read = |directories: &&[Name]| {
        let mut found = Vec::new();
        for directory in *directories {
            let path = path_of(root, directory);
            match read_directory(&path, directory, mode, &mut found) {
                Err(error) if mode == ScanMode::Look && is_out_of_sight(&error) => {}
                read => read.at(&path)?,
            }
        }
        Ok(found)
    };
    if level.len() <= SHARE {
        return read(&level);
    }
    let shares = level.chunks(level.len().div_ceil(parallel::cores()).max(SHARE));
    let mut found = Vec::new();
    for share in parallel::map(&Vec::from_iter(shares), read) {
        found.extend(share?);
    }
    Ok(found)
}

fn read_directory(
    path: &Path,
    directory: &[u8],
    mode: ScanMode,
    found: &mut Vec<(Name, Stamp)>,
) -> io::Result<()> {
    let separator: &[u8] = if directory.is_empty() { b"" } else { b"/" };
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let stamp = match entry.metadata() {
            Err(error) if mode == ScanMode::Look && is_out_of_sight(&error) => None,
            metadata => inspect(metadata?, || entry.path(), mode)?,
        };
        let name = [directory, separator, entry.file_name().as_bytes()].concat();
        found.extend(stamp.map(|stamp| (name, stamp)));
    }
    Ok(())
}

fn is_out_of_sight(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotADirectory | NotFound | PermissionDenied)
}

fn inspect(
    metadata: fs::Metadata,
    path: impl Fn() -> PathBuf,
    mode: ScanMode,
) -> io::Result<Option<Stamp>> {
    let stamp = Stamp::of(&metadata);
    let needed = match stamp.kind() {
        FileType::Directory => 0o700,
        FileType::RegularFile => 0o400,
        FileType::Symlink => 0,
        _ if mode == ScanMode::Repair => return fs::remove_file(path()).map(|()| None),
        _ => return Ok(None),
    };
    if mode == ScanMode::Look || stamp.mode & needed == needed {
        return Ok(Some(stamp));
    }
    set_mode(&path(), stamp.mode | needed)?;
    Ok(Some(Stamp::of(&fs::symlink_metadata(path())?)))
}
