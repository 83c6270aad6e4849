//! Commits, branches and patches in the real repository.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::Stdio;

use super::git::{Git, split};
use super::git_dir::DEFAULT_AUTHOR;
use super::{At, Repository, Result, WorkspaceError, or_rejected};
use crate::types::id::AttemptId;
use crate::types::record::Changes;
use crate::util::fs::replace;

/// A larger patch is not stored; the branch has the work.
pub const PATCH_BYTES: u64 = 64 << 20;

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

    pub(super) fn tree_of(&self, commit: &str) -> Result<String> {
        self.git()
            .args(["rev-parse", &format!("{commit}^{{tree}}")])
            .text()
    }

    pub(super) fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        self.git().args(["merge-base", one, other]).text_if_any()
    }

    pub(super) fn is_ancestor(&self, commit: &str, of: &str) -> Result<bool> {
        Ok(self.merge_base(commit, of)?.as_deref() == Some(commit))
    }

    /// Commits as a stand-in author if git knows none.
    pub(super) fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let commit = |git: Git| {
            let parents = parents.iter().flat_map(|parent| ["-p", parent]);
            let git = git.args(["commit-tree", "-m", message]);
            git.args(parents).args([tree]).text()
        };
        or_rejected(commit(self.git()))?.or_else(|_| {
            let unset = DEFAULT_AUTHOR
                .iter()
                .filter(|(key, _)| self.setting(key).is_none_or(str::is_empty));
            commit(unset.fold(self.git(), |git, (key, value)| git.set(key, value)))
        })
    }

    /// Returns the branch's commit, which is an earlier save's if that had the same files.
    pub(super) fn create_branch(&self, branch: &str, commit: &str) -> Result<String> {
        let name = format!("refs/heads/{branch}");
        let Err(error) = self.git().args(["update-ref", &name, commit, ""]).run() else {
            return Ok(commit.to_owned());
        };
        let existing = self.branch_tip(branch)?.ok_or(error)?;
        match self.tree_of(&existing)? == self.tree_of(commit)? {
            true => Ok(existing),
            false => Err(WorkspaceError::BranchTaken(branch.to_owned())),
        }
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

    fn diff(&self, options: &'static str, base: &str, commit: &str) -> Git {
        let plain = "diff-tree -r --find-renames --no-ext-diff --no-textconv";
        let git = self.git().offline().words(plain);
        git.words(options).args([base, commit])
    }

    pub fn changes(&self, base: &str, commit: &str) -> Result<Changes> {
        let mut changes = Changes::default();
        for line in self.diff("--numstat", base, commit).text()?.lines() {
            // A binary file has dashes for its counts.
            let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
            changes.files += 1;
            changes.insertions += counts.next().unwrap_or(0);
            changes.deletions += counts.next().unwrap_or(0);
        }
        Ok(changes)
    }

    /// Leaves either the whole patch at `path`, or none.
    pub fn write_patch(&self, base: &str, commit: &str, path: &Path) -> Result<()> {
        let git = self.diff("--patch --binary", base, commit);
        let mut child = git.stdin(Stdio::null()).spawn()?;
        let write = |file: &mut File| {
            let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
            let size = io::copy(&mut stdout.take(PATCH_BYTES + 1), file);
            let ended = child.wait_with_output()?;
            let problem = match size? {
                size if size > PATCH_BYTES => format!("it is over {} MiB", PATCH_BYTES >> 20),
                _ if ended.status.success() => return Ok(()),
                _ => String::from_utf8_lossy(&ended.stderr).trim().to_owned(),
            };
            Err(io::Error::other(problem))
        };
        replace(path, 0o666, write).at(path)
    }

    /// The paths with uncommitted changes in the caller's checkout.
    pub(super) fn edited_paths(&self, with_untracked: bool) -> Result<Vec<Vec<u8>>> {
        let untracked = if with_untracked { "-uall" } else { "-uno" };
        let status = "status --porcelain -z --no-renames --ignore-submodules=all";
        let entries = self.git().words(status).words(untracked).fields()?;
        let paths = entries.iter().filter_map(|entry| entry.get(3..));
        Ok(paths.map(<[u8]>::to_vec).collect())
    }
}
