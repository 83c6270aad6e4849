//! An attempt's private state on its host: the paths, gates and handles that its record must not
//! hold. The record is derived from it.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::layout::StateDir;
use crate::database::Lease;
use crate::enforcer::protocol::Token;
use crate::store::ledger::Asker;
use crate::types::id::AttemptId;
use crate::types::record::{Changes, Denied, Outcome, Record, Status, StepRecord, StepStatus};
use crate::types::review::Review;
use crate::types::secret::SecretSource;
use crate::types::settings::SchemaGate;
use crate::util::path::StoredPath;
use crate::workspace::{HookWatch, Merge, Pool, Repository, Saved, Workspace, WorkspaceError};

/// Rises with any change to these types after a release, or to those that they hold.
pub const VERSION: u32 = 1;

/// A field that is missing must not read as "no fork" or "no work", so those are required.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub(super) version: u32,
    /// The record as the ledger first had it.
    first_record: Record,
    /// `None` for an attempt that works in place.
    #[serde(deserialize_with = "Option::deserialize")]
    pub repository: Option<RepositoryPaths>,
    /// The worktree that the workspace was made from, once another place stands in for it.
    moved_from: Option<StoredPath>,
    pub workspace_root: Option<StoredPath>,
    pub ledger: Option<SecretSource>,
    pub policy: PolicyChoice,
    pub gates: MergeGates,
    /// For an attempt that works in place.
    pub hooks: Option<HookWatch>,
    /// Of the run, and later of its latest merge check.
    pub scratch: Option<Scratch>,
    /// What was weaker; known once the sandbox stands.
    pub confinement: Option<Vec<String>>,
    /// The directories that the command could write, by their paths inside and outside.
    #[serde(default)]
    pub places: Vec<(StoredPath, StoredPath)>,
    /// The directory of the scratch home that holds the checkout, if one does.
    #[serde(default)]
    pub beside: Option<StoredPath>,
    /// The caller's files of which ams put copies there, relative to it.
    #[serde(default)]
    pub copies_beside: Vec<StoredPath>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub fork: Option<Lease>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub end: Option<End>,
    /// The work that is in the real repository now, and no longer in the workspace alone.
    #[serde(deserialize_with = "Option::deserialize")]
    pub saved: Option<Saved>,
    /// Why the work is still in the workspace alone, in words that name no path.
    pub unsaved: Option<String>,
    /// These two outlast a discard.
    pub has_branch: bool,
    pub changes: Option<Changes>,
    /// What was said at the end about hooks, and about work that is not on the branch.
    pub warnings: Vec<String>,
    /// What else was said of its files.
    #[serde(default)]
    pub notes: Vec<String>,
    /// A merge that may have landed, and whose health check may still be due.
    pub landing: Option<Merge>,
    /// The revert of that merge, which may have landed, and the failure that called for it.
    pub reverting: Option<(Merge, String)>,
    pub outcome: Option<Outcome>,
    /// `None` for an attempt of the first release.
    #[serde(default)]
    pub checkpoint: Option<Checkpoint>,
    /// What the attempts that it continues did to their databases.
    #[serde(default)]
    pub earlier_review: Review,
    /// The names of its commands, and how many of those have been started.
    #[serde(default)]
    pub steps: (Vec<String>, usize),
    /// The latest.
    #[serde(default)]
    pub pushed: Option<Push>,
}

#[derive(Deserialize, Serialize)]
pub struct Push {
    /// On the origin.
    pub branch: String,
    pub commit: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct RepositoryPaths {
    pub root: StoredPath,
    /// Outlives a linked worktree.
    pub common_dir: StoredPath,
}

/// What chose the attempt's policy, so that a merge check can have the same rules.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct PolicyChoice {
    pub file: Option<StoredPath>,
    pub allow: Vec<String>,
    pub presets: Vec<String>,
    #[serde(default)]
    pub read: Vec<StoredPath>,
    pub tenant: Option<String>,
    /// The path by which grants know its repository. Unknown for attempts of earlier releases.
    pub place: Option<StoredPath>,
}

/// What a policy demands of a merge.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct MergeGates {
    pub copy: Vec<PathBuf>,
    #[serde(default)]
    pub dependencies: bool,
    pub setup: Option<String>,
    pub validate: Option<String>,
    pub health: Option<String>,
    pub schema: Option<SchemaGate>,
    #[serde(default)]
    pub migrate: Option<String>,
}

/// What exists only while a sandbox does, and what recovery must find.
#[derive(Clone, Deserialize, Serialize)]
pub struct Scratch {
    pub cgroup: Token,
    pub tmp: StoredPath,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct End {
    pub status: Status,
    pub exit_code: Option<i32>,
    pub at: Timestamp,
    pub denied: Vec<Denied>,
    /// The step at which ams itself failed.
    pub failure: Option<String>,
}

impl End {
    pub fn now(status: Status, exit_code: Option<i32>, denied: Vec<Denied>) -> Self {
        Self {
            status,
            exit_code,
            at: Timestamp::now(),
            denied,
            failure: None,
        }
    }
}

impl Manifest {
    pub fn new(first_record: Record) -> Self {
        Self {
            version: VERSION,
            first_record,
            repository: None,
            moved_from: None,
            workspace_root: None,
            ledger: None,
            policy: PolicyChoice::default(),
            gates: MergeGates::default(),
            hooks: None,
            scratch: None,
            confinement: None,
            places: Vec::new(),
            beside: None,
            copies_beside: Vec::new(),
            fork: None,
            end: None,
            saved: None,
            unsaved: None,
            has_branch: false,
            changes: None,
            warnings: Vec::new(),
            notes: Vec::new(),
            landing: None,
            reverting: None,
            outcome: None,
            checkpoint: None,
            earlier_review: Review::default(),
            steps: Default::default(),
            pushed: None,
        }
    }

    /// The files whose edits `--dirty` took, if they went to its branch.
    pub fn saved_edits(&self) -> impl Iterator<Item = &Vec<u8>> {
        let with_work = self.saved.iter().filter(|saved| saved.commit.is_some());
        with_work.flat_map(|saved| &saved.dirty)
    }

    pub fn id(&self) -> &AttemptId {
        &self.first_record.attempt_id
    }

    pub fn base_commit(&self) -> Option<&str> {
        self.first_record.base_commit.as_deref()
    }

    /// The commit that its workspace was given.
    pub fn start_commit(&self) -> Option<&str> {
        self.earlier_work().or(self.base_commit())
    }

    pub fn earlier_work(&self) -> Option<&str> {
        self.checkpoint.as_ref()?.earlier_work.as_deref()
    }

    /// The commit beneath the `saved` work, and beneath that of the attempts which it continues.
    pub fn base_of<'a>(&'a self, saved: &'a Saved) -> Option<&'a str> {
        let own = saved
            .base
            .as_deref()
            .filter(|own| Some(*own) != self.earlier_work());
        own.or(self.base_commit())
    }

    /// The worktree that it was started in, if another place stands in for that now.
    pub fn first_root(&self) -> Option<&Path> {
        self.moved_from.as_deref()
    }

    /// The one place where a record is derived, for live and recovered attempts alike.
    pub fn record(&self) -> Record {
        let mut record = Record {
            branch: self.has_branch.then(|| self.id().branch()),
            changes: self.changes,
            confinement: self.confinement.clone(),
            outcome: self.outcome,
            pushed_to: self
                .pushed
                .as_ref()
                .map(|push| format!("origin/{}", push.branch)),
            unsaved: self.unsaved.is_some(),
            failure: self
                .unsaved
                .clone()
                .or_else(|| self.end.as_ref()?.failure.clone()),
            ..self.first_record.clone()
        };
        if let Some(end) = self.end.clone() {
            (record.status, record.exit_code) = (end.status, end.exit_code);
            (record.finished_at, record.denied) = (Some(end.at), end.denied);
            if self.fork.is_some() || self.earlier_review != Review::default() {
                let mut review = self.earlier_review.clone();
                review.extend(self.fork.as_ref().map(Lease::review).unwrap_or_default());
                Review {
                    changes: record.schema_changes,
                    findings: record.findings,
                    data_changes: record.data_changes,
                } = review;
            }
        } else if self.confinement.is_some() {
            record.status = Status::Running;
        }
        let (names, started) = &self.steps;
        // Each starts only when the one before has succeeded.
        let step = |(name, number): (&String, usize)| {
            let (status, exit_code) = match number.cmp(started) {
                Ordering::Less => (StepStatus::Succeeded, Some(0)),
                Ordering::Equal => (record.status.into(), record.exit_code),
                Ordering::Greater if record.status.is_final() => (StepStatus::Skipped, None),
                Ordering::Greater => (StepStatus::Pending, None),
            };
            StepRecord {
                name: name.clone(),
                status,
                exit_code,
            }
        };
        record.steps = names.iter().zip(1..).map(step).collect();
        record
    }

    /// The final record of an attempt that got a row, and no manifest.
    pub fn unstarted(first_record: Record, end: End) -> Record {
        let mut manifest = Self::new(first_record);
        manifest.end = Some(end);
        manifest.record()
    }

    /// Takes the word of a record that knows more than this does.
    pub fn adopt(&mut self, record: Record) {
        self.end = record.finished_at.map(|at| End {
            at,
            failure: record.failure.clone().filter(|_| !record.unsaved),
            ..End::now(record.status, record.exit_code, record.denied.clone())
        });
        (self.has_branch, self.changes) = (record.branch.is_some(), record.changes);
        self.confinement.clone_from(&record.confinement);
        self.outcome = record.outcome;
        self.unsaved = record.failure.clone().filter(|_| record.unsaved);
        self.first_record = record;
    }

    pub fn asker(&self) -> Asker {
        Asker {
            attempt_id: Some(self.id().clone()),
            tenant: self.policy.tenant.clone(),
            repo: self
                .policy
                .place
                .as_ref()
                .map(|place| place.display().to_string()),
        }
    }

    pub fn holds_fork(&self) -> bool {
        self.fork.as_ref().is_some_and(Lease::holds)
    }

    pub fn pool(&self, state: &StateDir) -> Pool {
        Pool::new(state.root(), self.workspace_root.as_deref())
    }

    /// The directory of the attempt's workspace, which may or may not exist.
    pub fn slot(&self, state: &StateDir) -> PathBuf {
        self.pool(state).slot(&self.id().workspace_id())
    }

    /// Whether its repository is gone, and `here` has what the attempt needs of it.
    pub fn has_moved_to(&self, here: &Repository) -> bool {
        let saved = self
            .saved
            .as_ref()
            .and_then(|saved| saved.commit.as_deref());
        let is_gone =
            |paths: &RepositoryPaths| matches!(paths.open(), Err(WorkspaceError::Gone(_)));
        // A tenant's work stays out of whatever repository the operator happens to be in.
        self.policy.tenant.is_none()
            && self.repository.as_ref().is_some_and(is_gone)
            && (saved.or(self.start_commit()))
                .is_some_and(|commit| here.has_commit(commit).unwrap_or(false))
    }

    pub fn move_to(&mut self, here: &Repository) {
        let old = self.repository.replace(RepositoryPaths::of(here));
        self.moved_from = self.moved_from.take().or(old.map(|paths| paths.root));
    }

    /// The attempt's own workspace, with its repository opened anew.
    pub fn reopen_workspace(&self, state: &StateDir) -> Result<Option<Workspace>, WorkspaceError> {
        let reopen = |paths: &RepositoryPaths| {
            let (name, tenant) = (self.id().workspace_id(), self.policy.tenant.as_deref());
            let root = self.moved_from.as_ref().unwrap_or(&paths.root);
            Ok((self.pool(state)).workspace_of(root, &name, paths.open()?, tenant))
        };
        self.repository.as_ref().map(reopen).transpose()
    }
}

impl RepositoryPaths {
    pub fn of(repository: &Repository) -> Self {
        Self {
            root: repository.root().into(),
            common_dir: repository.common_dir().into(),
        }
    }

    /// If the worktree that the attempt started in is gone, the main one stands in.
    pub fn open(&self) -> Result<Repository, WorkspaceError> {
        let common_dir: &Path = &self.common_dir;
        match Repository::open(&self.root) {
            Ok(same) if same.common_dir() == common_dir => Ok(same),
            other => Repository::open_main(common_dir).map_or(other, Ok),
        }
    }
}
