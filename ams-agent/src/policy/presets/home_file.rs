//! An agent's settings and instructions, copied in part into the attempt's scratch home.
//!
//! The attempt never gets the caller's own files, so it cannot plant a hook in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;
use serde_with::DeserializeFromStr;

use super::agent_files::{AgentFiles, InHome};
use super::set_up::SetUp;
use super::tables::{kept, only_at, render, value_at};
use super::withhold;
use crate::profiles::{Table, merge};
use crate::util::literals::without_literals;
use crate::util::text::some_of;

const INSTRUCTIONS: &str = include_str!("../../../../policies/instructions.md");

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct HomeFileCopy {
    /// Without `keep`, `set` or `by_directory` it is plain text.
    pub path: InHome,
    /// The caller's files that stand for it, of which the first that exists counts. Default: `path`.
    from: Vec<InHome>,
    /// Written in place of the caller's file.
    text: Option<String>,
    /// The agent's own instructions, to which ams adds how to ask for a rule.
    instructions: bool,
    /// The keys that are copied. `/` leads into a table.
    keep: Vec<String>,
    /// The keys that are copied of `projects`, for the directories in and above the checkout.
    keep_of_projects: Vec<String>,
    /// Its own keys are directories, of which those are copied.
    by_directory: bool,
    /// Keys that are always written. A list is added to the caller's.
    set: BTreeMap<String, Json>,
    /// The key of the table of MCP servers.
    mcp_servers: Option<String>,
    /// The keys beneath which commands and paths name more of the caller's files.
    names_files: Vec<String>,
}

#[derive(Debug, DeserializeFromStr)]
pub(super) struct Json(pub Value);

impl FromStr for Json {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unfit = |_| format!("write the value in JSON and in quotes, as in '\"{text}\"'");
        serde_json::from_str(text).map(Self).map_err(unfit)
    }
}

impl HomeFileCopy {
    fn original(&self, files: &AgentFiles) -> Option<PathBuf> {
        let names = self.from.iter().chain([&self.path]);
        names
            .filter_map(|name| files.find(name))
            .find(|path| path.symlink_metadata().is_ok())
    }

    fn is_table(&self) -> bool {
        !self.keep.is_empty() || !self.set.is_empty() || self.by_directory
    }

    /// The copy's contents, if there are any. `added` wins over the caller's keys. The error names
    /// the caller's file.
    pub fn contents(
        &self,
        files: &AgentFiles,
        added: Table,
        set_up: &mut SetUp,
    ) -> Result<Option<String>, String> {
        let original = self.original(files);
        if !self.is_table() {
            return self.plain(files, original.filter(|_| self.text.is_none()), set_up);
        }
        let own = original
            .as_deref()
            .map(|path| files.table(path))
            .transpose()?;
        let mut table = self.filter(&own.unwrap_or_default(), &files.context.paths);
        let mut withheld = Vec::new();
        withhold::from_table(&mut table, &[], &mut withheld);
        // A key that the gateway holds is not missing.
        withheld.retain(|way| value_at(&added, way).is_none());
        withheld.dedup();
        merge(&mut table, added);
        if let Some(file) = original {
            set_up.notices.extend((!withheld.is_empty()).then(|| format!(
                "the attempt's copy of {} lacks {}, which seems to hold a credential: have that read a variable, and list the variable under `secrets`",
                file.display(),
                some_of(withheld)
            )));
            self.note_what_it_names(&table, &file, set_up);
        }
        for (way, Json(value)) in &self.set {
            let value = match (value_at(&table, way), value) {
                (Some(Value::Array(own)), Value::Array(more)) => {
                    [own, more.clone()].concat().into()
                }
                (Some(one), Value::Array(more)) => [vec![one], more.clone()].concat().into(),
                _ => value.clone(),
            };
            merge(&mut table, only_at(way, value));
        }
        render(&self.path, table)
    }

    fn plain(
        &self,
        files: &AgentFiles,
        original: Option<PathBuf>,
        set_up: &mut SetUp,
    ) -> Result<Option<String>, String> {
        let mut contents = self.text.clone();
        if let Some(file) = original
            && let Some(own) = files.text(&file)?
        {
            let clean = without_literals(&own);
            set_up
                .notices
                .extend(clean.is_some().then(|| SetUp::withheld_from(&file)));
            set_up.importing.push((file, self.path.as_str().into()));
            contents = Some(clean.unwrap_or(own));
        }
        Ok(match self.instructions {
            true => Some(contents.map(|own| own + "\n\n").unwrap_or_default() + INSTRUCTIONS),
            false => contents,
        })
    }

    fn filter(&self, own: &Table, checkout: &[PathBuf]) -> Table {
        // What the caller has answered about this checkout, and nothing about any other.
        let is_ours = |(place, _): &(&String, &Value)| {
            let is_near =
                |root: &PathBuf| root.starts_with(place) || Path::new(place).starts_with(root);
            place.starts_with('/') && checkout.iter().any(is_near)
        };
        let mut kept = kept(own, &self.keep);
        let directories = own.iter().filter(|_| self.by_directory).filter(is_ours);
        kept.extend(directories.map(|(place, answer)| (place.clone(), answer.clone())));
        let projects = own
            .get("projects")
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        let projects = Table::from_iter(projects.filter(is_ours).filter_map(|(place, answers)| {
            let answers = self::kept(answers.as_object()?, &self.keep_of_projects);
            (!answers.is_empty()).then(|| (place.clone(), answers.into()))
        }));
        kept.extend((!projects.is_empty()).then(|| ("projects".into(), projects.into())));
        kept
    }

    fn note_what_it_names(&self, table: &Table, file: &Path, set_up: &mut SetUp) {
        let projects = table
            .get("projects")
            .and_then(Value::as_object)
            .into_iter()
            .flat_map(Table::values);
        for table in projects.filter_map(Value::as_object).chain([table]) {
            let servers = self
                .mcp_servers
                .as_ref()
                .and_then(|key| table.get(key)?.as_object());
            let is_on = |(_, server): &(&String, &Value)| {
                server["enabled"] != false && server["disabled"] != true
            };
            for (name, server) in servers.into_iter().flatten().filter(is_on) {
                set_up.add_server(name, server, file);
            }
            for value in self
                .names_files
                .iter()
                .filter_map(|way| value_at(table, way))
            {
                set_up.add_named(&value, file);
            }
        }
    }
}
