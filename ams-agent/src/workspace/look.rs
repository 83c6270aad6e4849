//! The look at a tree that an attempt has left. It keeps out of directories that git ignores whole,
//! however many files they hold.

use std::collections::BTreeMap;

use super::files::{hold_more_than, is_plain_path, read_plain};
use super::ignored::Ignored;
use super::listing::{Listing, Name, ScanMode, parents, path_of};
use super::work_tree::WorkTree;
use super::{Result, index};

/// Asking git takes as long as listing so many entries.
const SMALL: usize = 500;

/// Each with whether the caller's global ignore file decided that.
pub type Pruned = BTreeMap<Name, bool>;

/// A tree in which no process is left. Saving and cleaning share this one look at it.
pub struct Seen {
    pub pristine: Listing,
    pub now: Listing,
    pub submodules: Vec<Name>,
    /// The ignored directories whose files `now` lacks.
    pub pruned: Pruned,
}

struct Pruning<'a> {
    work_tree: &'a WorkTree,
    pristine: &'a Listing,
    dependencies: &'a [Name],
    /// The files that are work even where git ignores them: those staged, and the caller's edits.
    kept: Option<Vec<Name>>,
    pruned: Pruned,
}

impl<'a> Pruning<'a> {
    fn new(work_tree: &'a WorkTree, pristine: &'a Listing, dependencies: &'a [Name]) -> Self {
        Self {
            work_tree,
            pristine,
            dependencies,
            kept: None,
            pruned: Pruned::new(),
        }
    }

    /// Takes them out of `level`. The directories above it must have been cleared of pipes.
    fn prune(&mut self, level: &mut Vec<Name>) {
        let new = level
            .iter()
            .filter(|name| !self.pristine.is_directory(name));
        let (mut candidates, others): (Vec<_>, Vec<_>) = new
            .cloned()
            .partition(|name| self.dependencies.contains(name));
        let paths = Vec::from_iter(
            others
                .iter()
                .map(|name| path_of(&self.work_tree.tree, name)),
        );
        if hold_more_than(&paths, SMALL) {
            candidates.extend(others);
        }
        // This only saves time. If git fails here, the save lists them, and meets the failure itself.
        if let Ok(found) = self.ignored(&candidates) {
            level.retain(|name| !found.contains_key(name));
            self.pruned.extend(found);
        }
    }

    fn ignored(&mut self, candidates: &[Name]) -> Result<Pruned> {
        let (tree, own_index) = (&self.work_tree.tree, ".git/index");
        let is_file = || {
            tree.join(own_index)
                .symlink_metadata()
                .is_ok_and(|found| found.is_file())
        };
        if candidates.is_empty() || !is_plain_path(tree, own_index.as_ref()) || !is_file() {
            return Ok(Pruned::new());
        }
        let mut found = self.work_tree.wholly_ignored(candidates)?;
        if !found.is_empty() && self.kept.is_none() {
            let git = self.work_tree.tree_git("index")?().offline();
            let staged = index::tags(git.env("GIT_INDEX_FILE", tree.join(own_index)))?;
            let edited = self
                .work_tree
                .start()?
                .into_iter()
                .flat_map(|start| start.dirty);
            self.kept = Some(staged.into_keys().chain(edited).collect());
        }
        for name in self.kept.iter().flatten() {
            parents(name).for_each(|directory| _ = found.remove(directory));
        }
        Ok(found)
    }
}

impl WorkTree {
    pub fn look(&self, is_there: bool, submodules: Vec<Name>) -> Result<Seen> {
        let (pristine, dependencies) = (self.pristine()?, self.dependencies());
        let mut pruning = Pruning::new(self, &pristine, &dependencies);
        let prune = |level: &mut Vec<Name>| {
            level.retain(|name| !submodules.contains(name));
            pruning.prune(level);
        };
        let now = is_there.then(|| Listing::scan_some(&self.tree, ScanMode::Repair, prune));
        Ok(Seen {
            now: now.transpose()?.unwrap_or_default(),
            pruned: pruning.pruned,
            pristine,
            submodules,
        })
    }

    /// Those of `directories` that a rule names, or that say so themselves, as a virtualenv does.
    fn wholly_ignored(&self, directories: &[Name]) -> Result<Pruned> {
        let mut found = Ignored::find(self.tree_git("index")?().offline(), directories.iter())?;
        for name in directories {
            if ignores_itself(self, name)? {
                found.insert(name.clone(), false);
            }
        }
        Ok(found)
    }
}

fn ignores_itself(work_tree: &WorkTree, name: &[u8]) -> Result<bool> {
    let directory = path_of(&work_tree.tree, name);
    let is_short = directory
        .join(".gitignore")
        .symlink_metadata()
        .is_ok_and(|found| found.len() < 1024);
    let text = is_short
        .then(|| read_plain(&directory, ".gitignore"))
        .transpose()?
        .flatten();
    Ok(text.is_some_and(|text| {
        let text = String::from_utf8_lossy(&text);
        text.lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .eq(["*"])
    }))
}
