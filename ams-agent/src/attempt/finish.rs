//! The end of an attempt. Every step can be repeated, and `ams gc` runs this same code.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::summary;
use crate::sandbox::scratch::{self, Scratch};
use crate::store::layout::StateDir;
use crate::store::ledger::Ledger;
use crate::store::manifest::{Dossier, Origin};
use crate::types::record::{Denied, Record, SchemaChange, Status};
use crate::util::failpoint;
use crate::util::progress::with_progress;
use crate::workspace::{HookWatch, SaveTo, Saved, Workspace, remove_tree};

pub struct Ending {
    pub status: Status,
    pub exit_code: Option<i32>,
    pub denied: Vec<Denied>,
    pub schema_changes: Vec<SchemaChange>,
    /// If not, `ams gc` still has the cgroup to reclaim.
    pub cgroup_removed: bool,
}

impl Ending {
    pub fn bare(status: Status, exit_code: Option<i32>) -> Self {
        Self {
            status,
            exit_code,
            denied: Vec::new(),
            schema_changes: Vec::new(),
            cgroup_removed: true,
        }
    }

    pub(super) fn applied_to(self, record: Record) -> Record {
        Record {
            status: self.status,
            exit_code: self.exit_code,
            denied: self.denied,
            schema_changes: self.schema_changes,
            finished_at: record.finished_at.or(Some(Timestamp::now())),
            ..record
        }
    }
}

pub struct Finished {
    pub record: Record,
    /// What changed, what was refused and what to type next.
    pub summary: Vec<String>,
    /// To be said even under `--quiet`.
    pub warnings: Vec<String>,
    /// False if the work is not on its branch, which is a failure of ams itself.
    pub saved: bool,
    /// False if anything is left for `ams gc`.
    pub complete: bool,
}

pub struct Closing<'a> {
    pub state: &'a StateDir,
    pub ledger: &'a Ledger,
    pub dossier: &'a Dossier,
    pub quiet: bool,
}

impl Closing<'_> {
    /// `workspace` is an error if there is one but its repository cannot be opened.
    pub fn close(
        &self,
        record: Record,
        ending: Ending,
        workspace: Result<Option<&Workspace>>,
    ) -> Finished {
        let id = record.attempt_id.clone();
        let mut troubles = Vec::new();
        // This goes first: on a full disk, it may free the room that the rest needs.
        let scratch = Scratch::noted(self.dossier)
            .and_then(|scratch| scratch.map_or(Ok(()), |scratch| scratch.remove(self.state, &id)));
        troubles.extend(scratch.context("the scratch directories stay").err());
        let cgroup_removed = ending.cgroup_removed;
        // Only a tidy ending is trusted to have left a tree that is worth reusing.
        let reuse = cgroup_removed && ending.status != Status::Interrupted;
        let mut record = ending.applied_to(record);
        // Only `ams gc` reads this, so a failure is no reason not to save.
        let _ = self.dossier.note("ended", &record);
        failpoint::reached("ending-noted");

        let saved =
            workspace.and_then(|workspace| self.save(&mut record, workspace, reuse, &mut troubles));
        let saved = saved.with_context(|| self.where_the_work_is(&record));
        let saved = saved.map_err(|error| troubles.push(error)).ok();
        let filed = self.ledger.update(&record);
        troubles.extend(
            filed
                .context("the record waits in the state directory for `ams gc`")
                .err(),
        );
        failpoint::reached("recorded");
        if troubles.is_empty() && cgroup_removed {
            troubles.extend(
                remove_tree(&scratch::marker(self.state, &id))
                    .err()
                    .map(Into::into),
            );
        }

        let mut warnings = Vec::new();
        if let Ok(Some(watch)) = self.dossier.read::<HookWatch>("hooks") {
            warnings.extend(summary::hook_warning(&watch.changed()));
        }
        if let Some(saved) = &saved {
            warnings.extend(summary::other_work(saved, &self.state.evidence(&id)));
        }
        if !warnings.is_empty() {
            // They are said now in any case; the note is for `ams show`.
            let _ = self.dossier.note("warnings", &warnings);
        }
        warnings.extend(troubles.iter().map(|error| format!("{error:#}")));
        Finished {
            summary: summary::closing_lines(
                &record,
                saved.as_ref().is_some_and(|s| !s.holds_work()) && self.had_copy(),
            ),
            saved: saved.is_some(),
            complete: troubles.is_empty(),
            record,
            warnings,
        }
    }

    fn origin(&self) -> Option<Origin> {
        self.dossier.read("origin").ok().flatten()
    }

    fn had_copy(&self) -> bool {
        self.origin()
            .is_some_and(|origin| origin.repository.is_some())
    }

    fn where_the_work_is(&self, record: &Record) -> String {
        let slot = self
            .origin()
            .map(|origin| origin.pool(self.state).slot(&record.workspace_id));
        let place = slot.unwrap_or_else(|| self.state.root().to_owned());
        format!(
            "the work could not be saved, so it stays in {}; `ams gc` tries again",
            place.display()
        )
    }

    fn save(
        &self,
        record: &mut Record,
        workspace: Option<&Workspace>,
        reuse: bool,
        troubles: &mut Vec<anyhow::Error>,
    ) -> Result<Saved> {
        let id = &record.attempt_id;
        let evidence = self.state.evidence(id);
        let (saved, seen) = match (self.dossier.read("saved")?, workspace) {
            (Some(saved), _) => (saved, None),
            (None, None) => (Saved::default(), None),
            (None, Some(workspace)) => {
                let save = || {
                    workspace.save(SaveTo {
                        id,
                        aside: &evidence.aside(),
                    })
                };
                let (saved, seen) = with_progress("saving the work", self.quiet, save)?;
                // Without this note, the work must be found in the workspace again.
                if saved.holds_work() {
                    self.dossier.note("saved", &saved)?;
                }
                (saved, seen)
            }
        };
        failpoint::reached("saved");
        record.branch = saved.commit.as_ref().map(|_| id.branch());
        let Some(workspace) = workspace else {
            return Ok(saved);
        };
        let seen = seen.filter(|_| reuse);
        let released = with_progress("clearing the workspace", self.quiet, || {
            workspace.release(seen)
        });
        troubles.extend(
            released
                .context("the work is saved, but its workspace stays")
                .err(),
        );
        failpoint::reached("workspace-released");
        if let (Some(base), Some(commit)) = (&record.base_commit, &saved.commit) {
            // The branch is the work; these only describe it.
            let repository = workspace.repository();
            record.changes = with_progress("writing the patch", self.quiet, || {
                let _ = repository.write_patch(base, commit, &evidence.patch());
                repository.changes(base, commit).ok()
            });
        }
        Ok(saved)
    }
}
