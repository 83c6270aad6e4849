//! Landing a branch. The result is computed apart, and the checkout changes only once it is whole.

use std::fs::File;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::files::remove_tree;
use super::filtering::Filtering;
use super::filters::Filters;
use super::git::but_not;
use super::git_dir::OPERATIONS;
use super::landing::{Landing, Lands};
use super::listing::shown;
use super::quarantine::Quarantine;
use super::repository::Refs;
use super::{At, Repository, Result, WorkspaceError};
use crate::util::failpoint;
use crate::util::text::some_of;

/// Keeps a merge commit from `git gc` until it has landed.
const PENDING: &str = "refs/ams/merging";
/// Of every merge's pack, since only one merge runs at a time.
const OWNER: &str = "merge";

/// What a checkout has checked out. While this lives, no other merge runs in the repository.
pub struct MergeTarget<'a> {
    repository: &'a Repository,
    /// The branch, or `HEAD` when detached.
    pub name: String,
    _lock: File,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Merge {
    pub before: String,
    pub after: String,
}

impl<'a> MergeTarget<'a> {
    pub fn lock(repository: &'a Repository) -> Result<Self> {
        // A lock on the directory itself leaves no file behind.
        let directory = &repository.common_dir;
        let lock = File::open(directory).and_then(|file| file.lock().map(|()| file));
        let (_lock, name) = (lock.at(directory)?, repository.current_branch()?);
        Checkout::clear_leftovers(repository, &name)?;
        remove_tree(&directory.join(format!("{PENDING}.lock")))?;
        repository.release_packs(OWNER)?;
        Ok(Self {
            repository,
            name,
            _lock,
        })
    }

    pub fn contains(&self, commit: &str) -> Result<bool> {
        let head = self.repository.resolve(None)?;
        Ok(self.repository.has_commit(commit)? && self.repository.is_ancestor(commit, &head)?)
    }

    /// After a merge that was `interrupted`, the files that it moved count as no edits.
    pub fn check_clean(&self, interrupted: Option<&Merge>) -> Result<()> {
        let begun = |(file, _): &&(&str, _)| self.repository.git_dir.join(file).exists();
        if let Some((_, operation)) = OPERATIONS.iter().find(begun) {
            return Err(WorkspaceError::Unfinished(operation));
        }
        let head = self.repository.resolve(None)?;
        if self.repository.is_bare() || interrupted.is_some_and(|merge| merge.before == head) {
            return Ok(());
        }
        match &self.repository.edited_paths("-uno")?[..] {
            [] => Ok(()),
            edited => Err(WorkspaceError::DirtyCheckout(some_of(
                edited.iter().map(|name| shown(name)),
            ))),
        }
    }

    /// Makes the commit that `landing` describes, and moves no branch.
    pub fn commit(&self, landing: &Landing) -> Result<Merge> {
        let Landing {
            quarantine,
            branch,
            tip,
            before,
            ..
        } = landing;
        let after = match &landing.lands {
            Lands::Nothing => before.clone(),
            Lands::FastForward => tip.clone(),
            Lands::Tree(tree) => quarantine.repository.commit(
                tree,
                &[before, tip],
                &format!("Merge branch '{branch}'"),
            )?,
            Lands::Conflict { files, .. } => {
                let (branch, target, files) = (branch.clone(), self.name.clone(), files.clone());
                return Err(WorkspaceError::Conflict {
                    branch,
                    target,
                    files,
                });
            }
        };
        let (refs, old) = (
            Refs::from([(PENDING.into(), after.clone())]),
            self.repository.refs_beneath(PENDING)?,
        );
        quarantine.publish(OWNER, &refs, &old)?;
        Ok(Merge {
            before: before.clone(),
            after,
        })
    }

    /// The branch may be older than a filter, or have been added to without it.
    pub fn check_filtered(&self, landing: &Landing) -> Result<()> {
        let filters = Filters::of(self.repository)?;
        if !filters.may_encrypt() {
            return Ok(());
        }
        // What a remote has is not this merge's doing.
        let remotes = self.repository.refs_beneath("refs/remotes/")?;
        let known = but_not(remotes.values().chain([&landing.before]));
        let range = known.chain([landing.tip.clone()]).collect();
        let filtering = Filtering::find(
            &landing.quarantine,
            &filters,
            range,
            [&landing.before, &landing.tip],
        )?;
        match filtering.unfiltered()? {
            none if none.is_empty() => Ok(()),
            files => Err(WorkspaceError::Unfiltered {
                branch: landing.branch.clone(),
                files: some_of(files),
            }),
        }
    }

    /// The commit that undoes `merge`, on top of whatever has been committed since.
    pub fn commit_revert(&self, merge: &Merge, message: &str, scratch: &Path) -> Result<Merge> {
        let quarantine = Quarantine::create(self.repository, scratch)?;
        let tree = self.repository.tree_of(&merge.before)?;
        let undone = quarantine
            .repository
            .commit(&tree, &[&merge.after], message)?;
        self.commit(&Landing::within(quarantine, &undone, &undone)?)
    }

    /// Calls `begin` before it changes anything. After an error other than `HalfLanded`, nothing is
    /// changed; after that one, or a crash, the same call finishes it.
    pub fn land<E: From<WorkspaceError>>(
        &self,
        merge: &Merge,
        reason: &str,
        begin: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let repository = self.repository;
        let checkout = (!repository.is_bare())
            .then(|| Checkout::prepare(repository, &merge.before, &merge.after));
        let checkout = checkout.transpose()?;
        if repository.resolve(None)? != merge.before || repository.current_branch()? != self.name {
            return Err(WorkspaceError::Moved.into());
        }
        begin()?;
        let finish = || {
            checkout.as_ref().map_or(Ok(()), Checkout::apply)?;
            failpoint::reached("checkout-updated");
            let Merge { before, after } = merge;
            let orders = [
                format!("update ORIG_HEAD {before}"),
                format!("update HEAD {after} {before}"),
            ];
            let update = repository
                .git()
                .words("update-ref --stdin -m")
                .args([reason]);
            update.items(orders, b'\n').run()
        };
        finish().map_err(|error| WorkspaceError::HalfLanded(error.into()))?;
        Ok(repository.sync_refs([format!("refs/heads/{}", self.name)])?)
    }
}

impl Drop for MergeTarget<'_> {
    /// The next merge replaces a ref that stays.
    fn drop(&mut self) {
        let _ = self
            .repository
            .change_refs(vec![format!("delete {PENDING}")]);
    }
}
