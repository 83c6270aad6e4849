//! The directories of one sandbox.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use crate::enforcer::protocol::Token;
use crate::profiles::Cache;
use crate::store::layout::StateDir;
use crate::store::manifest::Scratch;
use crate::util::fs::create_private;
use crate::util::random::random_hex;
use crate::workspace::{At, Detour, Pool, Repository, Workspace, path_key, remove_tree};

/// The path of a unix socket has 107 bytes at most, and programs add some 55 to `TMPDIR`.
const TMP_BYTES: usize = 48;
const HOME: &str = "home";
/// In the scratch home: the main git directory, as an attempt in a linked worktree has it.
pub const OWN_COMMON_DIR: &str = ".ams/git/main";
const CACHE: &str = "cache";
const TMP_NAMES: [&str; 2] = ["tmp", "var-tmp"];

pub struct Dirs {
    /// Where commands start.
    pub cwd: PathBuf,
    /// Besides `home`, `tmp` and `cache`.
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub repository: Option<Repository>,
    /// `None` for an attempt that works in place.
    pub copy: Option<WorkspaceCopy>,
    pub home: PathBuf,
    /// `TMPDIR`, where the attempt has no /tmp of its own.
    pub tmp: PathBuf,
    /// /tmp and /var/tmp, in a view.
    pub scratch: [PathBuf; 2],
    pub cache: PathBuf,
    /// Keeps `ams gc` away from a cache that outlives the sandbox.
    cache_lock: Option<File>,
}

pub struct WorkspaceCopy {
    pub tree: PathBuf,
    pub detour: Detour,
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
pub fn remove_scratch(state: &StateDir, live: &Path, scratch: &Scratch) -> Result<()> {
    let trash = Pool::new(state.root(), None).trash;
    let own = [HOME, CACHE]
        .into_iter()
        .chain(TMP_NAMES)
        .map(|name| live.join(name));
    Ok(trash.put_all(&Vec::from_iter(own.chain([scratch.tmp.to_path_buf()])))?)
}

impl Dirs {
    /// With an empty home and an empty cache beneath `live`. Commands start in the home.
    pub fn create(live: &Path, scratch: &Scratch) -> Result<Self> {
        let dirs = Self::named(live, &scratch.tmp);
        create_private(&dirs.home).at(&dirs.home)?;
        Ok(dirs)
    }

    /// Makes nothing.
    pub fn named(live: &Path, tmp: &Path) -> Self {
        Self {
            cwd: live.join(HOME),
            writable: Vec::new(),
            readable: Vec::new(),
            repository: None,
            copy: None,
            home: live.join(HOME),
            tmp: tmp.to_owned(),
            scratch: TMP_NAMES.map(|name| live.join(name)),
            cache: live.join(CACHE),
            cache_lock: None,
        }
    }

    /// Makes the cache, and the directories for temporary files.
    pub(super) fn create_rest(&self, has_view: bool) -> Result<()> {
        create_private(&self.cache).at(&self.cache)?;
        DirBuilder::new()
            .mode(0o700)
            .create(&self.tmp)
            .at(&self.tmp)?;
        for path in self.scratch.iter().filter(|_| has_view) {
            let usual = || fs::set_permissions(path, Permissions::from_mode(0o1777));
            fs::create_dir(path).and_then(|()| usual()).at(path)?;
        }
        Ok(())
    }

    /// The place of one tool's cache. Of an exclusive one it takes the first that no other attempt
    /// has, and adds what keeps it to `locks`.
    pub(super) fn claim_cache(&self, cache: &Cache, locks: &mut Vec<File>) -> Result<PathBuf> {
        let mut name = cache.name.clone();
        for number in (1..).take_while(|_| cache.exclusive && self.cache_lock.is_some()) {
            let path = self.cache.with_file_name(format!("{name}.claim"));
            let lock = File::create(&path).at(&path)?;
            match lock.try_lock() {
                Err(fs::TryLockError::WouldBlock) => name = format!("{}-{number}", cache.name),
                taken => {
                    taken.at(&path)?;
                    locks.push(lock);
                    break;
                }
            }
        }
        // An earlier attempt may have put anything there.
        let path = self.cache.join(name);
        let fits = |found: fs::Metadata| {
            if cache.is_file {
                found.is_file()
            } else {
                found.is_dir()
            }
        };
        if path.symlink_metadata().is_ok_and(|found| !fits(found)) {
            remove_tree(&path)?;
        }
        match if cache.is_file {
            File::create_new(&path).map(drop)
        } else {
            fs::create_dir(&path)
        } {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
                Err(error).at(&path)?
            }
            _ => Ok(path),
        }
    }

    /// The top of the caller's checkout, or else the directory that commands start in.
    pub fn checkout(&self) -> &Path {
        self.repository.as_ref().map_or(&self.cwd, Repository::root)
    }

    /// The caller's checkout, when the attempt works on a copy.
    pub fn real_repository(&self) -> Option<&Path> {
        self.copy.as_ref().map(|copy| copy.detour.root.as_path())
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
        self.repository = Some(workspace.repository().clone());
        self.copy = Some(WorkspaceCopy {
            tree: tree.to_owned(),
            detour: workspace.detour(),
        });
    }

    pub fn work_in_place(&mut self, cwd: &Path, repository: Option<&Repository>) {
        self.cwd = cwd.to_owned();
        self.writable.push(cwd.to_owned());
        let Some(repository) = repository.filter(|repository| repository.owns_git_dir()) else {
            return;
        };
        self.repository = Some(repository.clone());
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
