//! Commits and branches in the real repository.

use super::git::{Git, split};
use super::git_dir::DEFAULT_AUTHOR;
use super::{Repository, Result, WorkspaceError, or_rejected};
use crate::types::id::AttemptId;

/// Where an attempt's other branches, tags and stashes are kept.
pub fn side_refs(id: &AttemptId) -> String {
    format!("refs/ams/{id}/")
}

impl Repository {
    /// Fails now, if saving would fail after the work is done.
    pub fn check_branch_names(&self) -> Result<()> {
        match self.refs()?.contains_key("refs/heads/ams") {
            true => Err(WorkspaceError::BranchInTheWay),
            false => Ok(()),
        }
    }

    /// Refs that cannot be read fail `check_branch_names`, and no branch is ever overwritten.
    pub fn had_branch(&self, branch: &str) -> bool {
        self.refs()
            .is_ok_and(|refs| refs.contains_key(&format!("refs/heads/{branch}")))
    }

    pub fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        self.lookup(&format!("refs/heads/{branch}"))
    }

    /// It can be repeated. False if the repository no longer has `commit`.
    pub fn make_branch(&self, branch: &str, commit: &str) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        match self.branch_tip(branch)? {
            Some(tip) if tip == commit => {}
            Some(_) => return Err(WorkspaceError::BranchTaken(branch.to_owned())),
            None if !self.has_commit(commit)? => return Ok(false),
            None => self.change_refs(vec![format!("create {name} {commit}")])?,
        }
        self.sync_refs([name]).map(|()| true)
    }

    /// Or `HEAD` when detached.
    pub(super) fn current_branch(&self) -> Result<String> {
        let git = self.git().words("symbolic-ref --quiet --short HEAD");
        Ok(git.text_if_any()?.unwrap_or_else(|| "HEAD".into()))
    }

    pub(super) fn tree_of(&self, commit: &str) -> Result<String> {
        self.git()
            .args(["rev-parse", &format!("{commit}^{{tree}}")])
            .text()
    }

    pub fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        self.git().args(["merge-base", one, other]).text_if_any()
    }

    pub fn is_ancestor(&self, commit: &str, of: &str) -> Result<bool> {
        Ok(self.merge_base(commit, of)?.as_deref() == Some(commit))
    }

    /// Commits as a stand-in author if git knows none.
    pub(super) fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let commit = |git| commit_tree(git, &[], tree, parents, message);
        or_rejected(commit(self.git()))?.or_else(|_| {
            let unset = DEFAULT_AUTHOR
                .iter()
                .filter(|(key, _)| self.setting(key).is_none_or(str::is_empty));
            commit(unset.fold(self.git(), |git, (key, value)| git.set(key, value)))
        })
    }

    pub(super) fn change_refs(&self, orders: Vec<String>) -> Result<()> {
        let git = self.git().words("update-ref --stdin");
        match orders.is_empty() {
            true => Ok(()),
            false => git.items(orders, b'\n').run(),
        }
    }

    /// The names and paths in `commit`'s `.gitmodules`.
    pub(super) fn declared_submodules(&self, commit: &str) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let blob = format!("--blob={commit}:.gitmodules");
        let git = self.git().offline().words("config -z --no-includes");
        let git = git.args([&blob, "--get-regexp", r"\.path$"]);
        // A file that is missing or malformed declares none, to git as well.
        let entries = or_rejected(git.fields())?.unwrap_or_default();
        let declared = entries.iter().filter_map(|entry| {
            let (key, path) = split(entry, b'\n')?;
            let name = key.strip_prefix(b"submodule.")?.strip_suffix(b".path")?;
            Some((name.to_vec(), path.to_vec()))
        });
        Ok(declared.collect())
    }

    /// The paths with uncommitted changes in the caller's checkout.
    pub(super) fn edited_paths(&self, untracked: &'static str) -> Result<Vec<Vec<u8>>> {
        Self::status(self.git(), untracked)
    }

    pub(super) fn status(git: Git, untracked: &'static str) -> Result<Vec<Vec<u8>>> {
        let status = "status --porcelain -z --no-renames --ignore-submodules=all";
        let entries = git.words(status).words(untracked).fields()?;
        let paths = entries.iter().filter_map(|entry| entry.get(3..));
        Ok(paths.map(<[u8]>::to_vec).collect())
    }
}

/// The message goes on stdin, since the attempt's subjects in a squash may overflow an argument.
pub fn commit_tree(
    git: Git,
    options: &[&str],
    tree: &str,
    parents: &[&str],
    message: &str,
) -> Result<String> {
    let parents = parents.iter().flat_map(|parent| ["-p", parent]);
    let git = git
        .words("commit-tree")
        .args(options)
        .args(parents)
        .args([tree]);
    git.items([message.strip_suffix('\n').unwrap_or(message)], b'\n')
        .text()
}
