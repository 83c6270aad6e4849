//! Commits of workspaces in which attempts still run, made apart from the repository.
//!
//! Such a tree can change at any moment, so git never sees it. Changed files are copied out, through
//! no link, and git works on the copies.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2, readlinkat};

use super::files::create_parent;
use super::git::os;
use super::ignored::Ignored;
use super::listing::{Listing, Name, ScanMode, Stamp, is_git_dir, parents, path_of, shown};
use super::quarantine::Quarantine;
use super::work_tree::WorkTree;
use super::{At, Landing, Patch, Repository, Result, Workspace, index};

const FILE_BYTES: u64 = 50 << 20;
const ALL_BYTES: u64 = 512 << 20;
const RULES_BYTES: u64 = 1 << 20;

/// The commits go with it.
pub struct Drafts(Quarantine);

pub struct Draft {
    pub commit: String,
    /// The changed files that it has as they were at the start, and the submodules.
    pub left_out: Vec<String>,
}

impl Drafts {
    /// `scratch` is a path for its working files.
    pub fn new(checkout: &Repository, scratch: &Path) -> Result<Self> {
        Quarantine::create(checkout, scratch).map(Self)
    }

    /// `None` if no command has run in it yet, or its work has been saved.
    pub fn of(&self, workspace: &Workspace, name: &str) -> Result<Option<Draft>> {
        let live = &workspace.work_tree;
        let Some(start) = live.start()? else {
            return Ok(None);
        };
        let (pristine, top) = (live.pristine()?, File::open(&live.tree).at(&live.tree)?);
        let mut rules = Rules {
            top: &top,
            copies: self.mirror(&format!("{name}-rules"))?,
            copied: BTreeSet::new(),
        };

        let mut skipped = BTreeSet::from_iter(
            start
                .submodule_paths()
                .into_iter()
                .chain(live.dependencies()),
        );
        let now = Listing::scan_some(&live.tree, ScanMode::Look, |level| {
            let new = Vec::from_iter(
                level
                    .iter()
                    .filter(|name| !pristine.is_directory(name) && !skipped.contains(*name))
                    .cloned(),
            );
            // This only saves time. If git fails here, it does for the files too.
            skipped.extend(rules.ignored(&new, true).into_iter().flatten());
            level.retain(|name| !skipped.contains(name));
        })?;
        let mut touched = now.changes_since(start.baseline.as_ref().unwrap_or(&pristine));
        touched.extend(start.dirty.iter().cloned());
        touched.retain(|name| {
            !is_git_dir(name) && !parents(name).any(|parent| skipped.contains(parent))
        });
        let (present, gone): (Vec<_>, Vec<_>) = touched
            .into_iter()
            .partition(|name| now.leaf(name).is_some());
        let new = Vec::from_iter(
            present
                .iter()
                .filter(|name| pristine.leaf(name).is_none() && !start.dirty.contains(*name))
                .cloned(),
        );
        let ignored = rules.ignored(&new, false)?;

        let (mirror, mut room, mut copied) = (self.mirror(name)?, ALL_BYTES, Vec::new());
        let mut left_out = Vec::from_iter(start.submodule_paths().iter().map(|name| shown(name)));
        for (name, stamp) in present
            .iter()
            .filter(|name| !ignored.contains(*name))
            .filter_map(|name| Some((name, now.leaf(name)?)))
        {
            let to = path_of(&mirror.tree, name);
            create_parent(&to)?;
            match copy(&top, name, stamp, &to, FILE_BYTES.min(room)) {
                Ok(Some(bytes)) => {
                    room -= bytes;
                    copied.push(name);
                }
                Ok(None) => {}
                Err(_) => left_out.push(shown(name)),
            }
        }
        let tree_git = mirror.tree_git("index")?;
        let git = || tree_git().offline().set("core.sparseCheckout", "false");
        git().words("read-tree").args([&start.base]).run()?;
        git()
            .words("update-index --force-remove -z --stdin")
            .items(&gone, 0)
            .run()?;
        git()
            .words("update-index --add --replace -z --stdin")
            .items(copied, 0)
            .run()?;
        let commit =
            self.0
                .repository
                .commit(&index::write_tree(git())?, &[&start.base], "Work so far")?;
        Ok(Some(Draft { commit, left_out }))
    }

    /// What merging `tip` would do.
    pub fn landing(self, branch: &str, tip: &str) -> Result<Landing> {
        Landing::within(self.0, branch, tip)
    }

    pub fn patch(&self, old: &str, new: &str) -> Result<Patch> {
        Patch::between(&self.0.repository, old, new)
    }

    fn mirror(&self, name: &str) -> Result<WorkTree> {
        let private = self.0.scratch(name);
        let tree = private.join("tree");
        fs::create_dir_all(&tree).at(&tree)?;
        Ok(WorkTree {
            repository: self.0.repository.clone(),
            tree,
            private,
        })
    }
}

/// The live tree's ignore files, copied as they are needed.
struct Rules<'a> {
    top: &'a File,
    copies: WorkTree,
    copied: BTreeSet<Name>,
}

impl Rules<'_> {
    fn ignored(&mut self, names: &[Name], are_directories: bool) -> Result<BTreeSet<Name>> {
        if names.is_empty() {
            return Ok(BTreeSet::new());
        }
        for name in names {
            for directory in [&b""[..]].into_iter().chain(parents(name)) {
                if self.copied.insert(directory.to_vec()) {
                    self.copy_rules(directory)?;
                }
            }
            if are_directories {
                // It fails for one that is called `.gitignore`.
                let _ = fs::create_dir_all(path_of(&self.copies.tree, name));
            }
        }
        Ok(
            Ignored::find(self.copies.tree_git("index")?().offline(), names.iter())?
                .into_keys()
                .collect(),
        )
    }

    fn copy_rules(&self, directory: &[u8]) -> Result<()> {
        // That has what ams itself put into the tree.
        let excluded = directory
            .is_empty()
            .then(|| PathBuf::from(".git/info/exclude"));
        let (own, mut text) = (Path::new(&os(directory)).join(".gitignore"), Vec::new());
        for name in excluded.iter().chain([&own]) {
            // Git too does without one that is missing, or no plain file.
            let _ = open(self.top, name, OFlags::NONBLOCK)
                .and_then(|file| file.take(RULES_BYTES).read_to_end(&mut text));
            text.push(b'\n');
        }
        let to = self.copies.tree.join(own);
        create_parent(&to)?;
        fs::write(&to, text).at(&to)
    }
}

fn open(top: &File, name: &Path, flags: OFlags) -> io::Result<File> {
    Ok(openat2(
        top,
        name,
        flags | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
    )?
    .into())
}

/// Returns how many bytes it took. `None` for what git does not store, such as a socket.
fn copy(top: &File, name: &[u8], stamp: &Stamp, to: &Path, most: u64) -> io::Result<Option<u64>> {
    let name = PathBuf::from(os(name));
    if stamp.kind().is_symlink() {
        let target = readlinkat(open(top, &name, OFlags::PATH | OFlags::NOFOLLOW)?, "", [])?;
        return symlink(os(target.as_bytes()), to).map(|()| Some(0));
    }
    if !stamp.kind().is_file() {
        return Ok(None);
    }
    let from = open(top, &name, OFlags::NONBLOCK)?;
    if stamp.size > most || !from.metadata()?.is_file() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut copy = File::create_new(to)?;
    copy.set_permissions(Permissions::from_mode(0o600 | stamp.mode & 0o100))?;
    io::copy(&mut from.take(most), &mut copy).map(Some)
}
