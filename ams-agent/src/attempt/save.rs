//! Saving an attempt's work, and the patch that describes it.

use std::fs;

use anyhow::{Context, Result};

use super::handle::Attempt;
use crate::types::record::Changes;
use crate::util::progress::with_progress;
use crate::util::text::{NAMED, some_of};
use crate::util::{failpoint, parallel};
use crate::workspace::{At, Patch, Repository, SaveTo, Saved, Seen, Workspace};

impl Attempt {
    /// Once this returns, the work and the manifest that names it are on disk.
    pub(super) fn save(
        &self,
        workspace: &Workspace,
        may_rebase: bool,
    ) -> Result<(Saved, Option<Seen>)> {
        let (earlier, base, scratch) = {
            let manifest = self.manifest.read();
            let tmp = manifest
                .scratch
                .iter()
                .map(|scratch| scratch.tmp.to_path_buf());
            let scratch = Vec::from_iter(tmp.chain([self.state.live_dir(&self.id)]));
            (
                manifest.saved.clone(),
                manifest.start_commit().map(str::to_owned),
                scratch,
            )
        };
        let places = self.manifest.read().places.clone();
        let title = self.record().title.map(|title| title.to_string());
        let to = SaveTo {
            title: title.as_deref(),
            places: &places,
            id: &self.id,
            aside: &self.state.evidence(&self.id).aside(),
            base: base.as_deref(),
            scratch: &scratch,
            may_rebase,
        };
        let (mut saved, seen) = match earlier {
            Some(saved) => (saved, None),
            None => with_progress("saving the work", || workspace.save(to))?,
        };
        self.name_ignored(&mut saved)?;
        // Each attempt's branch holds the whole chain.
        let earlier = self.manifest.read().earlier_work().map(str::to_owned);
        if let Some(earlier) = earlier.filter(|_| saved.commit.is_none())
            && workspace
                .repository()
                .make_branch(&self.id.branch(), &earlier)?
        {
            saved.commit = Some(earlier);
        }
        // Until this is written, the work must be found in the workspace again.
        if saved.holds_work() {
            self.manifest.update(|manifest| {
                manifest.saved = Some(saved.clone());
                manifest.has_branch |= saved.commit.is_some();
            })?;
        }
        failpoint::reached("saved");
        Ok((saved, seen))
    }

    fn name_ignored(&self, saved: &mut Saved) -> Result<()> {
        let ignored = std::mem::take(&mut saved.ignored);
        let file = self.state.evidence(&self.id).ignored();
        let lists = [&ignored.by_caller, &ignored.by_repository];
        if lists.iter().any(|list| list.len() > NAMED) {
            let lines = lists.into_iter().flatten().map(|name| format!("{name}\n"));
            fs::write(&file, String::from_iter(lines)).at(&file)?;
        }
        let named = |list: &[String]| match list.len() > NAMED {
            true => format!("{} (all are listed in {})", some_of(list), file.display()),
            false => some_of(list),
        };
        if !ignored.by_caller.is_empty() {
            let names = named(&ignored.by_caller);
            saved.warnings.push(format!(
                "left out, since your global git ignore file names them: {names}"
            ));
        }
        if !ignored.by_repository.is_empty() {
            saved.notes.push(format!(
                "left out, since git ignores them: {}",
                named(&ignored.by_repository)
            ));
        }
        Ok(())
    }

    /// Clears the workspace, and meanwhile stores the patch. The branch is the work, so the patch's
    /// failure is only a warning.
    pub(super) fn release(
        &self,
        workspace: &Workspace,
        saved: &Saved,
        seen: Option<Seen>,
        reuse: bool,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let base = self.manifest.read().base_of(saved).map(str::to_owned);
        if seen.is_some() {
            warnings.extend(self.keep_ignored(workspace, saved, reuse));
        }
        let release = || workspace.release(seen.filter(|_| reuse));
        let released = with_progress("clearing the workspace", || {
            match base.zip(saved.commit.as_ref()) {
                Some((base, commit)) => {
                    let describe = || self.describe(workspace.repository(), &base, commit);
                    let (released, warning) = parallel::join(release, describe);
                    warnings.extend(warning);
                    released
                }
                None => release(),
            }
        });
        failpoint::reached("workspace-released");
        released.context("the work is saved, but its workspace stays")
    }

    /// Notes them for the next update of the manifest. Returns a warning.
    fn keep_ignored(&self, workspace: &Workspace, saved: &Saved, reuse: bool) -> Option<String> {
        let mut manifest = self.manifest.read();
        let to = manifest
            .pool(&self.state)
            .kept(&self.id, saved.holds_work());
        let checkpoint = manifest.checkpoint.as_mut()?;
        let kept = workspace.keep(saved, reuse, &to);
        checkpoint.ignored = (!matches!(kept, Ok(false))).then(|| to.as_path().into());
        let warn = |error| format!("its ignored files are not kept for `ams continue`: {error}");
        kept.err().map(warn)
    }

    /// Stores the patch and its size, for the next update of the manifest. Returns a warning.
    pub(super) fn describe(&self, repository: &Repository, old: &str, new: &str) -> Option<String> {
        let mut changes: Option<Changes> = None;
        let stored = Patch::between(repository, old, new).and_then(|patch| {
            let path = self.state.evidence(&self.id).patch();
            let (stored, counted) =
                parallel::join(|| patch.clone().store(&path), || patch.changes());
            changes = Some(counted?);
            stored
        });
        let mut manifest = self.manifest.read();
        manifest.changes = changes.or(manifest.changes);
        let warn = |error| {
            format!("its patch could not be stored ({error}): `git diff {old} {new}` prints it")
        };
        stored.err().map(warn)
    }
}
