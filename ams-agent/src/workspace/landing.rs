//! What merging a branch would do now. `ams diff`, `show`, `report` and `merge` all ask this.

use std::path::Path;

use super::git::{but_not, pieces, text};
use super::listing::shown;
use super::quarantine::Quarantine;
use super::saved::UNCOMMITTED;
use super::{Patch, Repository, Result, WorkspaceError};
use crate::util::text::some_of;

/// Computing it changes nothing in the repository.
pub struct Landing {
    pub(super) quarantine: Quarantine,
    pub branch: String,
    pub tip: String,
    /// The checkout's branch, or `HEAD` when detached, and its commit.
    pub target: String,
    pub before: String,
    /// The latest commit that the target and the branch both have.
    pub merge_base: Option<String>,
    pub lands: Lands,
}

#[derive(PartialEq)]
pub enum Lands {
    /// The target has all of the branch.
    Nothing,
    FastForward,
    /// The merged tree.
    Tree(String),
    Conflict {
        files: String,
    },
}

impl Landing {
    /// `scratch` is a path for its working files, which go with it.
    pub fn of(checkout: &Repository, branch: &str, tip: &str, scratch: &Path) -> Result<Self> {
        Self::within(Quarantine::create(checkout, scratch)?, branch, tip)
    }

    pub(super) fn within(quarantine: Quarantine, branch: &str, tip: &str) -> Result<Self> {
        let (before, repository) = (quarantine.real.resolve(None)?, &quarantine.repository);
        let merge_base = repository.merge_base(&before, tip)?;
        let lands = match merge_base.as_deref() {
            Some(shared) if shared == tip => Lands::Nothing,
            Some(shared) if shared == before => Lands::FastForward,
            _ => {
                let git = repository
                    .git()
                    .words("merge-tree --write-tree --name-only --no-messages -z");
                let output = git.args([&before, tip]).output(&[0, 1])?;
                let mut fields = pieces(&output.stdout, 0);
                match fields.next().map(text) {
                    Some(tree) if output.status.success() => Lands::Tree(tree),
                    Some(_) => Lands::Conflict {
                        files: some_of(fields.map(shown)),
                    },
                    None => {
                        return Err(WorkspaceError::Git {
                            command: "merge-tree".into(),
                            message: text(&output.stderr),
                        });
                    }
                }
            }
        };
        Ok(Self {
            target: quarantine.real.current_branch()?,
            branch: branch.to_owned(),
            tip: tip.to_owned(),
            quarantine,
            before,
            merge_base,
            lands,
        })
    }

    /// Where the branch left the target. Without a shared commit, the target's own.
    pub(super) fn fork_point(&self) -> &String {
        self.merge_base.as_ref().unwrap_or(&self.before)
    }

    /// From what the target has to what it would have. With a conflict, what the branch brings.
    pub fn patch(&self) -> Result<Patch> {
        let (old, new) = match &self.lands {
            Lands::Nothing => (&self.before, &self.before),
            Lands::FastForward => (&self.before, &self.tip),
            Lands::Tree(tree) => (&self.before, tree),
            Lands::Conflict { .. } => (self.fork_point(), &self.tip),
        };
        Patch::between(&self.quarantine.repository, old, new)
    }

    /// For a squash that has no other message: the subjects of the branch's own commits.
    pub(super) fn summary(&self) -> Result<String> {
        let log = self
            .quarantine
            .git()
            .words("rev-list --reverse --no-merges --format=%x09%s");
        let lines = log
            .args([&self.tip, &format!("^{}", self.before), "--"])
            .lines()?;
        let subjects = lines.iter().filter_map(|line| line.strip_prefix('\t'));
        let mut subjects = subjects
            .filter(|subject| !subject.is_empty() && !subject.starts_with(UNCOMMITTED))
            .take(100);
        let first = subjects
            .next()
            .map_or_else(|| format!("Work of {}", self.branch), str::to_owned);
        Ok(format!(
            "{first}\n\n{}",
            String::from_iter(subjects.map(|subject| format!("- {subject}\n")))
        )
        .trim_end()
        .to_owned())
    }

    /// How many of the commits that land are not the attempt's own: those that its `base` has and
    /// the target lacks, and those that were added to the branch after it was `saved`.
    pub fn other_commits(&self, base: &str, saved: &str) -> Result<[usize; 2]> {
        let count = |tip: &str, without: &[&str]| {
            let list = self
                .quarantine
                .git()
                .words("rev-list --ignore-missing")
                .args([tip]);
            Ok(list.args(but_not(without)).args(["--"]).lines()?.len())
        };
        Ok([
            count(base, &[&self.before])?,
            count(&self.tip, &[&self.before, saved])?,
        ])
    }
}
