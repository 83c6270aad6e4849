//! Landing a branch. The result is computed apart, so the checkout changes in one step or not at all.

use std::fs::File;

use serde::{Deserialize, Serialize};

use super::git::{pieces, text};
use super::{At, Repository, Result, WorkspaceError};
use crate::util::text::some_of;

/// Files in the git directory, and the unfinished operation that each stands for.
const OPERATIONS: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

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
        Ok(Self {
            _lock: lock.at(directory)?,
            name: current_branch(repository)?,
            repository,
        })
    }

    pub fn contains(&self, commit: &str) -> Result<bool> {
        let head = self.repository.resolve(None)?;
        self.repository.is_ancestor(commit, &head)
    }

    pub fn check_clean(&self) -> Result<()> {
        let begun = |(file, _): &&(&str, _)| self.repository.git_dir.join(file).exists();
        if let Some((_, operation)) = OPERATIONS.iter().find(begun) {
            return Err(WorkspaceError::Unfinished(operation));
        }
        if self.repository.is_bare() {
            return Ok(());
        }
        match &self.repository.edited_paths(false)?[..] {
            [] => Ok(()),
            edited => Err(WorkspaceError::DirtyCheckout(some_of(
                edited.iter().map(|name| text(name)),
            ))),
        }
    }

    /// Makes the commit that merging `tip` would give, without moving any ref.
    pub fn compute(&self, branch: &str, tip: &str) -> Result<Merge> {
        let before = self.repository.resolve(None)?;
        let after = if self.repository.is_ancestor(&before, tip)? {
            tip.to_owned()
        } else {
            let tree = self.merged_tree(branch, &before, tip)?;
            let message = format!("Merge branch '{branch}'");
            self.repository.commit(&tree, &[&before, tip], &message)?
        };
        Ok(Merge { before, after })
    }

    fn merged_tree(&self, branch: &str, ours: &str, theirs: &str) -> Result<String> {
        let git = self.repository.git();
        let git = git.words("merge-tree --write-tree --name-only --no-messages -z");
        let output = git.args([ours, theirs]).output(&[0, 1])?;
        let mut fields = pieces(&output.stdout, 0);
        match fields.next() {
            Some(tree) if output.status.success() => Ok(text(tree)),
            _ => Err(WorkspaceError::Conflict {
                branch: branch.to_owned(),
                target: self.name.clone(),
                files: some_of(fields.map(text)),
            }),
        }
    }

    /// The commit that undoes `merge`, on top of whatever has been committed since.
    pub fn compute_revert(&self, merge: &Merge, message: &str) -> Result<Merge> {
        let tree = self.repository.tree_of(&merge.before)?;
        let undone = self.repository.commit(&tree, &[&merge.after], message)?;
        self.compute(&undone, &undone)
    }

    pub fn land(&self, merge: &Merge) -> Result<()> {
        let repository = self.repository;
        if repository.resolve(None)? != merge.before || current_branch(repository)? != self.name {
            return Err(WorkspaceError::Moved);
        }
        let git = repository.git();
        let git = match repository.is_bare() {
            true => git.args(["update-ref", "HEAD", &merge.after, &merge.before]),
            // Git would otherwise replace an ignored file, such as `.env`, without a word.
            false => git
                .words("merge --ff-only --no-overwrite-ignore --no-autostash")
                .words("--no-verify-signatures --no-squash --quiet")
                .args([&merge.after]),
        };
        match git.run() {
            Err(WorkspaceError::Git { message, .. })
                if message.contains("would be overwritten") =>
            {
                let files = message.lines().filter_map(|line| line.strip_prefix('\t'));
                Err(WorkspaceError::InTheWay(some_of(files)))
            }
            other => other,
        }
    }
}

fn current_branch(repository: &Repository) -> Result<String> {
    let git = repository.git().words("symbolic-ref --quiet --short HEAD");
    Ok(git.text_if_any()?.unwrap_or_else(|| "HEAD".into()))
}
