//! Landing a branch. The result is computed apart, and the checkout changes only once it is whole.

use std::fs::File;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, Replaceable};
use super::files::remove_tree;
use super::filtering::Filtering;
use super::filters::Filters;
use super::git::but_not;
use super::git_dir::OPERATIONS;
use super::landing::{Landing, Lands};
use super::quarantine::Quarantine;
use super::repository::Refs;
use super::signing::User;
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

#[derive(Clone, Copy)]
pub enum Style<'a> {
    /// By fast-forward where that can be, unless there is a `message`.
    Merge {
        message: Option<&'a str>,
        title: Option<&'a str>,
    },
    /// With its message.
    Squash(Option<&'a str>),
    /// Only for checks to run on.
    Unseen,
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

    pub fn check_finished(&self) -> Result<()> {
        let begun = |(file, _): &&(&str, _)| self.repository.git_dir.join(file).exists();
        OPERATIONS
            .iter()
            .find(begun)
            .map_or(Ok(()), |(_, operation)| {
                Err(WorkspaceError::Unfinished(operation))
            })
    }

    /// Makes the commit that `landing` describes, and moves no branch.
    pub fn commit(&self, landing: &Landing, style: Style) -> Result<Merge> {
        let Landing {
            branch,
            tip,
            before,
            ..
        } = landing;
        let repository = &landing.quarantine.repository;
        let tree = match (&landing.lands, style) {
            (Lands::Nothing, _) => {
                return Ok(Merge {
                    before: before.clone(),
                    after: before.clone(),
                });
            }
            (Lands::FastForward, Style::Unseen | Style::Merge { message: None, .. }) => None,
            (Lands::FastForward, _) => Some(repository.tree_of(tip)?),
            (Lands::Tree(tree), _) => Some(tree.clone()),
            (Lands::Conflict { files }, _) => {
                let (branch, target, files) = (branch.clone(), self.name.clone(), files.clone());
                return Err(WorkspaceError::Conflict {
                    branch,
                    target,
                    files,
                });
            }
        };
        let usual = format!("Merge branch '{branch}'");
        let after = match (tree, style) {
            (None, _) => tip.clone(),
            (Some(tree), Style::Unseen) => repository.commit(&tree, &[before, tip], &usual)?,
            (Some(tree), Style::Merge { message, title }) => Self::signed(
                landing,
                &tree,
                &[before, tip],
                message.or(title).unwrap_or(&usual),
            )?,
            (Some(tree), Style::Squash(_)) if tree == repository.tree_of(before)? => before.clone(),
            (Some(tree), Style::Squash(Some(message))) => {
                Self::signed(landing, &tree, &[before], message)?
            }
            (Some(tree), Style::Squash(None)) => {
                Self::signed(landing, &tree, &[before], &landing.summary()?)?
            }
        };
        Ok(Merge {
            before: before.clone(),
            after: self.hold(landing, after)?,
        })
    }

    /// A commit with the branch's own files, to be pushed. It goes on top of an `earlier` such commit,
    /// or else of the latest that the checkout has too.
    pub fn squash_apart(
        &self,
        landing: &Landing,
        earlier: Option<&str>,
        message: Option<&str>,
    ) -> Result<String> {
        let repository = &landing.quarantine.repository;
        let tree = repository.tree_of(&landing.tip)?;
        let parent = earlier.unwrap_or(landing.fork_point());
        if repository.tree_of(parent)? == tree {
            return Ok(parent.to_owned());
        }
        let message = message.map_or_else(|| landing.summary(), |given| Ok(given.to_owned()))?;
        self.hold(landing, Self::signed(landing, &tree, &[parent], &message)?)
    }

    fn signed(landing: &Landing, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let (commit, failure) =
            landing
                .quarantine
                .repository
                .commit_signed(tree, parents, message, User::Present)?;
        failure.inspect(|failure| log::warn!("{}: {failure}", landing.branch));
        Ok(commit)
    }

    /// Brings `commit` into the repository, for as long as this lives.
    fn hold(&self, landing: &Landing, commit: String) -> Result<String> {
        let (refs, old) = (
            Refs::from([(PENDING.into(), commit.clone())]),
            self.repository.refs_beneath(PENDING)?,
        );
        landing
            .quarantine
            .publish(OWNER, &refs, &old)
            .map(|_| commit)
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
        let (undone, failure) =
            quarantine
                .repository
                .commit_signed(&tree, &[&merge.after], message, User::Present)?;
        failure.inspect(|failure| log::warn!("the revert: {failure}"));
        self.commit(
            &Landing::within(quarantine, &undone, &undone)?,
            Style::Merge {
                message: None,
                title: None,
            },
        )
    }

    /// Calls `begin` before it changes anything. After an error other than `HalfLanded`, nothing is
    /// changed; after that one, or a crash, the same call finishes it.
    pub fn land<E: From<WorkspaceError>>(
        &self,
        merge: &Merge,
        reason: &str,
        replaceable: &Replaceable,
        begin: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let repository = self.repository;
        let checkout = (!repository.is_bare())
            .then(|| Checkout::prepare(repository, &merge.before, &merge.after, replaceable));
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
