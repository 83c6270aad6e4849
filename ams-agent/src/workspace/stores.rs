//! The directories of a repository that an attempt is let into.
//!
//! An earlier attempt that worked in place could write the git directory, so a link or a pointer
//! in it must not open whatever it names. For the same reason, what cannot be read is left out.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{is_plain_path, is_real_directory, read_plain};
use super::git::{os, pieces};
use super::{Repository, lfs};

/// How deep git follows `objects/info/alternates`.
const ALTERNATE_DEPTH: usize = 6;
/// What a commit in a linked worktree writes to in the main repository.
pub(super) const SHARED: [&str; 5] = ["objects", "refs", "logs", "reftable", "lfs"];

/// Another way into the real checkout, for a workspace that stands at the checkout's own path. Outside
/// it is a link. In a view it is a directory that holds only the borrowed objects.
#[derive(Clone)]
pub struct Detour {
    pub root: PathBuf,
    pub link: PathBuf,
}

impl Detour {
    pub fn to(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root)
            .map_or_else(|_| path.to_owned(), |inner| self.link.join(inner))
    }
}

impl Repository {
    /// What a git directory that borrows this repository's objects must be able to read.
    pub fn object_stores(&self) -> Vec<PathBuf> {
        let mut stores = Vec::from_iter(self.unlinked(Path::new("objects")));
        let mut level = stores.clone();
        for _ in 0..ALTERNATE_DEPTH {
            level = level.iter().flat_map(|store| alternates(store)).collect();
            level.retain(|store| !stores.contains(store));
            stores.extend(level.iter().cloned());
        }
        stores.extend(self.lfs_store());
        stores
    }

    /// The directories that all worktrees write to when they commit.
    pub fn shared_directories(&self) -> Vec<PathBuf> {
        let unlinked = |name: &str| self.unlinked(Path::new(name));
        SHARED.into_iter().filter_map(unlinked).collect()
    }

    /// A directory that is reached from the common one through no link.
    fn unlinked(&self, relative: &Path) -> Option<PathBuf> {
        let path = self.common_dir.join(relative);
        (is_real_directory(&path) && is_plain_path(&self.common_dir, relative)).then_some(path)
    }

    /// `lfs.storage` may put it anywhere.
    fn lfs_store(&self) -> Option<PathBuf> {
        let named = lfs::store(self);
        let store = match named.strip_prefix(&self.common_dir) {
            Ok(relative) => self.unlinked(relative)?,
            Err(_) => named.clone(),
        };
        let store = store.canonicalize().ok()?;
        (store.starts_with(&self.common_dir) || holds_only_objects(&store, |name| name == "logs"))
            .then_some(store)
    }
}

fn alternates(store: &Path) -> Vec<PathBuf> {
    let listed = read_plain(store, "info/alternates").ok().flatten();
    let listed = listed.unwrap_or_default();
    let is_gits = |name: &str| {
        let passing = ["tmp_", "incoming-", "bitmap-ref-tips"];
        ["pack", "info", "loose-object-idx"].contains(&name)
            || name.ends_with(".lock")
            || passing.iter().any(|start| name.starts_with(start))
    };
    pieces(&listed, b'\n')
        .filter_map(|line| store.join(os(line)).canonicalize().ok())
        .filter(|path| path.join("pack").is_dir() && holds_only_objects(path, is_gits))
        .collect()
}

/// Whether every entry is named for a hash's first byte, or is `expected`.
fn holds_only_objects(directory: &Path, expected: impl Fn(&str) -> bool) -> bool {
    let fits = |name: &str| {
        (name.len() == 2 && name.bytes().all(|byte| byte.is_ascii_hexdigit())) || expected(name)
    };
    fs::read_dir(directory).is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| fits(&entry.file_name().to_string_lossy())))
    })
}
