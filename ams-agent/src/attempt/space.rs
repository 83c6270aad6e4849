//! Removing what only takes up space: idle workspaces, old checkpoints, unused caches and snapshots, and old answers.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::chores::Chores;
use crate::database::snapshots_in;
use crate::policy::unused_origins;
use crate::store::layout::StateDir;
use crate::util::fs::{entries, if_present, is_older};
use crate::workspace::{Pool, remove_tree};

/// No command that makes a scratch directory runs for so long.
const SCRATCH_LIFE: Duration = Duration::from_secs(24 * 3600);

fn pools(state: &StateDir, workspace_root: Option<&Path>) -> impl Iterator<Item = Pool> {
    let roots = [None].into_iter().chain(workspace_root.map(Some));
    roots.map(|root| Pool::new(state.root(), root))
}

pub fn empty_trash(state: &StateDir, workspace_root: Option<&Path>, chores: &mut Chores) {
    for Pool { trash, .. } in pools(state, workspace_root).filter(|pool| !pool.trash.is_empty()) {
        chores.run(
            None,
            "remove the ignored and temporary files that attempts left",
            || Ok(trash.empty()?),
        );
    }
}

/// Removes what nobody has used for `age`. It may be cut off at any point.
pub fn reclaim(
    state: &StateDir,
    workspace_root: Option<&Path>,
    age: Duration,
    chores: &mut Chores,
) -> Result<()> {
    for pool in pools(state, workspace_root) {
        for idle in pool.idle(age) {
            chores.run(None, "remove an idle workspace from the pool", || {
                Ok(pool.evict(&idle)?)
            });
        }
    }
    let mut checkpoints = [entries(&state.sessions())?, entries(&state.forks())?].concat();
    checkpoints.retain(|session| is_older(session, age));
    if !checkpoints.is_empty() {
        let running = Vec::from_iter(state.live_attempts()?.iter().map(ToString::to_string));
        checkpoints.retain(|session| !running.iter().any(|id| session.ends_with(id)));
    }
    for pool in pools(state, workspace_root) {
        checkpoints.extend(pool.old_kept(age)?);
    }
    if !checkpoints.is_empty() {
        chores.run(
            None,
            "remove the conversations, forks and ignored files of old checkpoints",
            || {
                // Half of one must not pass for the whole.
                let trash = |path: &PathBuf| {
                    pools(state, workspace_root).any(|pool| pool.trash.take(path).is_ok())
                };
                Ok(checkpoints
                    .iter()
                    .filter(|path| !trash(path))
                    .try_for_each(|path| remove_tree(path))?)
            },
        );
    }
    // An attempt of the first release does not lock its cache.
    let any_unlocked = state
        .live_attempts()?
        .iter()
        .any(|id| state.dossier(id).exists());
    let mut snapshots = entries(&snapshots_in(state.root()))?;
    snapshots.retain(|path| path.is_dir());
    for cache in entries(&state.caches())?.into_iter().chain(snapshots) {
        let doomed = cache.with_extension("doomed");
        let is_unused = || cache == doomed || is_older(&cache, age);
        if !any_unlocked
            && is_unused()
            && let Some(lock) = if_present(File::open(&cache))?
            && lock.try_lock().is_ok()
            && is_unused()
        {
            // An attempt must neither wait for the removal, nor find half a cache.
            chores.run(
                None,
                if cache.starts_with(state.caches()) {
                    "remove an unused cache"
                } else {
                    "remove an unused snapshot of a database"
                },
                || {
                    if cache != doomed {
                        remove_tree(&doomed)?;
                        fs::rename(&cache, &doomed)?;
                    }
                    drop(lock);
                    Ok(remove_tree(&doomed)?)
                },
            );
        }
    }
    let (mut answers, mut scratches) = (entries(&state.registries())?, state.scratches()?);
    answers.retain(|answer| is_older(answer, age));
    scratches.retain(|scratch| is_older(scratch, SCRATCH_LIFE));
    for (action, files) in [
        ("forget old answers of registries", answers),
        (
            "remove the working files of interrupted commands",
            scratches,
        ),
        (
            "forget the origins of directories that are gone",
            unused_origins(state, age)?,
        ),
    ] {
        if !files.is_empty() {
            chores.run(None, action, || {
                Ok(files.iter().try_for_each(|file| remove_tree(file))?)
            });
        }
    }
    Ok(())
}
