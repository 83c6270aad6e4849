//! The end of an attempt. Every step can be repeated, and recovery runs this same code.

use anyhow::{Context, Result};

use super::handle::Attempt;
use super::summary;
use crate::sandbox::dirs::remove_scratch;
use crate::store::manifest::End;
use crate::types::record::{Changes, Record, Status};
use crate::util::failpoint;
use crate::util::progress::with_progress;
use crate::workspace::{SaveTo, Saved, Workspace, remove_tree};

pub struct Finished {
    pub record: Record,
    /// What changed, what was refused and what to type next.
    pub summary: Vec<String>,
    /// To be said even under `--quiet`.
    pub warnings: Vec<String>,
    /// False if the work is not on its branch, which is a failure of ams itself.
    pub is_saved: bool,
    /// False if anything is left for `ams gc`.
    pub is_complete: bool,
}

impl Attempt {
    /// Saves the work, removes what was disposable and files the record. No process of the attempt
    /// may be left. `workspace` is an error if there is one but its repository cannot be opened.
    pub fn finish(
        &self,
        end: End,
        cgroup_is_left: bool,
        workspace: Result<Option<&Workspace>>,
    ) -> Finished {
        let (live, evidence) = (self.state.live_dir(&self.id), self.state.evidence(&self.id));
        let (mut failures, mut warnings) = (Vec::new(), Vec::new());
        // This goes first: on a full disk, it may free the room that the rest needs.
        let scratch = self.manifest.read().scratch.clone();
        let removed = scratch.map_or(Ok(()), |scratch| remove_scratch(&live, &scratch));
        failures.extend(removed.context("the scratch directories stay").err());
        // Only a tidy ending is trusted to have left a tree that is worth reusing.
        let reuse = !cgroup_is_left && end.status != Status::Interrupted;
        // A failure is no reason not to save, and the next update writes this too.
        let _ = self.manifest.update(|manifest| manifest.end = Some(end));
        failpoint::reached("ending-noted");

        let (mut saved, mut changes) = (None, None);
        match workspace
            .and_then(|workspace| Ok((self.save(workspace, reuse, &mut failures)?, workspace)))
        {
            Ok((work, workspace)) => {
                warnings = summary::other_work(&work, &evidence);
                changes =
                    workspace.and_then(|workspace| self.describe(workspace, &work, &mut warnings));
                saved = Some(work);
            }
            Err(error) => failures.push(error.context(format!(
                "the work could not be saved, so it stays in {}; `ams gc` tries again",
                self.manifest.read().slot(&self.state).display()
            ))),
        }
        let hooks = self
            .manifest
            .read()
            .hooks
            .as_ref()
            .map(|hooks| hooks.changed());
        warnings.splice(..0, hooks.as_ref().and_then(summary::hook_warning));
        let noted = self.manifest.update(|manifest| {
            manifest.has_branch |= saved.as_ref().is_some_and(|saved| saved.commit.is_some());
            manifest.changes = changes.or(manifest.changes);
            if !warnings.is_empty() {
                manifest.warnings.clone_from(&warnings);
            }
        });
        failures.extend(noted.err().map(Into::into));
        let record = self.record();
        let filed = self.ledger.lock().update(&record);
        failures.extend(
            filed
                .context("the record waits in the state directory for `ams gc`")
                .err(),
        );
        failpoint::reached("recorded");
        if failures.is_empty() && !cgroup_is_left {
            failures.extend(remove_tree(&live).err().map(Into::into));
        }

        warnings.extend(failures.iter().map(|error| format!("{error:#}")));
        let had_copy = self.manifest.read().repository.is_some();
        let is_unchanged = had_copy && saved.as_ref().is_some_and(|saved| !saved.holds_work());
        Finished {
            summary: summary::closing_lines(&record, is_unchanged),
            is_saved: saved.is_some(),
            is_complete: failures.is_empty(),
            record,
            warnings,
        }
    }

    fn save(
        &self,
        workspace: Option<&Workspace>,
        reuse: bool,
        failures: &mut Vec<anyhow::Error>,
    ) -> Result<Saved> {
        let earlier = self.manifest.read().saved.clone();
        let Some(workspace) = workspace else {
            return Ok(earlier.unwrap_or_default());
        };
        let (saved, seen) = match earlier {
            Some(saved) => (saved, None),
            None => {
                let (id, aside) = (&self.id, &self.state.evidence(&self.id).aside());
                with_progress("saving the work", || workspace.save(SaveTo { id, aside }))?
            }
        };
        // Until this is written, the work must be found in the workspace again.
        if saved.holds_work() {
            self.manifest
                .update(|manifest| manifest.saved = Some(saved.clone()))?;
        }
        failpoint::reached("saved");
        let released = with_progress("clearing the workspace", || {
            workspace.release(seen.filter(|_| reuse))
        });
        failures.extend(
            released
                .context("the work is saved, but its workspace stays")
                .err(),
        );
        failpoint::reached("workspace-released");
        Ok(saved)
    }

    /// Writes the patch and counts the changes. The branch is the work, so a failure is a warning.
    fn describe(
        &self,
        workspace: &Workspace,
        saved: &Saved,
        warnings: &mut Vec<String>,
    ) -> Option<Changes> {
        let base = self.manifest.read().base_commit()?.to_owned();
        let (repository, commit) = (workspace.repository(), saved.commit.as_ref()?);
        let (written, changes) = with_progress("writing the patch", || {
            let patch = self.state.evidence(&self.id).patch();
            (
                repository.write_patch(&base, commit, &patch),
                repository.changes(&base, commit),
            )
        });
        if let Some(error) = written.as_ref().err().or(changes.as_ref().err()) {
            let branch = self.id.branch();
            warnings.push(format!(
                "its patch could not be stored ({error}): `git diff {base} {branch}` prints it"
            ));
        }
        changes.ok()
    }
}
