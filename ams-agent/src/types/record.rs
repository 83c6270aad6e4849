//! The record of an attempt. Its JSON is a public contract, and holds no host path or secret.

use derive_more::Display;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::{Protocol, place};
use super::id::{AttemptId, RunId};
use super::review::{DataChange, Finding, Review, SchemaChange};
use super::title::Title;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize, JsonSchema)]
pub struct Record {
    pub version: u32,
    #[schemars(with = "String")]
    pub attempt_id: AttemptId,
    #[schemars(with = "String")]
    pub run_id: RunId,
    pub workspace_id: String,
    /// Null outside a repository.
    pub base_commit: Option<String>,
    /// Null without changes.
    pub branch: Option<String>,
    pub status: Status,
    pub outcome: Option<Outcome>,
    pub exit_code: Option<i32>,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
    pub policy_digest: String,
    pub denied: Vec<Denied>,
    pub schema_changes: Vec<SchemaChange>,
    /// The command's file name. Its arguments are left out: they may hold paths and secrets.
    pub program: String,
    /// The size of the work on `branch`.
    pub changes: Option<Changes>,
    /// What was weaker in the sandbox than ams can make it. Null if that is not known.
    pub confinement: Option<Vec<String>>,
    /// Whether its work could not be saved, and is in its workspace alone.
    #[serde(default)]
    pub unsaved: bool,
    /// What ams itself could not do. Null if only the command failed, or nothing did.
    #[serde(default)]
    pub failure: Option<String>,
    /// The attempt that this one continues. `branch`, `changes` and what is said of the database include its.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub parent: Option<AttemptId>,
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub title: Option<Title>,
    #[serde(default)]
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub data_changes: Vec<DataChange>,
    /// Its commands, in order. Empty in records of the first release.
    #[serde(default)]
    pub steps: Vec<StepRecord>,
    /// The branch that `ams push` sent its work to, such as `origin/ams/fix-a1`.
    #[serde(default)]
    pub pushed_to: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Display, Eq, PartialEq, Serialize, JsonSchema)]
#[display("{name}: {status}{}", exit_code.filter(|code| *code != 0).map(|code| format!(", with status {code}")).unwrap_or_default())]
pub struct StepRecord {
    pub name: String,
    pub status: StepStatus,
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, PartialEq, Serialize, JsonSchema)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Stopped,
    Interrupted,
    Skipped,
}

impl From<Status> for StepStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Preparing => Self::Pending,
            Status::Running => Self::Running,
            Status::Succeeded => Self::Succeeded,
            Status::Failed => Self::Failed,
            Status::TimedOut => Self::TimedOut,
            Status::Stopped => Self::Stopped,
            Status::Interrupted => Self::Interrupted,
        }
    }
}

impl Record {
    /// Of an attempt that starts now, and of which nothing else is known.
    pub fn new(id: AttemptId) -> Self {
        Self {
            version: VERSION,
            run_id: id.run.clone(),
            workspace_id: id.workspace_id(),
            attempt_id: id,
            base_commit: None,
            branch: None,
            status: Status::Preparing,
            outcome: None,
            exit_code: None,
            started_at: Timestamp::now(),
            finished_at: None,
            policy_digest: String::new(),
            denied: Vec::new(),
            schema_changes: Vec::new(),
            program: String::new(),
            changes: None,
            confinement: None,
            unsaved: false,
            failure: None,
            parent: None,
            title: None,
            findings: Vec::new(),
            data_changes: Vec::new(),
            steps: Vec::new(),
            pushed_to: None,
        }
    }

    /// What follows its id in a sentence.
    pub fn ending(&self) -> String {
        match (self.status, self.exit_code) {
            (Status::Failed, Some(code)) => format!("failed with status {code}"),
            (Status::TimedOut, _) => "timed out".to_owned(),
            (status @ (Status::Stopped | Status::Interrupted), _) => format!("was {status}"),
            (status, _) => status.to_string(),
        }
    }

    pub fn review(&self) -> Review {
        Review {
            changes: self.schema_changes.clone(),
            findings: self.findings.clone(),
            data_changes: self.data_changes.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, Hash, PartialEq, Serialize, JsonSchema)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Preparing,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Stopped,
    Interrupted,
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Preparing | Self::Running)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, PartialEq, Serialize, JsonSchema)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Merged,
    Reverted,
    Discarded,
}

#[derive(
    Clone, Copy, Debug, Default, Deserialize, Display, Eq, PartialEq, Serialize, JsonSchema,
)]
#[display("{files} file{} +{insertions} -{deletions}", if *files == 1 { "" } else { "s" })]
pub struct Changes {
    pub files: u64,
    pub insertions: u64,
    pub deletions: u64,
}

#[derive(Clone, Debug, Deserialize, Display, Eq, PartialEq, Serialize, JsonSchema)]
#[display("{}", place(host, *port, *protocol))]
pub struct Denied {
    pub host: String,
    pub port: Option<u16>,
    #[schemars(with = "String")]
    pub protocol: Protocol,
    pub reason: String,
    pub count: u64,
}

/// What `ams show` adds to the record of a running attempt.
#[derive(Debug, Deserialize, Serialize)]
pub struct Live {
    /// Where the caller finds the files that it works on.
    pub workspace: Option<String>,
    pub ports: Vec<Port>,
    /// The ids of its requests that wait for an answer.
    #[serde(default)]
    pub waiting: Vec<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Port {
    /// As the attempt knows it.
    pub port: u16,
    /// As everyone else on the machine does.
    pub outside: u16,
}
