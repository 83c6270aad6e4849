//! Where workspaces live: in use, or cleaned and waiting in the pool.
//!
//! One moves between the two by a rename, so no lock is needed to claim it.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind::{CrossesDevices, InvalidData};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{copy_tree, create_parent, remove_tree};
use super::kept::Kept;
use super::listing::path_of;
use super::look::Seen;
use super::parked::Parked;
use super::saved::Place;
use super::work_tree::{Start, WorkTree};
use super::{At, Detour, Extras, Repository, Result, SaveTo, Saved, Trash, WorkspaceError};
use super::{aside, git_dir, path_key};
use crate::types::id::AttemptId;
use crate::util::failpoint;
use crate::util::fs::{create_private, entries, if_present, is_older};
use crate::util::random::random_hex;

/// The most idle workspaces of one repository.
const POOL_SIZE: usize = 4;
/// Of so many attempts without work the ignored files are kept: nobody merges or discards those.
const KEPT_WITHOUT_WORK: usize = 16;
/// The version of the private files is in this name.
const PRIVATE: &str = ".ams-1";
/// A private link to the worktree that it is a copy of, so that a dangling one marks a useless copy.
const OWNER: &str = "owner";
const DETOUR: &str = ".ams-checkout";
const PARKED: &str = ".ams-dependencies";

pub struct Pool {
    active: PathBuf,
    idle: PathBuf,
    kept: PathBuf,
    pub trash: Trash,
}

impl Pool {
    /// In `root` if there is one, else in the state directory.
    pub fn new(state: &Path, root: Option<&Path>) -> Self {
        let [idle, kept, trash] = ["pool", "ignored", "trash"].map(|name| match root {
            Some(root) => root.join(format!(".{name}")),
            None => state.join(name),
        });
        Self {
            active: root.map_or_else(|| state.join("workspaces"), Path::to_owned),
            idle,
            kept,
            trash: Trash(trash),
        }
    }

    pub fn slot(&self, name: &str) -> PathBuf {
        self.active.join(name)
    }

    /// The place for an ended attempt's ignored files.
    pub fn kept(&self, id: &AttemptId, has_work: bool) -> PathBuf {
        self.kept_area(has_work).join(id.to_string())
    }

    fn kept_area(&self, has_work: bool) -> PathBuf {
        self.kept.join(if has_work { "work" } else { "no-work" })
    }

    /// The ignored files that have been kept for `age`, or that are too many.
    pub fn old_kept(&self, age: Duration) -> std::io::Result<Vec<PathBuf>> {
        let (mut old, mut spare) = (
            entries(&self.kept_area(true))?,
            entries(&self.kept_area(false))?,
        );
        spare.sort_by_cached_key(|path| path.metadata().and_then(|found| found.modified()).ok());
        let newest = spare.split_off(spare.len().saturating_sub(KEPT_WITHOUT_WORK));
        old.extend(newest);
        old.retain(|path| is_older(path, age));
        Ok([old, spare].concat())
    }

    /// Names a workspace, which may or may not exist.
    pub fn workspace(&self, name: &str, repository: Repository, tenant: Option<&str>) -> Workspace {
        let root = repository.root().to_owned();
        self.workspace_of(&root, name, repository, tenant)
    }

    /// One that was made from the worktree at `root`, for which `repository` may stand in.
    pub fn workspace_of(
        &self,
        root: &Path,
        name: &str,
        repository: Repository,
        tenant: Option<&str>,
    ) -> Workspace {
        let slot = self.slot(name);
        // Some tools name things after the directory.
        let tree = root.file_name().filter(|name| {
            [PRIVATE, DETOUR, PARKED, ".git"]
                .iter()
                .all(|own| name != own)
        });
        Workspace {
            pool: self.idle.clone(),
            trash: self.trash.clone(),
            reusable: root == repository.root(),
            kind: path_key(&repository.git_dir, tenant),
            work_tree: WorkTree {
                tree: slot.join(tree.unwrap_or(OsStr::new("tree"))),
                private: slot.join(PRIVATE),
                repository,
            },
            slot,
        }
    }

    /// The pooled workspaces that nobody has used for `age`, whose worktree is gone, or that were
    /// left half removed.
    pub fn idle(&self, age: Duration) -> Vec<PathBuf> {
        let is_idle = |path: &PathBuf| {
            let (private, is_doomed) = (path.join(PRIVATE), path.extension().is_some());
            let owner = private.join(OWNER);
            is_doomed || is_older(&private, age) || owner.is_symlink() && !owner.exists()
        };
        // There may be no pool yet. Whatever is missed holds no work, and only takes up space.
        let entries = fs::read_dir(&self.idle).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(is_idle).collect()
    }

    /// Takes it out of the pool first, so that nobody claims it half removed.
    pub fn evict(&self, idle: &Path) -> Result<()> {
        let doomed = self.idle.join(random_hex::<8>().at(idle)? + ".doomed");
        // An attempt may have claimed it meanwhile.
        if_present(fs::rename(idle, &doomed)).at(idle)?;
        remove_tree(&doomed)
    }
}

pub struct Workspace {
    slot: PathBuf,
    pool: PathBuf,
    trash: Trash,
    /// Pooled workspaces serve only the same worktree of the same tenant.
    kind: String,
    reusable: bool,
    pub(super) work_tree: WorkTree,
}

impl Workspace {
    pub fn tree(&self) -> &Path {
        &self.work_tree.tree
    }

    pub fn repository(&self) -> &Repository {
        &self.work_tree.repository
    }

    fn pool_places(&self) -> impl Iterator<Item = PathBuf> {
        (0..POOL_SIZE).map(|number| self.pool.join(format!("{}-{number}", self.kind)))
    }

    /// Checks out `base`, with HEAD on `branch`.
    pub fn prepare(&self, base: &str, branch: &str, extras: &Extras) -> Result<()> {
        if extras.dirty && self.repository().head()?.is_some_and(|head| head != base) {
            return Err(WorkspaceError::DirtyElsewhere);
        }
        if let Some(active) = self.slot.parent() {
            create_private(active).at(active)?;
        }
        let kept = extras.ignored.as_deref().and_then(Kept::claim);
        if extras.ignored.is_some() && kept.is_none() {
            log::warn!(
                "the earlier attempt's ignored files have gone on to a later one, or were cleared, so this one starts with your checkout's dependencies"
            );
        }
        let mut places = Vec::from_iter(self.pool_places());
        places.sort_by_cached_key(|place| Parked(place.join(PARKED)).rank_for(kept.as_ref()));
        // The pool only saves time: without it, the workspace is made anew.
        let claim = |place| fs::rename(place, &self.slot).is_ok();
        if !places.into_iter().any(claim) {
            let made = fs::DirBuilder::new().mode(0o700).create(&self.slot);
            made.at(&self.slot)?;
        }
        failpoint::reached("workspace-claimed");
        let detour = self.detour();
        remove_tree(&detour.link)?;
        symlink(&detour.root, &detour.link).at(&detour.link)?;
        let mut start = self.work_tree.prepare(base, branch, &detour)?;
        self.work_tree.bring(extras, &mut start)?;
        if extras.dependencies
            && !self.repository().is_bare()
            && (self.work_tree).bring_dependencies(
                &start,
                &self.parked(),
                kept.as_ref(),
                &self.trash,
            )?
        {
            self.work_tree.set_baseline(&mut start)?;
        }
        if let Some(kept) = kept {
            self.work_tree.take_over(kept, &self.trash)?;
        }
        self.work_tree.make_directory(&extras.directory)?;
        failpoint::reached("workspace-filled");
        self.work_tree.store_start(&start)
    }

    fn parked(&self) -> Parked {
        Parked(self.slot.join(PARKED))
    }

    pub fn detour(&self) -> Detour {
        Detour {
            root: self.repository().root().to_owned(),
            link: self.slot.join(DETOUR),
        }
    }

    /// Keeps what a view has mounted in the tree out of the attempt's work.
    pub fn leave_out(&self, mounted: &[PathBuf]) -> Result<()> {
        if mounted.is_empty() {
            return Ok(());
        }
        git_dir::exclude(&self.tree().join(".git"), mounted)?;
        self.set_baseline()
    }

    /// The real repositories' objects, which git in this workspace borrows. It may be asked before
    /// `prepare`, so it covers every submodule that the caller has checked out.
    pub fn borrowed(&self) -> Vec<PathBuf> {
        let mut stores = Vec::new();
        let mut pending = vec![self.repository().clone()];
        while let Some(repository) = pending.pop() {
            stores.extend(repository.object_stores());
            pending.extend(repository.submodules());
        }
        stores
    }

    /// Leaves what is in the tree now, such as what set-up made, out of the attempt's work.
    pub fn set_baseline(&self) -> Result<()> {
        let Some(mut start) = self.work_tree.start()? else {
            return Ok(());
        };
        self.work_tree.set_baseline(&mut start)?;
        self.work_tree.store_start(&start)
    }

    /// Whether a command may have run in it.
    pub fn was_ready(slot: &Path) -> bool {
        slot.join(PRIVATE).join("start").exists()
    }

    /// Keeps all of one whose repository is not known.
    pub fn set_aside(slot: &Path, aside: &Path) -> Result<()> {
        let to = aside.join("workspace");
        remove_tree(&to)?;
        create_parent(&to)?;
        match fs::rename(slot, &to) {
            Err(error) if error.kind() == CrossesDevices => copy_tree(slot, &to)?,
            moved => moved.at(slot)?,
        }
        aside::sync(aside)
    }

    /// Whether the attempt added worktrees, which may lie in its scratch directories.
    pub fn has_linked_worktrees(&self) -> bool {
        self.tree()
            .join(".git/worktrees")
            .symlink_metadata()
            .is_ok()
    }

    /// No process of the attempt may be left. Nothing is seen of a workspace that was never ready.
    pub fn save(&self, to: SaveTo) -> Result<(Saved, Option<Seen>)> {
        let look = || {
            let start = self.work_tree.start()?;
            let seen =
                |start: Start| Ok((self.work_tree.look(true, start.submodule_paths())?, start));
            start.map(seen).transpose()
        };
        match (look(), to.base) {
            (Err(WorkspaceError::Io { error, .. }), Some(base)) if error.kind() == InvalidData => {
                Ok((self.work_tree.save_unlisted(base, to)?, None))
            }
            (found, _) => match found? {
                Some((seen, start)) => Ok((
                    self.work_tree.save(&start, &seen, Place::Top, to)?,
                    Some(seen),
                )),
                None => Ok((Saved::default(), None)),
            },
        }
    }

    /// For a workspace whose contents nobody wants. No process may be left in it.
    pub fn look(&self) -> Result<Seen> {
        let start = self.work_tree.start()?;
        let submodules = start.map_or(Vec::new(), |start| start.submodule_paths());
        self.work_tree.look(true, submodules)
    }

    /// Moves the ignored files `to` a place of their own. False if there are none. The dependencies
    /// go with them, unless the workspace is to be pooled.
    pub fn keep(&self, saved: &Saved, reuse: bool, to: &Path) -> Result<bool> {
        let (mut ignored, mut dependencies) =
            (saved.ignored_names.clone(), self.work_tree.dependencies());
        if !reuse || !self.has_room() {
            ignored.append(&mut dependencies);
        }
        if ignored.is_empty() && dependencies.is_empty() {
            return Ok(false);
        }
        if !dependencies.is_empty() {
            self.parked().hold_for(to)?;
        }
        self.work_tree
            .keep(ignored, dependencies, to)
            .map(|()| true)
    }

    fn has_room(&self) -> bool {
        self.reusable && self.pool_places().any(|place| !place.exists())
    }

    /// Puts it in the pool if it was `seen` and there is room, and else removes it.
    pub fn release(&self, seen: Option<Seen>) -> Result<()> {
        // From here on, a half-cleaned tree cannot be taken for the attempt's work.
        remove_tree(&self.work_tree.private.join("start"))?;
        failpoint::reached("workspace-disowned");
        let is_clean = seen.is_some_and(|seen| self.has_room() && self.clean(&seen).is_ok());
        let put_back = |place| fs::rename(&self.slot, place).is_ok();
        // If it cannot be cleaned or moved, it is removed.
        match is_clean && self.pool_places().any(put_back) {
            true => Ok(()),
            false => self.trash.put(&self.slot),
        }
    }

    fn clean(&self, seen: &Seen) -> Result<()> {
        self.work_tree.park_dependencies(&self.parked())?;
        self.work_tree.forget_carried()?;
        let whole = seen.submodules.iter().chain(seen.pruned.keys());
        let whole = whole.filter(|name| seen.now.is_directory(name));
        self.trash.put_all(&Vec::from_iter(
            whole.map(|name| path_of(self.tree(), name)),
        ))?;
        for name in ["submodules", "quarantine", "published"] {
            remove_tree(&self.work_tree.private.join(name))?;
        }
        self.work_tree.clean(&seen.now, &seen.pristine)?;
        let owner = self.work_tree.private.join(OWNER);
        if !owner.is_symlink() {
            symlink(self.repository().root(), &owner).at(&owner)?;
        }
        create_private(&self.pool).at(&self.pool)
    }
}
