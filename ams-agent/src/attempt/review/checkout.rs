//! What a policy needs to know of a repository. All of it is untrusted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use git2::{ObjectType, Repository, TreeWalkMode, TreeWalkResult};

use crate::ledger::Asker;
use crate::policy::Remote;
use crate::workspace;

/// A work tree, a bare repository, or a plain directory.
pub struct Checkout {
    root: PathBuf,
    /// The main work tree, if `root` is a linked one.
    main: Option<PathBuf>,
    repository: Option<Repository>,
}

impl Checkout {
    /// `None` stands for the current directory, outside any repository.
    pub fn open(root: Option<&Path>) -> anyhow::Result<Self> {
        let repository = root.and_then(|root| Repository::open(root).ok());
        let root = root.unwrap_or(Path::new("."));
        let root = root
            .canonicalize()
            .with_context(|| format!("the directory {} cannot be used", root.display()))?;
        let main = repository
            .as_ref()
            .and_then(|repository| main_of(repository, &root));
        Ok(Self {
            root,
            main,
            repository,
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
        let Some(repository) = &self.repository else {
            // libgit2 cannot open every format, and then git itself is asked.
            let exists = self.root.join(".git").exists();
            let repository = exists.then(|| workspace::Repository::open(&self.root).ok())??;
            return Remote::parse(repository.origin_url()?);
        };
        // This applies `insteadOf`, so a short form means the host that it stands for.
        let origin = repository.find_remote("origin").ok()?;
        Remote::parse(str::from_utf8(origin.url_bytes()).ok()?)
    }

    /// The names, without their directories, of the files in `revision`.
    pub fn file_names(&self, revision: Option<&str>) -> Option<BTreeSet<String>> {
        let object = self
            .repository
            .as_ref()?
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
fn main_of(repository: &Repository, root: &Path) -> Option<PathBuf> {
    if !repository.is_worktree() {
        return None;
    }
    let own = repository.path().canonicalize().ok()?;
    let common = repository.commondir().canonicalize().ok()?;
    let back = own.join(fs::read_to_string(own.join("gitdir")).ok()?.trim_end());
    if own.parent()? != common.join("worktrees") || back.parent()?.canonicalize().ok()? != root {
        return None;
    }
    Some(if common.ends_with(".git") {
        common.parent()?.to_owned()
    } else {
        common
    })
}
