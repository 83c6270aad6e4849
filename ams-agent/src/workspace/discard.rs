//! Deleting what an attempt saved, and nothing else.

use std::os::unix::ffi::OsStrExt;

use super::history::offline;
use super::{Repository, Result, Saved, or_rejected, side_refs};
use crate::types::id::AttemptId;

/// A submodule's work of more commits is kept without a search for their users.
const SOUGHT_COMMITS: usize = 1000;

#[derive(Default)]
pub struct Discarded {
    /// The commit that the deleted branch had.
    pub tip: Option<String>,
    /// What stays, and why.
    pub kept: Vec<String>,
}

impl Repository {
    pub fn delete_work(&self, id: &AttemptId, saved: &Saved) -> Result<Discarded> {
        let (branch, mut discarded) = (id.branch(), Discarded::default());
        let stays = |repository: &Self, why: &str| {
            format!(
                "{branch} stays in {}, since {why}",
                repository.root().display()
            )
        };
        if let Some(tip) = self.branch_tip(&branch)? {
            // The caller may have added to it, to resolve a conflict.
            let shared = saved
                .commit
                .as_ref()
                .map(|commit| self.merge_base(commit, &tip));
            // Git rejects a commit that it no longer has, which the branch then does not contain.
            let shared = or_rejected(shared.unwrap_or(Ok(None)))?.unwrap_or(None);
            if shared.is_some() && shared == saved.commit {
                // Unlike `update-ref`, this refuses a branch that is checked out.
                self.git()
                    .args(["branch", "--delete", "--force", &branch])
                    .run()?;
                discarded.tip = Some(tip);
            } else {
                discarded
                    .kept
                    .push(stays(self, "it is not what the attempt saved"));
            }
        }
        let side = self.refs_beneath(&side_refs(id))?;
        self.change_refs(side.keys().map(|name| format!("delete {name}")).collect())?;
        let nothing = Saved::default();
        for submodule in self.submodules() {
            let path = submodule
                .root()
                .strip_prefix(self.root())
                .unwrap_or(self.root());
            let path = path.as_os_str().as_bytes();
            let inner = saved.submodules.iter().find(|(name, _)| name == path);
            let inner = inner.map_or(&nothing, |(_, inner)| inner);
            // If git cannot tell, it stays.
            if inner.holds_work()
                && or_rejected(self.uses(&submodule, id, saved, inner))?.unwrap_or(true)
            {
                discarded
                    .kept
                    .push(stays(&submodule, "the superproject's history points to it"));
            } else {
                discarded
                    .kept
                    .extend(submodule.delete_work(id, inner)?.kept);
            }
        }
        Ok(discarded)
    }

    /// Whether a commit here, merged by ams or by hand, points to the work in `submodule`.
    fn uses(&self, submodule: &Self, id: &AttemptId, saved: &Saved, inner: &Saved) -> Result<bool> {
        let since = |saved: &Saved| saved.base.as_ref().map(|base| format!("^{base}"));
        let list =
            offline(submodule.git()).args(["rev-list", &format!("--glob={}*", side_refs(id))]);
        let commits = list
            .args(&inner.commit)
            .args(since(inner))
            .args(["--"])
            .text()?;
        let sought: Vec<_> = commits
            .lines()
            .map(|id| format!("--find-object={id}"))
            .collect();
        if sought.is_empty() || sought.len() > SOUGHT_COMMITS {
            return Ok(!sought.is_empty());
        }
        let args = [
            "log",
            "--all",
            "--max-count=1",
            "--format=%H",
            "--diff-merges=separate",
            "--no-patch",
            "--no-renames",
            "--no-show-signature",
            "--ignore-submodules=none",
        ];
        let log = offline(self.git()).args(args).args(sought);
        Ok(!log.args(since(saved)).args(["--"]).text()?.is_empty())
    }
}
