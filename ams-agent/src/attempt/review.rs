//! An attempt's changes as its reviewer sees them: what `ams merge` would land if it ran now.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::catalog::{Catalog, Remarks};
use crate::store::manifest::Manifest;
use crate::store::manifest_file;
use crate::types::record::Record;
use crate::util::fs::if_present;
use crate::util::progress::with_progress;
use crate::util::text::{counted, some_of};
use crate::workspace::{At, Landing, Lands, PATCH_BYTES, Patch};

pub struct Review {
    /// Its `changes` are those of the patch.
    pub record: Record,
    /// What the patch alone does not tell.
    pub remarks: Remarks,
    /// `None` once the attempt is decided, and where the merge cannot be computed.
    preview: Option<Preview>,
    stored: PathBuf,
}

struct Preview {
    patch: Patch,
    landing: Landing,
    scratch: TempDir,
}

impl Review {
    pub fn of(catalog: &Catalog, record: Record) -> Self {
        let stored = catalog.state.evidence(&record.attempt_id).patch();
        let mut review = Self {
            record,
            remarks: Remarks::default(),
            preview: None,
            stored,
        };
        if review.record.status.is_final()
            && review.record.outcome.is_none()
            && let Err(error) = with_progress("computing the merge", || review.look_ahead(catalog))
        {
            review.remarks.warnings.push(format!(
                "these are the changes as they were saved; what a merge would land is not known: {error:#}"
            ));
        }
        review
    }

    fn look_ahead(&mut self, catalog: &Catalog) -> Result<()> {
        let Some(branch) = &self.record.branch else {
            return Ok(());
        };
        let manifest = manifest_file::read(&catalog.state, &self.record.attempt_id)?;
        let mut manifest = manifest.context("this host has no more than its record")?;
        if let Some(here) = catalog.here().filter(|here| manifest.has_moved_to(here)) {
            manifest.move_to(&here);
        }
        let paths = manifest
            .repository
            .as_ref()
            .context("it has no repository")?;
        let checkout = catalog.checkout(paths.open()?);
        let tip = checkout
            .branch_tip(branch)?
            .with_context(|| format!("the branch {branch} is gone"))?;
        let scratch = catalog.state.new_scratch().at(catalog.state.root())?;
        let landing = Landing::of(&checkout, branch, &tip, &scratch.path().join("merge"))?;
        if landing.lands == Lands::Nothing {
            self.remarks
                .notes
                .push(format!("{} already has all of {branch}", landing.target));
            return Ok(());
        }
        let patch = landing.patch()?;
        self.remarks.warnings = warnings(&manifest, &landing, &patch)?;
        self.record.changes = Some(patch.changes()?);
        self.preview = Some(Preview {
            patch,
            landing,
            scratch,
        });
        Ok(())
    }

    /// The commit that the merge would build on, if the patch is that of a merge.
    pub fn onto(&self) -> Option<&str> {
        self.preview
            .as_ref()
            .map(|preview| &*preview.landing.before)
    }

    /// Hands the whole patch to `read`. It is empty for an attempt without a branch.
    pub fn stream<T>(
        &self,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<io::Result<T>> {
        let Record {
            attempt_id,
            base_commit,
            branch,
            ..
        } = &self.record;
        if let Some(preview) = &self.preview {
            return Ok(preview.patch.stream(read)?);
        }
        let Some(branch) = branch else {
            return Ok(read(&mut io::empty()));
        };
        let stored = if_present(File::open(&self.stored)).at(&self.stored)?.with_context(|| {
            format!(
                "no patch of {attempt_id} is stored here (it is old, or over {} MiB): `git diff {} {branch}`",
                PATCH_BYTES >> 20,
                base_commit.as_deref().unwrap_or("HEAD")
            )
        })?;
        Ok(read(&mut BufReader::new(stored)))
    }

    /// The patch within the size of a stored one, if it can be had so.
    pub fn bounded(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(Preview { patch, scratch, .. }) = &mut self.preview else {
            return Ok(if_present(fs::read(&self.stored)).at(&self.stored)?);
        };
        let mut read = || {
            let (mut file, mut bytes) = (tempfile::tempfile_in(&scratch)?, Vec::new());
            patch.write_bounded(&mut file)?;
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .map(|_| bytes)
        };
        match read() {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Ok(None),
            bytes => Ok(Some(bytes.at(scratch.path())?)),
        }
    }
}

fn warnings(manifest: &Manifest, landing: &Landing, patch: &Patch) -> Result<Vec<String>> {
    let (Landing { branch, target, .. }, mut notes) = (landing, Vec::new());
    let saved = manifest.saved.clone().unwrap_or_default();
    if let Some((base, commit)) = manifest.base_of(&saved).zip(saved.commit.as_ref()) {
        let [before, after] = landing.other_commits(base, commit)?;
        for (count, which) in [
            (
                before,
                format!("that the attempt started from and {target} lacks"),
            ),
            (after, format!("added to {branch} after the attempt")),
        ] {
            if count > 0 {
                notes.push(format!(
                    "a merge also lands {} {which}; the changes include that",
                    counted(count as u64, "commit")
                ));
            }
        }
    }
    if let Lands::Conflict { files, .. } = &landing.lands {
        notes.push(format!(
            "{branch} conflicts with {target} in {files}, so a merge would be refused"
        ));
    }
    if let large @ [_, ..] = &patch.left_out()[..] {
        notes.push(format!(
            "too large to show, though a merge lands it: {}",
            some_of(large)
        ));
    }
    Ok(notes)
}
