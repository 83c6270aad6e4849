//! `ams discard`: deleting an attempt's work and fork, even if the work could never be saved.

use anyhow::{Context, Result};

use super::catalog::Catalog;
use super::handle::Attempt;
use crate::enforcer::client::Link;
use crate::store::manifest_file;
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Record};
use crate::util::progress::with_progress;
use crate::workspace::{Discarded, Saved, Workspace, WorkspaceError, remove_tree};

/// `None` if it is refused, since the workspace has the only copy of the work and `force` is not given.
pub fn discard(
    catalog: &Catalog,
    id: &AttemptId,
    force: bool,
    link: &mut Link,
) -> Result<(Record, Option<Discarded>)> {
    let attempt = catalog.take(id)?;
    // Nobody can have reviewed such work, even if it could be saved by now.
    if attempt.record().unsaved && !force {
        return Ok((attempt.record(), None));
    }
    if attempt.recover(link).is_err() {
        attempt.end_processes(link)?;
        let slot = attempt.manifest.read().slot(&attempt.state);
        if !force && attempt.manifest.read().saved.is_none() && Workspace::was_ready(&slot) {
            return Ok((attempt.record(), None));
        }
        with_progress("removing the workspace", || remove_tree(&slot))?;
        attempt
            .manifest
            .update(|manifest| _ = manifest.saved.get_or_insert_default())?;
        attempt.recover(link)?;
    }
    let deleted = with_progress("deleting the work", || delete_work(&attempt));
    let discarded = deleted
        .with_context(|| format!("{id} is not discarded, since its branch cannot be deleted"))?;
    attempt
        .manifest
        .update(|manifest| manifest.saved = Some(Saved::default()))?;
    // Once merged, only the leftovers are discarded.
    let merged = attempt
        .record()
        .outcome
        .filter(|outcome| *outcome == Outcome::Merged);
    attempt.conclude(merged.unwrap_or(Outcome::Discarded))?;
    Ok((attempt.record(), Some(discarded)))
}

fn delete_work(attempt: &Attempt) -> Result<Discarded> {
    let manifest = attempt.manifest.read();
    let saved = manifest.saved.clone().unwrap_or_default();
    let mut discarded = Discarded::default();
    match manifest.repository.as_ref().map(|paths| paths.open()) {
        Some(Ok(repository)) => {
            discarded = repository.delete_work(&attempt.id, &saved, &bases_in_use(attempt)?)?
        }
        Some(Err(_)) if !saved.holds_work() => {}
        Some(Err(WorkspaceError::Gone(root))) if !root.exists() => discarded.kept.push(format!(
            "{} is gone; if it was moved, `git branch -D {}` there deletes the work",
            root.display(),
            attempt.id.branch()
        )),
        Some(Err(error)) => return Err(error.into()),
        None => {}
    }
    remove_tree(&attempt.state.evidence(&attempt.id).aside())?;
    Ok(discarded)
}

/// The commits that attempts started from whose work is not saved yet.
fn bases_in_use(Attempt { id, state, .. }: &Attempt) -> Result<Vec<String>> {
    let others = state
        .live_attempts()?
        .into_iter()
        .filter(|other| other != id);
    // One whose manifest is damaged must not keep every other from being discarded.
    let manifests = others.filter_map(|other| manifest_file::read(state, &other).ok()?);
    Ok(manifests
        .filter_map(|manifest| manifest.start_commit().map(str::to_owned))
        .collect())
}
