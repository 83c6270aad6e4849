//! What a policy needs to know of a repository. All of it is untrusted.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use git2::{ObjectType, TreeWalkMode, TreeWalkResult};

use super::options::Context;
use super::remote::Remote;
use crate::store::ledger::Asker;
use crate::util::outside::Outside;
use crate::util::small_files;
use crate::workspace::{PushSettings, Repository};

/// A work tree, a bare repository, or a plain directory.
pub struct Checkout {
    root: PathBuf,
    /// The main work tree, if `root` is a linked one.
    main: Option<PathBuf>,
    /// Where the search for the repository began.
    start: PathBuf,
    /// The directory that holds the `.git` found. `core.worktree` can move `root` away from it.
    holder: PathBuf,
    origin: Option<Remote>,
    push_url: Option<String>,
    pub(super) push_settings: PushSettings,
}

impl Checkout {
    /// The repository around `directory`, else that directory itself.
    pub fn around(directory: &Path) -> anyhow::Result<Self> {
        match Repository::discover(directory)? {
            Some(repository) => Ok(Self::of(&repository).found_from(directory)),
            None => Self::plain(directory),
        }
    }

    pub fn of(repository: &Repository) -> Self {
        Self {
            root: repository.root().to_owned(),
            main: main_of(repository),
            start: repository.root().to_owned(),
            holder: repository.root().to_owned(),
            origin: repository.origin_url().and_then(Remote::parse),
            push_url: repository.push_url().map(str::to_owned),
            push_settings: repository.push_settings(),
        }
    }

    /// Tells it from which directory the repository was discovered.
    pub fn found_from(mut self, directory: &Path) -> Self {
        if let Ok(start) = directory.canonicalize() {
            // The second is a bare repository.
            let holds = |place: &&Path| {
                place.join(".git").exists()
                    || place.join("HEAD").is_file() && place.join("objects").is_dir()
            };
            let holder = start.ancestors().find(holds).unwrap_or(&self.root);
            self.holder = holder.to_owned();
            self.start = start;
        }
        self
    }

    /// A directory that is known to lie in no repository.
    pub fn plain(directory: &Path) -> anyhow::Result<Self> {
        let root = directory
            .canonicalize()
            .with_context(|| format!("the directory {} cannot be used", directory.display()))?;
        Ok(Self {
            start: root.clone(),
            holder: root.clone(),
            root,
            main: None,
            origin: None,
            push_url: None,
            push_settings: Vec::new(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The directory that all the repository's work trees have in common.
    pub fn place(&self) -> &Path {
        self.main.as_ref().unwrap_or(&self.root)
    }

    /// With the origin that it names now, accepted or not.
    pub fn context(&self) -> Context {
        Context {
            paths: self.paths(),
            remote: self.origin(),
            start: self.start.clone(),
        }
    }

    pub fn asker(&self) -> Asker {
        Asker {
            repo: Some(self.place().display().to_string()),
            ..Asker::default()
        }
    }

    pub(super) fn start(&self) -> &Path {
        &self.start
    }

    /// The directories that stand for it, from the one that its files have least say in to `place`.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.holder.clone(), self.root.clone()];
        paths.extend(self.main.clone());
        paths.dedup();
        paths
    }

    /// Whether this is the repository around `directory`.
    pub(super) fn is_around(&self, directory: &Path) -> bool {
        directory.canonicalize().is_ok_and(|directory| {
            let same = || Self::around(&directory).is_ok_and(|other| other.root == self.root);
            directory == self.place() || directory.starts_with(&self.root) && same()
        })
    }

    /// Whether the repository could have put something at `path`.
    pub(super) fn controls(&self, path: &Path) -> bool {
        self.context().controls(path)
    }

    /// For running a program that is surely not this repository's.
    pub(super) fn outside(&self) -> Outside {
        Outside::of_caller().without(|directory| self.controls(directory))
    }

    pub(super) fn origin(&self) -> Option<Remote> {
        self.origin.clone()
    }

    pub(super) fn push_url(&self) -> Option<&str> {
        self.push_url.as_deref()
    }

    /// The names, without their directories, of the files in `revision`.
    pub fn file_names(&self, revision: Option<&str>) -> Option<BTreeSet<String>> {
        let repository = git2::Repository::open(&self.root).ok()?;
        let object = repository.revparse_single(revision.unwrap_or("HEAD"));
        let tree = object.ok()?.peel_to_tree().ok()?;
        let (mut names, mut walked) = (BTreeSet::new(), BTreeSet::new());
        let walk = tree.walk(TreeWalkMode::PreOrder, |_, entry| {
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
    let back = small_files::read(&own.join("gitdir")).ok()??;
    let back = own.join(OsStr::from_bytes(back.trim_ascii_end()));
    if back.parent()?.canonicalize().ok()? != repository.root() {
        return None;
    }
    Some(if common.ends_with(".git") {
        common.parent()?.to_owned()
    } else {
        common.to_owned()
    })
}
