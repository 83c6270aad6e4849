//! Deleting what an attempt saved, and nothing else.

use std::os::unix::ffi::OsStrExt;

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
    /// `bases` are the commits that this repository's unsaved attempts started from.
    pub fn delete_work(
        &self,
        id: &AttemptId,
        saved: &Saved,
        bases: &[String],
    ) -> Result<Discarded> {
        let (branch, mut deleted, mut kept) = (id.branch(), None, Vec::new());
        let stays = |repository: &Self, why: &str| {
            let root = repository.root().display();
            format!("{branch} stays in {root}, since {why}")
        };
        if let Some(tip) = self.branch_tip(&branch)? {
            // The caller may have added to it, to resolve a conflict.
            let contains = |commit| {
                // Git rejects a commit that it no longer has, which the branch then does not contain.
                or_rejected(self.is_ancestor(commit, &tip)).map(|answer| answer == Ok(true))
            };
            if saved.commit.as_deref().map_or(Ok(false), contains)? {
                // Unlike `update-ref`, this refuses a branch that is checked out.
                let delete = self.git().words("branch --delete --force");
                delete.args([&branch]).run()?;
                deleted = Some(tip);
            } else {
                kept.push(stays(self, "it is not what the attempt saved"));
            }
        }
        let side = self.refs_beneath(&side_refs(id))?;
        self.change_refs(side.keys().map(|name| format!("delete {name}")).collect())?;
        self.release_packs(&id.to_string())?;
        if let Some(pack) = saved
            .pack
            .as_ref()
            .filter(|_| deleted.is_some() || !side.is_empty())
        {
            // An attempt that started from this work has no ref to keep it.
            let list = self
                .git()
                .offline()
                .words("rev-list --max-count=1 --ignore-missing");
            if list.args(bases).words("--not --all --").text()?.is_empty() {
                self.expire_pack(pack)?;
            }
        }
        let nothing = Saved::default();
        for submodule in self.submodules() {
            let path = submodule.root().strip_prefix(self.root());
            let path = path.unwrap_or(self.root()).as_os_str().as_bytes();
            let inner = saved.submodules.iter().find(|(name, _)| name == path);
            let inner = inner.map_or(&nothing, |(_, inner)| inner);
            // If git cannot tell, it stays.
            if inner.holds_work()
                && or_rejected(self.uses(&submodule, id, saved, inner, bases))?.unwrap_or(true)
            {
                kept.push(stays(&submodule, "the superproject's history points to it"));
            } else {
                kept.extend(submodule.delete_work(id, inner, bases)?.kept);
            }
        }
        Ok(Discarded { tip: deleted, kept })
    }

    /// Whether a commit here, merged by ams or by hand, points to the work in `submodule`.
    fn uses(
        &self,
        submodule: &Self,
        id: &AttemptId,
        saved: &Saved,
        inner: &Saved,
        bases: &[String],
    ) -> Result<bool> {
        let since = |saved: &Saved| saved.base.as_ref().map(|base| format!("^{base}"));
        let side = format!("--glob={}*", side_refs(id));
        let list = submodule.git().offline().args(["rev-list", &side]);
        let list = list.args(&inner.commit).args(since(inner));
        let commits = list.args(["--"]).text()?;
        let sought = commits.lines().map(|id| format!("--find-object={id}"));
        let sought: Vec<_> = sought.collect();
        if sought.is_empty() || sought.len() > SOUGHT_COMMITS {
            return Ok(!sought.is_empty());
        }
        let log = (self.git().offline())
            .words("log --all --ignore-missing --max-count=1 --format=%H --diff-merges=separate --no-patch")
            .words("--no-renames --no-show-signature --ignore-submodules=none")
            .args(sought)
            .args(bases);
        Ok(!log.args(since(saved)).args(["--"]).text()?.is_empty())
    }
}
