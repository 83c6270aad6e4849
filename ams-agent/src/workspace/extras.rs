//! What a workspace gets besides its commit: the caller's uncommitted edits, and ignored files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::files::{copy_beneath, is_plain_path, is_real_directory, remove_tree};
use super::filters::{Filters, LFS};
use super::git::os;
use super::listing::{Name, path_of, shown};
use super::quarantine::Quarantine;
use super::work_tree::{Start, WorkTree};
use super::{At, Result, WorkspaceError};
use crate::util::fs::if_present;
use crate::util::text::some_of;

#[derive(Clone, Default)]
pub struct Extras {
    pub dirty: bool,
    pub dependencies: bool,
    /// Relative to the repository's root. One that is missing is passed over.
    pub copy: Vec<PathBuf>,
    /// Where the command starts, relative to the root. The commit need not have it.
    pub directory: PathBuf,
    /// Where the ignored files of the attempt that it continues were kept.
    pub ignored: Option<PathBuf>,
}

impl WorkTree {
    pub fn bring(&self, extras: &Extras, start: &mut Start) -> Result<()> {
        if !self.repository.is_bare() && (extras.dirty || !extras.copy.is_empty()) {
            if extras.dirty {
                self.bring_edits(start)?;
            }
            for relative in &extras.copy {
                self.copy_from_caller(relative)?;
            }
            self.set_baseline(start)?;
        }
        Ok(())
    }

    pub fn make_directory(&self, relative: &Path) -> Result<()> {
        if !is_plain_path(&self.tree, &relative.join("file")) {
            return Err(WorkspaceError::BeneathLink(relative.to_owned()));
        }
        std::fs::create_dir_all(self.tree.join(relative)).at(relative)
    }

    fn copy_from_caller(&self, relative: &Path) -> Result<()> {
        let root = self.repository.root();
        match if_present(root.join(relative).symlink_metadata()).at(relative)? {
            Some(_) => copy_beneath(root, &self.tree, relative),
            None => Ok(()),
        }
    }

    fn bring_edits(&self, start: &mut Start) -> Result<()> {
        let mut edited = self.repository.edited_paths("-uall")?;
        let encoded = self.encoded(&edited)?;
        if !encoded.is_empty() {
            log::warn!(
                "warning: --dirty leaves out your edits to {}, which a git filter encrypts or \
                 encodes: commit them to give the attempt their stored form",
                some_of(encoded.iter().map(|name| shown(name)))
            );
        }
        edited.retain(|name| !encoded.contains(name));
        let relatives: Vec<_> = edited.iter().map(|name| PathBuf::from(os(name))).collect();
        // All removals come first: a file may have become a directory, or the reverse.
        for relative in &relatives {
            if is_plain_path(&self.tree, relative) {
                remove_tree(&self.tree.join(relative))?;
            }
        }
        let root = self.repository.root();
        for (name, relative) in edited.iter().zip(&relatives) {
            // Files in a new directory are listed by themselves, unless it is a repository.
            let is_directory = is_real_directory(&root.join(relative));
            if is_plain_path(root, relative) && (!is_directory || name.ends_with(b"/")) {
                self.copy_from_caller(relative)?;
            }
        }
        start.dirty = edited.into_iter().collect();
        self.update_submodules(start, |inner, start| match inner.repository.head()? {
            Some(head) if head == start.base => inner.bring_edits(start),
            _ => {
                log::warn!(
                    "warning: --dirty leaves out the submodule {} and its edits, since it is not at \
                     the commit that HEAD records: `git add` it and commit to bring it",
                    inner.repository.root().display()
                );
                Ok(())
            }
        })
    }

    /// Those of the caller's files that an attempt otherwise sees only in a form that hides them.
    fn encoded(&self, names: &[Name]) -> Result<BTreeSet<Name>> {
        let (filters, mut encoded) = (Filters::of(&self.repository)?, BTreeSet::new());
        if !filters.may_encrypt() {
            return Ok(encoded);
        }
        let quarantine = Quarantine::create(&self.repository, &self.private.join("quarantine"))?;
        for (name, filter) in filters.chosen(self.repository.git(), &Vec::from_iter(names))? {
            let path = path_of(self.repository.root(), &name);
            if filter != LFS && path.symlink_metadata().is_ok_and(|found| found.is_file()) {
                let filter = filters.on(&quarantine, &filter, &name);
                if !filter.is_settled(&filter.clean_file(&path)?)? {
                    encoded.insert(name);
                }
            }
        }
        Ok(encoded)
    }

    /// Takes the tree as it is now for the attempt's starting point.
    pub fn set_baseline(&self, start: &mut Start) -> Result<()> {
        let carried = self.carried()?;
        let mut skipped = [start.submodule_paths(), self.dependencies()].concat();
        let is_directory = |name: &&Name| is_real_directory(&path_of(&self.tree, name));
        skipped.extend(carried.iter().filter(is_directory).cloned());
        let mut baseline = self.snapshot(&skipped)?;
        carried.iter().for_each(|name| _ = baseline.0.remove(name));
        self.update_submodules(start, |inner, inner_start| {
            let name = inner.tree.strip_prefix(&self.tree).unwrap_or(&inner.tree);
            match baseline.is_directory(name.as_os_str().as_encoded_bytes()) {
                true => inner.set_baseline(inner_start),
                false => Ok(()),
            }
        })?;
        start.baseline = Some(baseline);
        Ok(())
    }

    fn update_submodules(
        &self,
        start: &Start,
        update: impl Fn(&Self, &mut Start) -> Result<()>,
    ) -> Result<()> {
        for (_, inner) in self.submodules(start)? {
            if let Some(mut start) = inner.start()? {
                update(&inner, &mut start)?;
                inner.store_start(&start)?;
            }
        }
        Ok(())
    }
}
