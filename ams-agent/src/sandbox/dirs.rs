//! The places that an attempt may use.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::environment::Places;
use super::scratch::{self, Scratch};
use crate::store::layout::StateDir;
use crate::types::id::AttemptId;
use crate::util::fs::create_private;
use crate::workspace::{At, Repository, Workspace};

/// All exist once the workspace is prepared.
#[derive(Clone, Debug)]
pub struct Paths {
    pub cwd: PathBuf,
    /// The disposable tree; `None` for an attempt that works in place.
    pub workspace: Option<PathBuf>,
    /// The root of the real repository.
    pub repository: Option<PathBuf>,
    /// Besides `home`, `tmp`, `cache` and `artifacts`.
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub home: PathBuf,
    pub tmp: PathBuf,
    pub cache: PathBuf,
    pub artifacts: PathBuf,
    /// Not made here.
    pub events: PathBuf,
}

impl Paths {
    pub fn in_place(
        state: &StateDir,
        id: &AttemptId,
        scratch: &Scratch,
        cwd: &Path,
        repository: Option<&Repository>,
        tenant: Option<&str>,
    ) -> Result<Self> {
        let evidence = state.evidence(id);
        create_private(&evidence.files()).at(evidence.root())?;
        Ok(Self {
            cwd: cwd.to_owned(),
            workspace: None,
            repository: repository.map(|repository| repository.root().to_owned()),
            writable: vec![cwd.to_owned()],
            readable: Vec::new(),
            home: scratch::home(state, id),
            tmp: scratch.tmp(),
            cache: scratch::cache(
                state,
                repository.map_or(cwd, Repository::common_dir),
                tenant,
            )?,
            artifacts: evidence.files(),
            events: evidence.events(),
        })
    }

    /// What the confinement needs to know. `artifacts` is not among the writable places.
    pub fn places(&self) -> Places {
        Places {
            directory: self.cwd.clone(),
            writable: self.writable.clone(),
            readable: self.readable.clone(),
            real_repository: self.workspace.as_ref().and(self.repository.clone()),
            home: self.home.clone(),
            tmp: self.tmp.clone(),
            cache: self.cache.clone(),
        }
    }

    pub fn move_to(&mut self, workspace: &Workspace, directory: &Path) {
        let tree = workspace.tree();
        self.cwd = tree.components().chain(directory.components()).collect();
        self.workspace = Some(tree.to_owned());
        self.writable = vec![tree.to_owned()];
        self.readable = workspace.borrowed();
    }

    pub fn open_git_in_place(&mut self, repository: Option<&Repository>) {
        let Some(repository) = repository.filter(|repository| repository.owns_git_dir()) else {
            return;
        };
        let (root, own, common) = (
            repository.root(),
            repository.git_dir(),
            repository.common_dir(),
        );
        // A repository of dotfiles has the whole home for its work tree.
        if std::env::home_dir().is_some_and(|home| home.starts_with(root)) {
            return;
        }
        self.readable = [root, common].map(Path::to_owned).into();
        self.readable.extend(repository.object_stores());
        // A linked worktree's commits go to the main repository, whose hooks and config stay shut.
        if self.cwd == root && !own.starts_with(root) {
            self.writable.extend(repository.shared_directories());
            self.writable.push(own.to_owned());
        }
    }
}
