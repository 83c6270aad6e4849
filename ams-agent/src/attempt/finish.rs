//! The end of an attempt. Every step can be repeated, and recovery runs this same code.

use anyhow::{Context, Result};

use super::handle::Attempt;
use super::summary;
use crate::database::sqlite;
use crate::store::checkpoint::Checkpoint;
use crate::store::manifest::End;
use crate::types::record::{Record, Status};
use crate::util::failpoint;
use crate::workspace::{Saved, Workspace, WorkspaceError, remove_tree};

#[derive(Clone, Copy, Default)]
pub struct Finishing {
    pub cgroup_is_left: bool,
    /// Whether the files go on top of HEAD if the repository has lost the base.
    pub may_rebase: bool,
}

pub struct Finished {
    pub record: Record,
    /// What changed, what was refused and what to type next.
    pub summary: Vec<String>,
    /// To be said even under `--quiet`.
    pub warnings: Vec<String>,
    /// False if anything is left for `ams gc`.
    pub is_complete: bool,
}

impl Attempt {
    /// Saves the work, removes what was disposable and files the record. No process of the attempt
    /// may be left. `workspace` is an error if there is one but its repository cannot be opened.
    pub fn finish(
        &self,
        end: End,
        how: Finishing,
        workspace: Result<Option<&Workspace>>,
    ) -> Finished {
        let live = self.state.live_dir(&self.id);
        let (mut failures, mut warnings) = (Vec::new(), Vec::new());
        // First, or a SQLite fork would be saved as work, or cleared with the home.
        let workspace = sqlite::take_back(&self.fork_files())
            .context("its SQLite fork cannot be moved")
            .and(workspace);
        // On a full disk this may free the room that the rest needs, but a worktree may lie there.
        let may_hold_work = workspace
            .as_ref()
            .map_or(true, |own| own.is_some_and(Workspace::has_linked_worktrees));
        if !may_hold_work {
            failures.extend(self.clear_scratch(&mut warnings).err());
        }
        // Only a tidy ending is trusted to have left a tree that is worth reusing.
        let reuse = !how.cgroup_is_left && end.status != Status::Interrupted;
        // A failure is no reason not to save, and the next update writes this too.
        let _ = self.manifest.update(|manifest| manifest.end = Some(end));
        failpoint::reached("ending-noted");

        let saved = workspace.and_then(|workspace| {
            let Some(workspace) = workspace else {
                return Ok(self.manifest.read().saved.clone().unwrap_or_default());
            };
            let (saved, seen) = self.save(workspace, how.may_rebase)?;
            failures.extend(
                self.release(workspace, &saved, seen, reuse, &mut warnings)
                    .err(),
            );
            Ok(saved)
        });
        if saved.is_ok() && may_hold_work {
            failures.extend(self.clear_scratch(&mut warnings).err());
        }
        let noted = self.note(&saved, &mut warnings);
        failures.extend(noted.err());
        let record = self.record();
        let filed = self.file_record(&record, saved.as_ref().map_or(true, Saved::holds_work));
        failures.extend(
            filed
                .context("the record waits in the state directory for `ams gc`")
                .err(),
        );
        failpoint::reached("recorded");
        if saved.is_ok() && failures.is_empty() && !how.cgroup_is_left {
            failures.extend(remove_tree(&live).err().map(Into::into));
        }

        warnings.extend(failures.iter().map(|error| format!("{error:#}")));
        let had_copy = self.manifest.read().repository.is_some();
        let can_resume = self
            .manifest
            .read()
            .checkpoint
            .as_ref()
            .is_some_and(Checkpoint::can_resume);
        let saved = saved.ok();
        Finished {
            summary: summary::closing_lines(
                &record,
                saved.as_ref().filter(|_| had_copy),
                can_resume,
            ),
            is_complete: saved.is_some() && failures.is_empty(),
            record,
            warnings,
        }
    }

    /// Adds what must be said of the work to `warnings`, and keeps all of that in the manifest.
    fn note(&self, saved: &Result<Saved>, warnings: &mut Vec<String>) -> Result<()> {
        Ok(self.manifest.update(|manifest| {
            let hooks = manifest.hooks.as_ref().map(|hooks| hooks.changed());
            let mut said = Vec::from_iter(hooks.as_ref().and_then(summary::hook_warning));
            let was_unsaved = manifest.unsaved.take().is_some();
            match saved {
                Ok(saved) => {
                    said.extend(summary::other_work(saved, &self.state.evidence(&self.id)));
                    manifest.has_branch |= saved.commit.is_some();
                    if was_unsaved || !saved.notes.is_empty() {
                        manifest.notes.clone_from(&saved.notes);
                    }
                }
                Err(error) => {
                    let cause = error.downcast_ref().map_or("its manifest could not be written", WorkspaceError::public_cause);
                    manifest.unsaved = Some(format!("the work could not be saved: {cause}"));
                    said.push(format!(
                        "the work could not be saved, so it stays in {}; `ams gc` tries again: {error:#}",
                        manifest.slot(&self.state).display()
                    ));
                }
            }
            warnings.splice(..0, said);
            if was_unsaved || !warnings.is_empty() {
                manifest.warnings.clone_from(warnings);
            }
        })?)
    }

    /// Only an attempt that has something to lose pays for a sync.
    fn file_record(&self, record: &Record, has_work: bool) -> Result<()> {
        let ledger = self.ledger.lock();
        ledger.update(record)?;
        if has_work {
            ledger.sync()?;
        }
        Ok(())
    }
}
