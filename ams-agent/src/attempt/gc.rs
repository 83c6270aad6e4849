//! `ams gc`: finishing what was interrupted, and clearing what is old. It leaves alone whatever is
//! running, belongs to another host, or is work that nobody has merged or discarded.

use std::fs::{self, File};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::catalog::Catalog;
use super::handle::Attempt;
use crate::database::fork;
use crate::enforcer::client::Link;
use crate::policy::{Effective, unused_origins};
use crate::store::manifest::{End, Manifest};
use crate::store::{lock, manifest_file};
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Status};
use crate::types::settings::Database;
use crate::util::fs::{entries, if_present, is_older};
use crate::workspace::{Pool, Saved, remove_tree};

#[derive(Serialize)]
pub struct Chore {
    pub attempt_id: Option<AttemptId>,
    pub action: String,
    /// Why it is not done.
    pub error: Option<String>,
}

struct Collector<'a> {
    catalog: &'a Catalog,
    /// How long evidence, caches and pooled workspaces are kept.
    age: Duration,
    dry_run: bool,
    chores: Vec<Chore>,
}

/// One chore that fails does not hold up the others.
pub fn collect(
    catalog: &Catalog,
    policy: &Effective,
    age: Duration,
    dry_run: bool,
    link: &mut Link,
) -> Result<Vec<Chore>> {
    let (state, chores) = (&catalog.state, Vec::new());
    let mut collector = Collector {
        catalog,
        age,
        dry_run,
        chores,
    };
    let mut open = state.live_attempts()?;
    open.extend(lock::orphans(state, &catalog.ledger.lock())?);
    for id in &open {
        let looked = collector.recover(id, link);
        collector.report(Some(id), "finish it", looked);
    }
    for id in state.attempts()? {
        let looked = collector.tend(&id);
        collector.report(Some(&id), "look at it", looked);
    }
    let cleared = collector.clear_idle(policy);
    collector.report(None, "look for unused files", cleared);
    let databases = policy.database.iter().chain(&policy.other_databases);
    for database in databases.filter(|_| !dry_run) {
        let swept = collector.sweep(database);
        collector.report(None, "look for orphaned database forks", swept);
    }
    Ok(collector.chores)
}

impl Collector<'_> {
    fn report(&mut self, id: Option<&AttemptId>, action: &str, result: Result<()>) {
        if result.is_err() {
            self.list(id, action.to_owned(), result);
        }
    }

    fn list(&mut self, id: Option<&AttemptId>, action: String, result: Result<()>) {
        let error = result.err().map(|error| format!("{error:#}"));
        self.chores.push(Chore {
            attempt_id: id.cloned(),
            action,
            error,
        });
    }

    fn chore(&mut self, id: Option<&AttemptId>, action: &str, work: impl FnOnce() -> Result<()>) {
        let result = if self.dry_run { Ok(()) } else { work() };
        self.list(id, action.to_owned(), result);
    }

    fn recover(&mut self, id: &AttemptId, link: &mut Link) -> Result<()> {
        let Catalog { state, ledger, .. } = self.catalog;
        if !state.has(id) {
            // The supervisor died between writing the row and making anything.
            self.chore(Some(id), "record it as interrupted", || {
                let record = ledger.lock().record(id)?;
                if !record.status.is_final() {
                    let end = End::now(Status::Interrupted, None, Vec::new());
                    ledger.lock().update(&Manifest::unstarted(record, end))?;
                }
                remove_tree(&state.attempt_draft(id))?;
                Ok(remove_tree(&state.live_dir(id))?)
            });
            return Ok(());
        }
        let Some(attempt) = self.catalog.try_take(id)? else {
            return Ok(());
        };
        if self.dry_run {
            if attempt.needs_recovery()? {
                self.chore(
                    Some(id),
                    "end its processes, save its work and remove its workspace",
                    || Ok(()),
                );
            }
        } else if let Some(mut finished) = attempt.recover(link)? {
            finished.summary.truncate(1);
            for line in finished.summary.into_iter().chain(finished.warnings) {
                self.list(Some(id), line, Ok(()));
            }
        }
        Ok(())
    }

    /// Removes a finished attempt's fork, and once it is old, all but its record.
    fn tend(&mut self, id: &AttemptId) -> Result<()> {
        let state = &self.catalog.state;
        if !self.dry_run && state.live_dir(id).exists() {
            return Ok(());
        }
        let Some(manifest) = manifest_file::read(state, id)? else {
            return Ok(());
        };
        let is_old = is_older(&manifest_file::path(state, id), self.age);
        if !is_old && !manifest.holds_fork() {
            return Ok(());
        }
        let Some(attempt) = self.catalog.try_take(id)? else {
            return Ok(());
        };
        if self.dry_run && manifest.holds_fork() {
            self.chore(
                Some(id),
                "remove its database fork, unless that is kept until a merge",
                || Ok(()),
            );
        } else if !self.dry_run
            && let Some(removed) = attempt.reclaim_fork()?
        {
            self.list(Some(id), format!("removed {removed}"), Ok(()));
        }
        if is_old && !attempt.needs_recovery()? && !is_needed(&attempt.manifest.read()) {
            self.chore(Some(id), "remove its evidence", || clear(&attempt));
        }
        Ok(())
    }

    fn clear_idle(&mut self, policy: &Effective) -> Result<()> {
        let state = &self.catalog.state;
        let roots = [None]
            .into_iter()
            .chain(policy.server.workspace_root.as_deref().map(Some));
        for pool in roots.map(|root| Pool::new(state.root(), root)) {
            for idle in pool.idle(self.age) {
                self.chore(None, "remove an idle workspace from the pool", || {
                    Ok(pool.evict(&idle)?)
                });
            }
        }
        // An attempt of the first release does not lock its cache.
        let any_unlocked = state
            .live_attempts()?
            .iter()
            .any(|id| state.dossier(id).exists());
        for cache in entries(&state.caches())? {
            let lock = File::open(&cache)?;
            if !any_unlocked && lock.try_lock().is_ok() && is_older(&cache, self.age) {
                self.chore(None, "remove an unused cache", || Ok(remove_tree(&cache)?));
            }
        }
        let mut answers = entries(&state.registries())?;
        answers.retain(|answer| is_older(answer, self.age));
        for (action, files) in [
            ("forget old answers of registries", answers),
            (
                "forget the origins of directories that are gone",
                unused_origins(state, self.age)?,
            ),
        ] {
            if !files.is_empty() {
                self.chore(None, action, || {
                    Ok(files.iter().try_for_each(|file| remove_tree(file))?)
                });
            }
        }
        Ok(())
    }

    fn sweep(&mut self, database: &Database) -> Result<()> {
        let state = &self.catalog.state;
        let is_wanted = |id: &AttemptId| {
            anyhow::Ok(
                lock::is_live(state, id)?
                    || manifest_file::read(state, id)?.is_some_and(|m| m.holds_fork()),
            )
        };
        // When in doubt, it stays.
        for removed in fork::sweep(database, state.root(), &|id| is_wanted(id).unwrap_or(true))? {
            self.list(None, format!("removed {removed}"), Ok(()));
        }
        Ok(())
    }
}

fn is_needed(manifest: &Manifest) -> bool {
    let awaits_decision = |saved: &Saved| match manifest.outcome {
        Some(Outcome::Discarded) => false,
        // A merge takes only the branch, so other work waits for `ams discard`.
        Some(Outcome::Merged) => saved.set_aside || !saved.side_refs.is_empty(),
        _ => saved.holds_work(),
    };
    manifest.holds_fork() || manifest.saved.as_ref().is_some_and(awaits_decision)
}

fn clear(Attempt { id, state, .. }: &Attempt) -> Result<()> {
    let evidence = state.evidence(id);
    remove_tree(evidence.root())?;
    // The run's directory goes with its last attempt.
    let _ = evidence.root().parent().map(fs::remove_dir);
    remove_tree(&state.dossier(id))?;
    // Half removed under its own name, it would read as damaged.
    if_present(fs::rename(state.attempt_dir(id), state.attempt_draft(id)))?;
    Ok(remove_tree(&state.attempt_draft(id))?)
}
