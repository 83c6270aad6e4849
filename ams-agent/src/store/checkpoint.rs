//! What the manifest keeps so that an attempt can be continued.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::util::path::StoredPath;

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    /// Where it was started.
    pub directory: StoredPath,
    pub options: KeptOptions,
    /// `None` without a known agent.
    pub resume: Option<Resume>,
    /// The commit that it was given, if that holds the work of earlier attempts.
    pub earlier_work: Option<String>,
    pub session: Option<Session>,
    /// Where its ignored files are, if it had any. Until it has run, those are its parent's.
    pub ignored: Option<StoredPath>,
}

impl Checkpoint {
    /// Whether `ams continue` alone would go on with a conversation.
    pub fn can_resume(&self) -> bool {
        self.resume.is_some() && self.session.as_ref().is_some_and(|kept| kept.has_files)
    }
}

/// The parts of the command that resumes an agent's conversation.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    pub program: OsString,
    pub words: Vec<String>,
    pub options: Vec<OsString>,
}

/// Those that the policy's choice does not hold.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct KeptOptions {
    pub env: Vec<String>,
    /// The variables whose values were not stored, since they seem to be credentials.
    pub withheld: Vec<String>,
    pub write: Vec<StoredPath>,
    pub permissive: bool,
    #[serde(default)]
    pub ask: bool,
    #[serde(default)]
    pub fail_on_refusal: bool,
    pub timeout: Option<Duration>,
    pub dirty: bool,
    pub no_db: bool,
}

/// The files in which agents keep their conversations.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Session {
    /// Of its directory among the stored sessions.
    pub name: String,
    /// Patterns, relative to the home.
    pub paths: Vec<String>,
    pub has_files: bool,
}
