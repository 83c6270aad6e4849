//! Which server and which keys an agent would use outside. Only the caller's own variables and files
//! have a say, and never the repository's.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::agent_file::AgentFile;
use crate::policy::caller::variable;
use crate::profiles::Table;
use crate::rules::SecretValue;
use crate::types::secret::{Secret, SecretSource};

/// The keys that the gateway holds in the agent's place.
#[derive(Deserialize)]
pub(super) struct Credentials {
    /// The variable that points the agent at another server than its preset's first host.
    pub endpoint: String,
    /// For each of the attempt's variables, the caller's variables that may hold its value.
    pub variables: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub sources: Vec<Source>,
    /// The variables that send the agent to a cloud which signs its requests, each with what to do.
    #[serde(default)]
    pub clouds: BTreeMap<String, String>,
}

/// A file that sets the agent's server or keys. A later one wins.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Source {
    /// Absolute, or relative to the home.
    pub path: String,
    moved_by: Option<String>,
    /// The key of a table of variables, which win over the caller's.
    pub variables: Option<String>,
    /// The key that names the server.
    pub endpoint: Option<String>,
    /// For each variable, the key that counts if it is not set and there is no login.
    pub keys: BTreeMap<String, String>,
    /// The key of a command that prints the API key.
    pub helper: Option<String>,
    /// The key of the list of API keys that the user has approved, by their last 20 characters.
    pub approvals: Option<String>,
    /// Whether it has codex's `model_provider` and `model_providers`.
    pub providers: bool,
}

impl Source {
    /// Whether it is the machine's file, of which the attempt needs no copy.
    pub fn is_read_inside(&self) -> bool {
        self.path.starts_with('/')
    }
}

/// The caller's sources, as they are now.
pub(super) struct Setup<'a> {
    pub files: Vec<(&'a Source, AgentFile, Table)>,
    /// Of a login, which a key in a file does not replace.
    has_login: bool,
}

/// A variable's value, and where it was found.
pub(super) struct Found {
    pub text: String,
    /// `None` for one that the attempt reads itself.
    pub secret: Option<SecretValue>,
}

impl<'a> Setup<'a> {
    /// The error names a file that could name another server.
    pub fn read(sources: &'a [Source], is_caller: bool, has_login: bool) -> Result<Self, String> {
        let mut files = Vec::new();
        for source in sources {
            if let Some(file) = AgentFile::find(&source.path, source.moved_by.as_deref()) {
                // A tenant gets none of the caller's files.
                let table = if is_caller || source.is_read_inside() {
                    file.table()?
                } else {
                    Table::new()
                };
                files.push((source, file, table));
            }
        }
        Ok(Self { files, has_login })
    }

    /// As the agent would see it.
    pub fn variable(&self, name: &str) -> Option<Found> {
        let set = self.last(|source, table| table.get(source.variables.as_ref()?)?.get(name));
        let exported = || {
            let secret = Some(SecretValue::At(SecretSource::Env(name.to_owned())));
            variable(name).map(|text| Found { text, secret })
        };
        let stored = || {
            self.last(|source, table| table.get(source.keys.get(name)?))
                .filter(|_| !self.has_login)
        };
        set.or_else(exported).or_else(stored)
    }

    pub fn endpoint(&self, variable: &str) -> Option<String> {
        let named = self.last(|source, table| table.get(source.endpoint.as_ref()?));
        named
            .or_else(|| self.variable(variable))
            .map(|found| found.text)
    }

    fn last<'t>(&'t self, pick: impl Fn(&Source, &'t Table) -> Option<&'t Value>) -> Option<Found> {
        self.files.iter().rev().find_map(|(source, file, table)| {
            let text = text_of(pick(source, table)?)?;
            let secret = (!source.is_read_inside()).then(|| in_file(file, &text));
            Some(Found { text, secret })
        })
    }
}

pub(super) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(super) fn in_file(file: &AgentFile, text: &str) -> SecretValue {
    SecretValue::Found(file.0.clone(), Secret::new(text.to_owned()))
}
