//! What was asked for. The command line and the API both make one of these.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::policy::Options;
use crate::types::id::{AttemptId, RunId};
use crate::types::title::Title;

/// A server sends it to whichever ams is installed by then, so a new field needs a default.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunSpec {
    /// Run in order, up to the first that fails.
    pub commands: Vec<Vec<OsString>>,
    /// One for each command, or none.
    pub steps: Vec<StepSpec>,
    /// A tenant's variables. They exist inside the sandbox alone.
    pub env: BTreeMap<String, String>,
    pub fail_on_refusal: bool,
    pub policy: Options,
    pub timeout: Option<Duration>,
    /// Default: the current directory.
    pub repo: Option<PathBuf>,
    pub dirty: bool,
    pub here: bool,
    /// Random if there is none.
    pub run_id: Option<RunId>,
    pub no_db: bool,
    pub title: Option<Title>,
    /// With this, there need be no command.
    pub continues: Option<Continuing>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct StepSpec {
    pub name: String,
    pub stdin: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Continuing {
    /// An attempt or a run. Default: the latest attempt on the present repository.
    pub name: Option<String>,
    pub resets_options: bool,
}

/// What a server hears as soon as the attempt has an id, or cannot have one.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Started {
    As(AttemptId),
    AtCapacity,
    Failed(String),
}

impl RunSpec {
    pub fn program(&self) -> &OsStr {
        let mut words = self.commands.iter().flatten();
        words.next().map_or("".as_ref(), OsString::as_os_str)
    }
}
