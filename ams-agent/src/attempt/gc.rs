//! `ams gc`: finishing what was interrupted, and clearing what is old. It leaves alone whatever is
//! running, belongs to another host, or is work that nobody has merged or discarded.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::Result;

use super::catalog::Catalog;
use super::chores::{Chore, Chores};
use super::finish::Finishing;
use super::handle::Attempt;
use super::space;
use crate::database::fork;
use crate::enforcer::client::Link;
use crate::policy::Effective;
use crate::store::layout::StateDir;
use crate::store::ledger::LedgerError;
use crate::store::manifest::{End, Manifest};
use crate::store::{lock, manifest_file};
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Status};
use crate::types::settings::Database;
use crate::util::fs::{if_present, is_older};
use crate::workspace::{Pool, Workspace, remove_tree};

const POWER_CUT: &str = "a power cut took its manifest, so its workspace is set aside";

pub(super) struct Collector<'a> {
    pub catalog: &'a Catalog,
    pub policy: &'a Effective,
    /// How long evidence, caches and pooled workspaces are kept.
    pub age: Duration,
    pub chores: Chores,
}

pub fn collect(
    catalog: &Catalog,
    policy: &Effective,
    age: Duration,
    dry_run: bool,
    link: &mut Link,
) -> Result<Vec<Chore>> {
    let chores = Chores {
        dry_run,
        ..Chores::default()
    };
    let mut collector = Collector {
        catalog,
        policy,
        age,
        chores,
    };
    let how = Finishing {
        may_rebase: true,
        ..Finishing::default()
    };
    // First, since a save may need the room.
    collector.empty_trash();
    for id in &collector.open_attempts()? {
        collector.recover(id, how, link);
    }
    for id in catalog.state.attempts()? {
        let looked = collector.tend(&id);
        collector.chores.report(Some(&id), "look at it", looked);
    }
    collector.reclaim_space();
    if !dry_run {
        collector.empty_trash();
    }
    let databases = policy.database.iter().chain(&policy.other_databases);
    for database in databases.filter(|_| !dry_run) {
        let swept = collector.sweep(database);
        collector
            .chores
            .report(None, "look for orphaned database forks", swept);
    }
    Ok(collector.chores.listed)
}

impl Collector<'_> {
    /// Those that run, and those that have left something undone.
    pub fn open_attempts(&self) -> Result<BTreeSet<AttemptId>> {
        let Catalog { state, ledger, .. } = self.catalog;
        let mut open = state.live_attempts()?;
        open.extend(lock::orphans(state, &ledger.lock())?);
        Ok(open)
    }

    pub fn recover(&mut self, id: &AttemptId, how: Finishing, link: &mut Link) {
        let looked = self.try_recover(id, how, link);
        self.chores.report(Some(id), "finish it", looked);
    }

    pub fn empty_trash(&mut self) {
        let root = self.policy.server.workspace_root.as_deref();
        space::empty_trash(&self.catalog.state, root, &mut self.chores);
    }

    pub fn reclaim_space(&mut self) {
        let root = self.policy.server.workspace_root.as_deref();
        let reclaimed = space::reclaim(&self.catalog.state, root, self.age, &mut self.chores);
        self.chores.report(None, "look for unused files", reclaimed);
    }

    fn try_recover(&mut self, id: &AttemptId, how: Finishing, link: &mut Link) -> Result<()> {
        if lock::is_live(&self.catalog.state, id)? || self.close_without_manifest(id) {
            return Ok(());
        }
        let Some(attempt) = self.catalog.try_take(id)? else {
            return Ok(());
        };
        if self.chores.dry_run {
            if attempt.needs_recovery()? {
                let action = "end its processes, save its work and remove its workspace";
                self.chores.run(Some(id), action, || Ok(()));
            }
        } else if let Some(mut finished) = attempt.recover_as(how, link)? {
            finished.summary.truncate(1);
            for line in finished.summary.into_iter().chain(finished.warnings) {
                self.chores.list(Some(id), line, Ok(()));
            }
            self.reclaim_fork(&attempt)?;
        }
        Ok(())
    }

    /// Closes an attempt whose supervisor died before it made anything, or whose manifest a power
    /// cut took. False for any other.
    fn close_without_manifest(&mut self, id: &AttemptId) -> bool {
        let Catalog { state, ledger, .. } = self.catalog;
        if state.has(id) && !manifest_file::was_never_written(state, id) {
            return false;
        }
        let roots = [None, self.policy.server.workspace_root.as_deref()];
        let slots = roots.map(|root| Pool::new(state.root(), root).slot(&id.workspace_id()));
        let slots = if state.has(id) { &slots[..] } else { &[] };
        let used = slots.iter().find(|slot| Workspace::was_ready(slot));
        let aside = state.evidence(id).aside();
        let mut action = "record it as interrupted".to_owned();
        if used.is_some() {
            action += &format!(": {POWER_CUT} in {}", aside.display());
        }
        self.chores.run(Some(id), &action, || {
            let filed = ledger.lock().record(id);
            match filed {
                Ok(record) if !record.status.is_final() => {
                    let mut end = End::now(Status::Interrupted, None, Vec::new());
                    end.failure = used.map(|_| format!("{POWER_CUT} with its evidence"));
                    ledger.lock().update(&Manifest::unstarted(record, end))?;
                }
                Ok(_) | Err(LedgerError::NoSuchAttempt(_)) => {}
                Err(error) => return Err(error.into()),
            }
            used.map_or(Ok(()), |slot| Workspace::set_aside(slot, &aside))?;
            slots.iter().try_for_each(|slot| remove_tree(slot))?;
            remove_manifest(state, id)?;
            Ok(remove_tree(&state.live_dir(id))?)
        });
        true
    }

    /// Removes a finished attempt's fork, and once it is old, all but its record.
    fn tend(&mut self, id: &AttemptId) -> Result<()> {
        let state = &self.catalog.state;
        if !self.chores.dry_run && state.live_dir(id).exists()
            || lock::is_live(state, id)?
            || self.close_without_manifest(id)
        {
            return Ok(());
        }
        let Some(manifest) = manifest_file::read(state, id)? else {
            return Ok(());
        };
        let is_old = is_older(&manifest_file::path(state, id), self.age);
        let filed = self.catalog.ledger.lock().record(id);
        let is_lost =
            matches!(filed, Err(LedgerError::NoSuchAttempt(_))) && self.catalog.keeps(&manifest);
        if is_lost {
            self.chores
                .run(Some(id), "give it its row in the ledger again", || {
                    self.catalog.try_take(id).map(drop)
                });
        }
        if !is_old && !manifest.holds_fork() {
            return Ok(());
        }
        let Some(attempt) = self.catalog.try_take(id)? else {
            return Ok(());
        };
        if self.chores.dry_run && manifest.holds_fork() {
            self.chores.run(
                Some(id),
                "remove its database fork, unless that is kept until a merge",
                || Ok(()),
            );
        } else if !self.chores.dry_run {
            self.reclaim_fork(&attempt)?;
        }
        if is_old && !attempt.needs_recovery()? && !is_needed(state, &attempt.manifest.read()) {
            self.chores
                .run(Some(id), "remove its evidence", || clear(&attempt));
        }
        Ok(())
    }

    fn reclaim_fork(&mut self, attempt: &Attempt) -> Result<()> {
        if let Some(removed) = attempt.reclaim_fork()? {
            self.chores
                .list(Some(&attempt.id), format!("removed {removed}"), Ok(()));
        }
        Ok(())
    }

    fn sweep(&mut self, database: &Database) -> Result<()> {
        let state = &self.catalog.state;
        let is_wanted = |maker: &AttemptId| {
            // A later attempt of the run may have taken it over.
            for id in state.attempts()?.iter().filter(|id| id.run == maker.run) {
                let is_running = lock::is_live(state, id)?;
                let lease = manifest_file::read(state, id)?.and_then(|manifest| manifest.fork);
                if is_running && id == maker
                    || lease.is_some_and(|lease| lease.holds() && lease.label.attempt == *maker)
                {
                    return anyhow::Ok(true);
                }
            }
            Ok(false)
        };
        // When in doubt, it stays. One look can miss a fork that is just being handed over.
        let stays = |id: &AttemptId| (0..2).any(|_| is_wanted(id).unwrap_or(true));
        for removed in fork::sweep(database, state.root(), &stays)? {
            self.chores.list(None, format!("removed {removed}"), Ok(()));
        }
        Ok(())
    }
}

fn is_needed(state: &StateDir, manifest: &Manifest) -> bool {
    let saved = manifest.saved.clone().unwrap_or_default();
    let has_strays = state.evidence(manifest.id()).beside().exists();
    let awaits_decision = match manifest.outcome {
        Some(Outcome::Discarded) => false,
        // A merge takes only the branch, so other work waits for `ams discard`.
        Some(Outcome::Merged) => has_strays || saved.set_aside || !saved.side_refs.is_empty(),
        _ => has_strays || saved.holds_work(),
    };
    awaits_decision || manifest.holds_fork() || manifest.unsaved.is_some()
}

fn clear(Attempt { id, state, .. }: &Attempt) -> Result<()> {
    let evidence = state.evidence(id);
    remove_tree(evidence.root())?;
    // The run's directory goes with its last attempt.
    let _ = evidence.root().parent().map(fs::remove_dir);
    remove_tree(&state.dossier(id))?;
    remove_manifest(state, id)
}

fn remove_manifest(state: &StateDir, id: &AttemptId) -> Result<()> {
    remove_tree(&state.attempt_draft(id))?;
    // Half removed under its own name, it would read as damaged.
    if_present(fs::rename(state.attempt_dir(id), state.attempt_draft(id)))?;
    Ok(remove_tree(&state.attempt_draft(id))?)
}
