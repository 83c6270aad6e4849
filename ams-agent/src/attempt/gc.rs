//! `ams gc`: finishing what was interrupted, and clearing what is old. It leaves alone whatever is
//! running, belongs to another host, or is work that nobody has merged or discarded.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::finish::Ending;
use super::recover::{Archive, FORK, Past};
use crate::database::fork;
use crate::policy::Effective;
use crate::sandbox::scratch::{self, CACHES, LIVE};
use crate::store::manifest::{DOSSIERS, Dossier, orphans};
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Record, Status};
use crate::types::settings::Database;
use crate::util::fs::is_older;
use crate::workspace::{Pool, remove_tree};

#[derive(Serialize)]
pub struct Chore {
    pub attempt_id: Option<AttemptId>,
    pub action: String,
    /// Why it is not done.
    pub error: Option<String>,
}

struct Collector<'a> {
    archive: &'a Archive,
    /// How long evidence, caches and pooled workspaces are kept.
    age: Duration,
    dry_run: bool,
    chores: Vec<Chore>,
}

impl Archive {
    /// One chore that fails does not hold up the others.
    pub fn collect(&self, policy: &Effective, age: Duration, dry_run: bool) -> Result<Vec<Chore>> {
        let mut collector = Collector {
            archive: self,
            age,
            dry_run,
            chores: Vec::new(),
        };
        let marked = scratch::attempts_in(&self.state, LIVE);
        let open: BTreeSet<_> = orphans(&self.state, &self.ledger)?
            .into_iter()
            .chain(marked)
            .collect();
        for id in &open {
            let looked = collector.finish(id);
            collector.report(Some(id), "finish it", looked);
        }
        for id in scratch::attempts_in(&self.state, DOSSIERS) {
            let looked = collector.tend(&id);
            collector.report(Some(&id), "look at it", looked);
        }
        collector.clear_idle(policy);
        let databases = policy.database.iter().chain(&policy.other_databases);
        for database in databases.filter(|_| !dry_run) {
            let swept = collector.sweep(database);
            collector.report(None, "look for orphaned database forks", swept);
        }
        Ok(collector.chores)
    }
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

    fn finish(&mut self, id: &AttemptId) -> Result<()> {
        let Archive { state, ledger, .. } = self.archive;
        let Some(dossier) = Dossier::open(state, id)? else {
            // The supervisor died between writing the row and making anything.
            self.chore(Some(id), "record it as interrupted", || {
                let record = ledger.record(id)?;
                if !record.status.is_final() {
                    ledger.update(&Ending::bare(Status::Interrupted, None).applied_to(record))?;
                }
                Ok(remove_tree(&scratch::marker(state, id))?)
            });
            return Ok(());
        };
        if !dossier.try_lock()? {
            return Ok(());
        }
        let mut past = self.archive.past(id, dossier)?;
        // It may have ended by itself since it was listed.
        if !past.needs_finishing() {
            return Ok(());
        }
        if self.dry_run {
            self.list(
                Some(id),
                "end its processes, save its work and remove its workspace".into(),
                Ok(()),
            );
            return Ok(());
        }
        let mut finished = past.finish()?;
        finished.summary.truncate(1);
        for line in finished.summary.into_iter().chain(finished.warnings) {
            self.list(Some(id), line, Ok(()));
        }
        Ok(())
    }

    /// Removes a finished attempt's fork, and once it is old, all but its record.
    fn tend(&mut self, id: &AttemptId) -> Result<()> {
        let state = &self.archive.state;
        let Some(dossier) = Dossier::open(state, id)? else {
            return Ok(());
        };
        let is_old = is_older(&Dossier::path(state, id), self.age);
        let has_chores = is_old || holds_fork(&dossier)?;
        if !has_chores
            || (!self.dry_run && scratch::marker(state, id).exists())
            || !dossier.try_lock()?
        {
            return Ok(());
        }
        let mut past = self.archive.past(id, dossier)?;
        if self.dry_run && holds_fork(&past.dossier)? {
            self.list(
                Some(id),
                "remove its database fork, unless that is kept until a merge".into(),
                Ok(()),
            );
        } else if !self.dry_run
            && let Some(removed) = past.reclaim_fork()?
        {
            self.list(Some(id), format!("removed {removed}"), Ok(()));
        }
        if is_old
            && !past.needs_finishing()
            && !holds_fork(&past.dossier)?
            && !awaits_decision(&past)?
        {
            self.chore(Some(id), "remove its evidence", || clear(&past));
        }
        Ok(())
    }

    fn clear_idle(&mut self, policy: &Effective) {
        let state = &self.archive.state;
        let shared = policy
            .server
            .workspace_root
            .as_deref()
            .map(|root| Pool::new(state.root(), Some(root)));
        for pool in [Pool::new(state.root(), None)].into_iter().chain(shared) {
            for idle in pool.idle(self.age) {
                self.chore(None, "remove an idle workspace from the pool", || {
                    Ok(pool.evict(&idle)?)
                });
            }
        }
        // A running attempt may be using any of them.
        if !scratch::attempts_in(state, LIVE).is_empty() {
            return;
        }
        for cache in fs::read_dir(state.root().join(CACHES))
            .into_iter()
            .flatten()
            .flatten()
        {
            if is_older(&cache.path(), self.age) {
                self.chore(None, "remove an unused cache", || {
                    Ok(remove_tree(&cache.path())?)
                });
            }
        }
    }

    fn sweep(&mut self, database: &Database) -> Result<()> {
        let state = &self.archive.state;
        let wanted = |id: &AttemptId| {
            let held = |dossier: Dossier| Ok(dossier.is_locked()? || holds_fork(&dossier)?);
            // When in doubt, it stays.
            Dossier::open(state, id)
                .and_then(|found| found.map_or(Ok(false), held))
                .unwrap_or(true)
        };
        for removed in fork::sweep(database, state.root(), &wanted)? {
            self.list(None, format!("removed {removed}"), Ok(()));
        }
        Ok(())
    }
}

fn holds_fork(dossier: &Dossier) -> Result<bool> {
    Ok(dossier
        .read::<Value>(FORK)?
        .is_some_and(|note| fork::holds(&note)))
}

fn awaits_decision(past: &Past) -> Result<bool> {
    let saved = past.saved()?;
    // A merge takes only the branch, so other work waits for `ams discard`.
    let has_more = saved.set_aside || !saved.side_refs.is_empty();
    Ok(match past.record {
        Record {
            outcome: Some(Outcome::Discarded),
            ..
        } => false,
        Record {
            outcome: Some(Outcome::Merged),
            ..
        } => has_more,
        _ => saved.holds_work(),
    })
}

fn clear(past: &Past) -> Result<()> {
    let evidence = past.state.evidence(past.id());
    remove_tree(evidence.root())?;
    // The run's directory goes with its last attempt.
    let _ = evidence.root().parent().map(fs::remove_dir);
    Ok(remove_tree(&Dossier::path(past.state, past.id()))?)
}
