//! One of an agent's own files, where the caller has it.

use std::path::PathBuf;

use serde_json::Value;

use crate::policy::caller::{absolute_path_in, in_home};
use crate::profiles::Table;
use crate::util::fs::if_present;
use crate::util::text::decode;

pub struct AgentFile(pub PathBuf);

impl AgentFile {
    /// `path` starts in the home, unless the variable `moved_by` names another directory for it.
    pub fn find(path: &str, moved_by: Option<&str>) -> Option<Self> {
        let name = path.rsplit('/').next()?;
        let moved = moved_by
            .and_then(absolute_path_in)
            .map(|directory| directory.join(name));
        moved.or_else(|| in_home(path)).map(Self)
    }

    /// The error names the file. `None` if it is missing.
    pub fn text(&self) -> Result<Option<String>, String> {
        let bytes = if_present(std::fs::read(&self.0));
        let bytes =
            bytes.map_err(|error| format!("{} cannot be read: {error}", self.0.display()))?;
        Ok(bytes.map(|bytes| decode(&bytes).into_owned()))
    }

    /// Empty if it is missing. The error has none of a parser's words, which could quote a key.
    pub fn table(&self) -> Result<Table, String> {
        let Some(text) = self.text()?.filter(|text| !text.trim().is_empty()) else {
            return Ok(Table::new());
        };
        let parsed = match self.0.extension().is_some_and(|end| end == "toml") {
            true => toml::from_str(&text).map_err(|error| {
                let before = error.span().and_then(|span| text.get(..span.start));
                before.map_or(1, |before| before.split('\n').count())
            }),
            false => serde_json::from_str(&text).map_err(|error| error.line()),
        };
        let mut table: Table =
            parsed.map_err(|line| format!("{}:{line} cannot be parsed", self.0.display()))?;
        // codex's: the chosen profile's keys win.
        let profile = table.get("profile").and_then(Value::as_str);
        let chosen = profile.and_then(|name| table.get("profiles")?.get(name)?.as_object());
        table.extend(chosen.cloned().unwrap_or_default());
        Ok(table)
    }
}
