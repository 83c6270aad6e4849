//! An attempt's changes as its reviewer sees them: what `ams merge` would land if it ran now.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::catalog::{Catalog, Remarks};
use crate::store::manifest::Manifest;
use crate::store::{lock, manifest_file};
use crate::types::record::Record;
use crate::util::fs::if_present;
use crate::util::progress::with_progress;
use crate::util::text::{counted, some_of};
use crate::workspace::{At, Draft, Drafts, Landing, Lands, PATCH_BYTES, Patch};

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
        if review.record.outcome.is_none()
            && let Err(error) =
                with_progress("computing the merge", || review.preview_merge(catalog))
        {
            let shown = if review.record.status.is_final() {
                "these are the changes as they were saved; "
            } else {
                ""
            };
            review.remarks.warnings.push(format!(
                "{shown}what a merge would land is not known: {error:#}"
            ));
        }
        review
    }

    fn preview_merge(&mut self, catalog: &Catalog) -> Result<()> {
        let is_running = !self.record.status.is_final();
        if self.record.branch.is_none()
            && !(is_running && lock::is_live(&catalog.state, &self.record.attempt_id)?)
        {
            return Ok(());
        }
        let manifest = manifest_of(catalog, &self.record)?;
        let branch = &self.record.attempt_id.branch();
        let Some(paths) = &manifest.repository else {
            return Ok(());
        };
        let checkout = catalog.checkout(paths.open()?);
        let scratch = catalog.state.new_scratch().at(catalog.state.root())?;
        let drafts = Drafts::new(&checkout, &scratch.path().join("merge"))?;
        let tip = match is_running {
            true => draft(catalog, &manifest, &drafts, &mut self.remarks.notes)?,
            false => Some(
                checkout
                    .branch_tip(branch)?
                    .with_context(|| format!("the branch {branch} is gone"))?,
            ),
        };
        let Some(tip) = tip else { return Ok(()) };
        let landing = drafts.landing(branch, &tip)?;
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

/// What one attempt has, against what another has.
pub struct Comparison {
    pub patch: Patch,
    pub notes: Vec<String>,
    _keeps: (Drafts, TempDir),
}

impl Comparison {
    pub fn of(catalog: &Catalog, records: [&Record; 2]) -> Result<Self> {
        let manifests = [
            manifest_of(catalog, records[0])?,
            manifest_of(catalog, records[1])?,
        ];
        let both = manifests[0]
            .repository
            .as_ref()
            .zip(manifests[1].repository.as_ref());
        let (paths, _) = both
            .filter(|(one, other)| *one.common_dir == *other.common_dir)
            .context("only attempts on copies of one repository can be compared")?;
        let checkout = catalog.checkout(paths.open()?);
        let scratch = catalog.state.new_scratch().at(catalog.state.root())?;
        let drafts = Drafts::new(&checkout, &scratch.path().join("both"))?;
        let mut notes = Vec::new();
        let mut tip = |side: usize| {
            let (record, manifest) = (records[side], &manifests[side]);
            let id = &record.attempt_id;
            let tip = match &record.branch {
                Some(branch) if record.status.is_final() => {
                    let saved = manifest
                        .saved
                        .as_ref()
                        .and_then(|saved| saved.commit.clone());
                    Some(checkout.branch_tip(branch)?.or(saved).with_context(|| {
                        format!("the work of {id} is gone: `ams diff {id}` has its patch")
                    })?)
                }
                _ => draft(catalog, manifest, &drafts, &mut notes)?,
            };
            tip.or(manifest.start_commit().map(str::to_owned))
                .with_context(|| format!("{id} has no commit"))
        };
        let patch = drafts.patch(&tip(0)?, &tip(1)?)?;
        Ok(Self {
            patch,
            notes,
            _keeps: (drafts, scratch),
        })
    }
}

fn manifest_of(catalog: &Catalog, record: &Record) -> Result<Manifest> {
    let id = &record.attempt_id;
    let mut manifest = manifest_file::read(&catalog.state, id)?
        .with_context(|| format!("this host has no more than the record of {id}"))?;
    if let Some(here) = catalog.here().filter(|here| manifest.has_moved_to(here)) {
        manifest.move_to(&here);
    }
    Ok(manifest)
}

/// A commit of what its workspace holds now, if it has one.
fn draft(
    catalog: &Catalog,
    manifest: &Manifest,
    drafts: &Drafts,
    notes: &mut Vec<String>,
) -> Result<Option<String>> {
    let (id, workspace) = (manifest.id(), manifest.reopen_workspace(&catalog.state)?);
    let Some(Draft { commit, left_out }) =
        workspace.map_or(Ok(None), |workspace| drafts.of(&workspace, &id.to_string()))?
    else {
        return Ok(None);
    };
    if !left_out.is_empty() {
        notes.push(format!("until {id} ends, these are not looked at, as submodules or as files that are large or closed: {}", some_of(left_out)));
    }
    Ok(Some(commit))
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
