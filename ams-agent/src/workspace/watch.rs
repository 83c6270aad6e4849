//! Whether an attempt that works in place changed what git will later run outside.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Repository;
use super::git::os;
use super::listing::{Name, Stamp};
use super::stores::SHARED;
use crate::util::fs::entries;

/// The files of a git directory that name commands, or that point to another directory.
const OBEYED: [&str; 5] = [
    "config",
    "config.worktree",
    "commondir",
    "info/attributes",
    "objects/info/alternates",
];
/// With `SHARED`, what a later attempt is given, and so must not become a link.
const GIVEN: [&str; 6] = [
    "lfs/objects",
    "objects/info",
    "info",
    "info/exclude",
    "info/sparse-checkout",
    "shallow",
];

#[derive(Default, Deserialize, Serialize)]
pub struct HookWatch {
    git_dirs: BTreeSet<Name>,
    /// Where `core.hooksPath` points.
    hooks: Option<Name>,
    /// Where `include.path` points.
    includes: Vec<Name>,
    before: Vec<(Name, Stamp)>,
    /// The main git directory, for an attempt in a linked worktree.
    #[serde(default)]
    main: Option<Name>,
}

impl HookWatch {
    pub fn start(directory: &Path, repository: Option<&Repository>) -> Self {
        let mut watch = Self::default();
        watch.git_dirs.insert(name_of(&directory.join(".git")));
        if let Some(repository) = repository {
            let (own, common) = (repository.git_dir(), repository.common_dir());
            watch.git_dirs.extend([own, common].map(name_of));
            watch.main = repository.is_linked().then(|| name_of(common));
            let hooks = repository.setting("core.hookspath");
            watch.hooks = hooks.map(|path| name_of(&repository.root().join(path)));
            let includes = repository
                .config
                .iter()
                .filter(|setting| setting.is_include());
            watch.includes = includes
                .map(|setting| name_of(&common.join(&setting.value)))
                .collect();
        }
        watch.before = watch.look();
        watch
    }

    /// The files that are new or changed.
    pub fn changed(&self) -> BTreeSet<PathBuf> {
        let before: HashSet<_> = self.before.iter().collect();
        let mut now = self.look();
        now.retain(|entry| !before.contains(entry));
        now.iter().map(|(name, _)| os(name).into()).collect()
    }

    pub fn main_git_dir(&self) -> Option<PathBuf> {
        self.main.as_ref().map(|main| os(main).into())
    }

    fn look(&self) -> Vec<(Name, Stamp)> {
        let path = |name: &Name| PathBuf::from(os(name));
        let mut files: Vec<_> = self.includes.iter().map(path).collect();
        let mut unlisted = Vec::new();
        let mut entries = |directory: &Path| {
            let mut paths = entries(directory).unwrap_or_else(|_| {
                unlisted.push(directory.to_owned());
                Vec::new()
            });
            paths.retain(|path| path.extension().is_none_or(|end| end != "sample"));
            paths
        };
        files.extend(self.hooks.iter().flat_map(|hooks| entries(&path(hooks))));
        let mut pending: Vec<_> = self.git_dirs.iter().map(path).collect();
        let mut given = Vec::new();
        while let Some(git_dir) = pending.pop() {
            files.extend(OBEYED.map(|name| git_dir.join(name)));
            given.extend(GIVEN.iter().chain(&SHARED).map(|name| git_dir.join(name)));
            files.extend(entries(&git_dir.join("hooks")));
            // A submodule's name may have slashes, so a directory without HEAD is only on the way.
            let inner = match git_dir.join("HEAD").exists() {
                true => vec![git_dir.join("modules"), git_dir.join("worktrees")],
                false => vec![git_dir.clone()],
            };
            // A link could lead round in a circle or over the whole disk, so it stands for its target.
            let (links, inner): (Vec<_>, Vec<_>) =
                inner.into_iter().partition(|path| path.is_symlink());
            given.extend(links);
            for entry in inner.iter().flat_map(|directory| entries(directory)) {
                match entry.is_symlink() {
                    true => given.push(entry),
                    false => pending.push(entry),
                }
            }
            files.push(git_dir);
        }
        // A hook is often a link to a script in the work tree: the target is what runs.
        // What cannot be looked at cannot be run either.
        let stamped = files.iter().filter_map(|file| {
            let metadata = fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
            Some((name_of(file), Stamp::of(&metadata)))
        });
        let odd = given.iter().filter_map(|path| {
            let found = path.symlink_metadata().ok()?;
            (!found.is_file() && !found.is_dir()).then(|| (name_of(path), Stamp::of(&found)))
        });
        // Git runs a hook from a directory that cannot be listed, so that stands for its files.
        let closed = unlisted
            .iter()
            .filter_map(|path| Some((name_of(path), Stamp::of(&path.metadata().ok()?))));
        stamped.chain(odd).chain(closed).collect()
    }
}

fn name_of(path: &Path) -> Name {
    path.as_os_str().as_encoded_bytes().to_vec()
}
