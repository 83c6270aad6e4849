//! An agent's settings and login, copied in part into the attempt's scratch home.
//!
//! The attempt never gets the caller's own files, so it cannot plant a hook in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::agent_file::AgentFile;
use crate::profiles::{Table, merge};
use crate::types::settings::HomeFile;

const INSTRUCTIONS: &str = include_str!("../../../../policies/instructions.md");

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HomeFileCopy {
    /// Relative to the home. The extension tells JSON and TOML from plain text.
    pub path: String,
    /// The caller's variable that moves the file to another directory.
    moved_by: Option<String>,
    /// A login, which is left out where the gateway holds a key in its place.
    pub login: bool,
    /// The agent's own instructions, to which ams adds how to ask for a rule.
    instructions: bool,
    /// The top-level keys that are copied.
    keep: Vec<String>,
    /// The keys that are copied of `projects`, for the directories in and above the checkout.
    keep_of_projects: Vec<String>,
    /// JSON pointers to text that is emptied.
    blank: Vec<String>,
    /// Top-level keys that are always written, each with its value in JSON.
    set: BTreeMap<String, String>,
}

/// For whom the copies are made.
pub(super) struct Receiver<'a> {
    /// False for a tenant, which gets none of the caller's files.
    pub is_caller: bool,
    pub checkout: &'a [PathBuf],
}

impl HomeFileCopy {
    fn original(&self, to: &Receiver) -> Option<AgentFile> {
        AgentFile::find(&self.path, self.moved_by.as_deref()).filter(|_| to.is_caller)
    }

    /// Whether the caller has signed in there.
    pub fn holds_login(&self, to: &Receiver) -> bool {
        let table = self
            .original(to)
            .filter(|_| self.login)
            .and_then(|file| file.table().ok());
        table.is_some_and(|table| {
            self.keep
                .iter()
                .any(|key| table.get(key).is_some_and(Value::is_object))
        })
    }

    /// `added` are top-level keys that win over the caller's. The error names the caller's file.
    pub fn file(&self, to: &Receiver, added: Table) -> Result<Option<HomeFile>, String> {
        let original = self.original(to);
        let contents = match self.path.rsplit('.').next() {
            Some(format @ ("json" | "toml")) => {
                let mut table = self.filter(
                    original
                        .map(|file| file.table())
                        .transpose()?
                        .unwrap_or_default(),
                    to,
                );
                merge(&mut table, added);
                match format {
                    _ if table.is_empty() => None,
                    "json" => Some(Value::Object(table).to_string()),
                    _ => Some(
                        toml::to_string(&table)
                            .map_err(|error| format!("{}: {error}", self.path))?,
                    ),
                }
            }
            _ => {
                let text = original.map(|file| file.text()).transpose()?.flatten();
                match self.instructions {
                    true => Some(text.map(|text| text + "\n\n").unwrap_or_default() + INSTRUCTIONS),
                    false => text,
                }
            }
        };
        let path = self.path.clone().into();
        Ok(contents.map(|contents| HomeFile { path, contents }))
    }

    fn filter(&self, mut kept: Table, to: &Receiver) -> Table {
        let projects = self.projects(kept.remove("projects"), to);
        kept.retain(|key, _| self.keep.contains(key));
        kept.extend((!projects.is_empty()).then(|| ("projects".into(), projects.into())));
        let set = self
            .set
            .iter()
            .filter_map(|(key, json)| Some((key.clone(), serde_json::from_str(json).ok()?)));
        kept.extend(set);
        for (key, pointer) in self
            .blank
            .iter()
            .filter_map(|pointer| pointer.get(1..)?.split_once('/'))
        {
            if let Some(value) = kept.get_mut(key).and_then(|inner| inner.get_mut(pointer)) {
                *value = "".into();
            }
        }
        kept
    }

    /// What the caller has answered about this checkout, and nothing about any other.
    fn projects(&self, all: Option<Value>, to: &Receiver) -> Table {
        let Some(Value::Object(mut all)) = all else {
            return Table::new();
        };
        all.retain(|place, answers| {
            let is_ours =
                |root: &PathBuf| root.starts_with(place) || Path::new(place).starts_with(root);
            answers.as_object_mut().is_some_and(|answers| {
                answers.retain(|key, _| self.keep_of_projects.contains(key));
                !answers.is_empty() && to.checkout.iter().any(is_ours)
            })
        });
        all
    }
}
