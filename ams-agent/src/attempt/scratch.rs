//! An attempt's scratch directories. Before they are cleared, what must outlast them is taken out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::handle::Attempt;
use crate::profiles;
use crate::sandbox::dirs::{Dirs, OWN_COMMON_DIR, remove_scratch};
use crate::sandbox::script::ScratchSandbox;
use crate::util::fs::{create_private, entries, resolved};
use crate::util::text::some_of;
use crate::workspace::{At, HookWatch, Repository};

/// The file in the live directory that has the main repository's packed refs as they were.
pub const PACKED_REFS: &str = "packed-refs";

impl Attempt {
    /// A sandbox for work on an attempt that has ended. After an error it is left to recovery, which
    /// first ends whatever still runs.
    pub(super) fn scratch_sandbox(&self) -> Result<ScratchSandbox<'_>> {
        let live = self.state.live_dir(&self.id);
        let mut sandbox = ScratchSandbox::create(&self.state, live, |scratch| {
            Ok(self
                .manifest
                .update(|manifest| manifest.scratch = Some(scratch.clone()))?)
        })?;
        sandbox.variables = self.id.variables();
        Ok(sandbox)
    }

    /// It can be repeated.
    pub(super) fn clear_scratch(&self, warnings: &mut Vec<String>) -> Result<()> {
        let (scratch, beside, main, has_copy) = {
            let manifest = self.manifest.read();
            let main = manifest.hooks.as_ref().and_then(HookWatch::main_git_dir);
            (
                manifest.scratch.clone(),
                manifest.beside.clone(),
                main,
                manifest.repository.is_some(),
            )
        };
        let Some(scratch) = scratch else {
            return Ok(());
        };
        let live = self.state.live_dir(&self.id);
        let home = Dirs::named(&live, &scratch.tmp).home;
        if let Some(main) = main.as_deref().and_then(Repository::open_main) {
            let adopted = main.adopt_packed_refs(&live.join(PACKED_REFS), &home, OWN_COMMON_DIR);
            // It names objects, and only git knows whether they exist.
            warnings.extend(
                adopted
                    .err()
                    .map(|error| format!("its changes to packed refs were not made: {error}")),
            );
        }
        let lost = |error| Some(format!("its conversation could not be stored: {error:#}"));
        warnings.extend(self.save_session(&home).unwrap_or_else(lost));
        if let Some(beside) = beside {
            warnings.extend(self.keep_strays(&resolved(&home).join(&*beside), has_copy)?);
        }
        remove_scratch(&self.state, &live, &scratch).context("the scratch directories stay")
    }

    /// What it wrote to `../NAME` was meant to stay.
    fn keep_strays(&self, directory: &Path, has_copy: bool) -> Result<Option<String>> {
        // It may have put a link on the way, or closed the directory.
        let mut strays = entries(directory)
            .ok()
            .filter(|_| resolved(directory) == directory)
            .unwrap_or_default();
        let copies = Vec::from_iter(
            self.manifest
                .read()
                .copies_beside
                .iter()
                .map(|name| directory.join(&**name)),
        );
        strays.retain(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_a_tools = name.starts_with('.')
                || profiles::all().any(|tool| tool.root.as_deref() == Some(&name));
            let is_saved = has_copy && path.join(".git").is_file();
            !is_a_tools && !is_saved && has_contents(path, &copies)
        });
        if strays.is_empty() {
            return Ok(None);
        }
        let kept = self.state.evidence(&self.id).beside();
        create_private(&kept).at(&kept)?;
        let names = Vec::from_iter(strays.iter().filter_map(|path| path.file_name()));
        for name in &names {
            fs::rename(directory.join(name), kept.join(name)).at(&directory.join(name))?;
        }
        Ok(Some(format!(
            "it wrote {} beside the checkout, which was its scratch home: that is kept in {}",
            some_of(names.iter().map(|name| name.display())),
            kept.display()
        )))
    }
}

/// Mount points leave empty files and directories, and `copies` are ams's own.
fn has_contents(top: &Path, copies: &[PathBuf]) -> bool {
    let mut pending: Vec<PathBuf> = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => pending.extend(entries(&path).into_iter().flatten()),
            Ok(found) if found.is_file() && found.len() > 0 && !copies.contains(&path) => {
                return true;
            }
            _ => {}
        }
    }
    false
}
