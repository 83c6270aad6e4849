//! The directories of one sandbox.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use crate::enforcer::protocol::Token;
use crate::store::layout::StateDir;
use crate::store::manifest::Scratch;
use crate::util::fs::create_private;
use crate::util::random::random_hex;
use crate::workspace::{At, Repository, Workspace, path_key, remove_tree};

/// The path of a unix socket has 107 bytes at most, and programs add some 55 to `TMPDIR`.
const TMP_BYTES: usize = 48;
const HOME: &str = "home";
const CACHE: &str = "cache";

pub struct Dirs {
    /// Where commands start.
    pub cwd: PathBuf,
    /// Besides `home`, `tmp` and `cache`.
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// The caller's checkout, when the attempt works on a copy.
    pub real_repository: Option<PathBuf>,
    pub home: PathBuf,
    pub tmp: PathBuf,
    pub cache: PathBuf,
    /// Keeps `ams gc` away from a cache that outlives the sandbox.
    cache_lock: Option<File>,
}

/// Names a cgroup and a `TMPDIR`. Store them before either is made, so that recovery finds them.
pub fn name_scratch(state: &StateDir) -> Result<Scratch> {
    let name = random_hex::<5>()?;
    let tmp = match state.root().join("tmp").join(&name) {
        near if near.as_os_str().len() <= TMP_BYTES => state.area("tmp").map(|_| near)?,
        _ => Path::new("/tmp").join(format!("ams-{name}")),
    };
    Ok(Scratch {
        cgroup: Token::random()?,
        tmp: tmp.as_path().into(),
    })
}

/// Empties `live`, which stays as the sign that something else may be left to do.
pub fn remove_scratch(live: &Path, scratch: &Scratch) -> Result<()> {
    let all = [scratch.tmp.to_path_buf(), live.join(HOME), live.join(CACHE)];
    Ok(all.iter().try_for_each(|path| remove_tree(path))?)
}

impl Dirs {
    /// An empty home and an empty cache beneath `live`, and `TMPDIR`. Commands start in the home.
    pub fn create(live: &Path, scratch: &Scratch) -> Result<Self> {
        let (home, tmp) = (live.join(HOME), scratch.tmp.to_path_buf());
        create_private(&home).at(&home)?;
        DirBuilder::new().mode(0o700).create(&tmp).at(&tmp)?;
        Ok(Self {
            cwd: home.clone(),
            writable: Vec::new(),
            readable: Vec::new(),
            real_repository: None,
            home,
            tmp,
            cache: live.join(CACHE),
            cache_lock: None,
        })
    }

    /// Takes the cache that the attempts on the repository or directory at `place` share.
    pub fn share_cache(
        &mut self,
        state: &StateDir,
        place: &Path,
        tenant: Option<&str>,
    ) -> Result<()> {
        // The attempt gets only an inner directory, so the outer one's time and lock are ours.
        let outer = state.caches().join(path_key(place, tenant));
        let claim = || {
            create_private(&outer)?;
            let lock = File::open(&outer)?;
            lock.lock_shared()?;
            lock.set_modified(SystemTime::now()).map(|()| lock)
        };
        (self.cache_lock, self.cache) = (Some(claim().at(&outer)?), outer.join(CACHE));
        Ok(())
    }

    /// `directory` is relative to the workspace's top.
    pub fn work_in(&mut self, workspace: &Workspace, directory: &Path) {
        let tree = workspace.tree();
        self.cwd = tree.components().chain(directory.components()).collect();
        self.writable.push(tree.to_owned());
        self.readable = workspace.borrowed();
        self.real_repository = Some(workspace.repository().root().to_owned());
    }

    pub fn work_in_place(&mut self, cwd: &Path, repository: Option<&Repository>) {
        self.cwd = cwd.to_owned();
        self.writable.push(cwd.to_owned());
        let Some(repository) = repository.filter(|repository| repository.owns_git_dir()) else {
            return;
        };
        let (root, own) = (repository.root(), repository.git_dir());
        // A repository of dotfiles has the whole home for its work tree.
        if std::env::home_dir().is_some_and(|home| home.starts_with(root)) {
            return;
        }
        self.readable = [root, repository.common_dir()].map(Path::to_owned).into();
        self.readable.extend(repository.object_stores());
        // A linked worktree's commits go to the main repository, whose hooks and config stay shut.
        if cwd == root && !own.starts_with(root) {
            self.writable.extend(repository.shared_directories());
            self.writable.push(own.to_owned());
        }
    }
}
