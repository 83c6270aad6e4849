//! What the caller has added to an agent: skills, commands, plugins, hooks and MCP servers.
//! `sandbox/environment/agents.rs` brings the files.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::agent_files::{AgentFiles, InHome};
use super::login::Login;
use crate::rules::Rule;

/// Where an agent keeps them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SetUpPaths {
    /// Files and directories of the caller's own making.
    copies: Vec<InHome>,
    /// Directories of what the agent has downloaded. Each entry is shown read-only.
    installs: Vec<InHome>,
    /// Patterns beneath those entries, for files that are hidden if they hold a credential.
    secrets: Vec<String>,
}

/// Each pair is the caller's path, and its name in the scratch home.
#[derive(Clone, Debug, Default)]
pub struct SetUp {
    /// Whether the command is about this agent, so that what it lacks is worth a line.
    pub is_in_use: bool,
    pub notices: Vec<String>,
    /// The agent's own directories.
    pub homes: Vec<PathBuf>,
    pub copies: Vec<(PathBuf, PathBuf)>,
    pub installs: Vec<(PathBuf, PathBuf)>,
    pub secrets: Vec<String>,
    /// Instructions, which may import more with `@PATH`.
    pub importing: Vec<(PathBuf, PathBuf)>,
    /// The words of commands, each with the file that it stands in.
    pub named: Vec<(String, PathBuf)>,
    /// The MCP servers on the network, by name.
    pub remote: Vec<(String, Rule)>,
    pub login: Option<Login>,
}

impl SetUpPaths {
    pub fn find(&self, files: &AgentFiles) -> SetUp {
        let found = |names: &[InHome]| {
            let pair = |name: &InHome| Some((files.find(name)?, PathBuf::from(name.as_str())));
            Vec::from_iter(names.iter().filter_map(pair))
        };
        let copies = found(&self.copies);
        SetUp {
            homes: copies
                .iter()
                .filter_map(|(path, _)| Some(path.parent()?.to_owned()))
                .collect(),
            copies,
            installs: found(&self.installs),
            secrets: self.secrets.clone(),
            ..SetUp::default()
        }
    }
}

impl SetUp {
    pub fn withheld_from(file: &Path) -> String {
        format!(
            "the attempt's copy of {} lacks what seems to be a credential: have that read a variable, and list the variable under `secrets`",
            file.display()
        )
    }

    pub(super) fn add_server(&mut self, name: &str, server: &Value, file: &Path) {
        let url = ["url", "httpUrl"]
            .iter()
            .find_map(|key| server[key].as_str());
        // One with a variable in its host is explained when it is refused.
        let origin = url.and_then(|url| Rule::for_origin(&url.parse().ok()?).ok());
        self.remote
            .extend(origin.map(|rule| (name.to_owned(), rule)));
        for key in ["command", "args"] {
            self.add_named(&server[key], file);
        }
    }

    pub(super) fn add_named(&mut self, value: &Value, file: &Path) {
        match value {
            Value::String(text) => {
                // It is one path, or a command line.
                let words = shell_words::split(text)
                    .ok()
                    .filter(|_| !Path::new(text).exists());
                let words = words.unwrap_or_else(|| vec![text.clone()]).into_iter();
                let paths = words.filter(|word| word.contains('/'));
                self.named.extend(paths.map(|word| (word, file.to_owned())));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_named(item, file)),
            Value::Object(table) => table.values().for_each(|item| self.add_named(item, file)),
            _ => {}
        }
    }
}
