//! What a policy needs to know of a repository. All of it is untrusted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use git2::{ObjectType, TreeWalkMode, TreeWalkResult};

use crate::ledger::Asker;
use crate::policy::Remote;
use crate::workspace::Repository;

/// A work tree, a bare repository, or a plain directory.
pub struct Checkout {
    root: PathBuf,
    /// The main work tree, if `root` is a linked one.
    main: Option<PathBuf>,
    origin: Option<Remote>,
}

impl Checkout {
    /// The repository around `directory`, else that directory itself.
    pub fn around(directory: &Path) -> anyhow::Result<Self> {
        match Repository::discover(directory)? {
            Some(repository) => Ok(Self::of(&repository)),
            None => Self::plain(directory),
        }
    }

    pub fn of(repository: &Repository) -> Self {
        Self {
            root: repository.root().to_owned(),
            main: main_of(repository),
            origin: repository.origin_url().and_then(Remote::parse),
        }
    }

    /// A directory that is known to lie in no repository.
    pub fn plain(directory: &Path) -> anyhow::Result<Self> {
        let root = directory
            .canonicalize()
            .with_context(|| format!("the directory {} cannot be used", directory.display()))?;
        Ok(Self {
            root,
            main: None,
            origin: None,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The directory that all the repository's work trees have in common.
    pub fn place(&self) -> &Path {
        self.main.as_ref().unwrap_or(&self.root)
    }

    pub fn asker(&self) -> Asker {
        Asker {
            repo: Some(self.place().display().to_string()),
            ..Asker::default()
        }
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        [self.root.clone()]
            .into_iter()
            .chain(self.main.clone())
            .collect()
    }

    /// Whether the repository could have put something at `path`.
    pub(super) fn controls(&self, path: &Path) -> bool {
        // A directory that holds the caller's home is never made writable, and holds the caller's own files.
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let own = |root: &PathBuf| !home.as_ref().is_some_and(|home| home.starts_with(root));
        let resolved = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let holds = |root: PathBuf| path.starts_with(&root) || resolved.starts_with(&root);
        !path.is_absolute() || self.paths().into_iter().filter(own).any(holds)
    }

    pub(super) fn origin(&self) -> Option<Remote> {
        self.origin.clone()
    }

    /// The names, without their directories, of the files in `revision`.
    pub fn file_names(&self, revision: Option<&str>) -> Option<BTreeSet<String>> {
        let repository = git2::Repository::open(&self.root).ok()?;
        let object = repository
            .revparse_single(revision.unwrap_or("HEAD"))
            .ok()?;
        let (mut names, mut walked) = (BTreeSet::new(), BTreeSet::new());
        let walk = object
            .peel_to_tree()
            .ok()?
            .walk(TreeWalkMode::PreOrder, |_, entry| {
                if entry.kind() != Some(ObjectType::Tree) {
                    names.insert(String::from_utf8_lossy(entry.name_bytes()).into_owned());
                } else if !walked.insert(entry.id()) {
                    // A few trees that hold each other many times would take for ever.
                    return TreeWalkResult::Skip;
                }
                TreeWalkResult::Ok
            });
        walk.ok().map(|()| names)
    }
}

/// Believed only if the main repository points back, since `root/.git` can claim any repository.
fn main_of(repository: &Repository) -> Option<PathBuf> {
    let (own, common) = (repository.git_dir(), repository.common_dir());
    if own.parent()? != common.join("worktrees") {
        return None;
    }
    let back = own.join(fs::read_to_string(own.join("gitdir")).ok()?.trim_end());
    if back.parent()?.canonicalize().ok()? != repository.root() {
        return None;
    }
    Some(if common.ends_with(".git") {
        common.parent()?.to_owned()
    } else {
        common.to_owned()
    })
}
