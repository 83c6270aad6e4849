//! An agent's settings and login, copied in part into the attempt's scratch home.
//!
//! The attempt never gets the caller's own files, so it cannot plant a hook in them.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::policy::caller::{absolute_path_in, in_home};
use crate::types::settings::HomeFile;
use crate::util::text::decode;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HomeFileCopy {
    /// Relative to the home. The extension tells JSON and TOML from plain text.
    path: String,
    /// The caller's variable that moves the file to another directory.
    moved_by: Option<String>,
    /// A login, which is left out where the gateway holds a key in its place.
    pub login: bool,
    /// The top-level keys that are copied.
    keep: Vec<String>,
    /// A top-level JSON key that may hold an API key, which belongs in the variable of that name.
    api_key: Option<String>,
    /// JSON pointers to text that is emptied.
    blank: Vec<String>,
    /// Top-level keys that are always written, each with its value in JSON.
    set: BTreeMap<String, String>,
}

impl HomeFileCopy {
    /// With `personal` false, nothing of the caller's is read.
    fn original(&self, personal: bool) -> Option<String> {
        let name = self.path.rsplit('/').next()?;
        let moved = self.moved_by.as_deref().and_then(absolute_path_in);
        let original = moved
            .map(|directory| directory.join(name))
            .or_else(|| in_home(&self.path));
        let bytes = fs::read(original.filter(|_| personal)?).ok()?;
        Some(decode(&bytes).into_owned())
    }

    /// How to supply an API key that the caller's file holds, and that the copy lacks.
    pub fn notice(&self, personal: bool) -> Option<String> {
        let name = self.api_key.as_ref()?;
        let original: Value = serde_json::from_str(&self.original(personal)?).ok()?;
        original.get(name)?.as_str().filter(|key| !key.is_empty())?;
        Some(format!(
            "the API key in {} stays outside the attempt: export it as {name}, and the gateway puts it in",
            self.path
        ))
    }

    pub fn file(&self, personal: bool) -> Option<HomeFile> {
        let text = self.original(personal);
        let json = |text: String| serde_json::from_str(&text).ok();
        let toml = |text: String| toml::from_str(&text).ok();
        let contents = match self.path.rsplit('.').next() {
            Some("json") => self.filter(text.and_then(json))?.to_string(),
            Some("toml") => toml::to_string(&self.filter(text.and_then(toml))?).ok()?,
            _ => text?,
        };
        Some(HomeFile {
            path: self.path.clone().into(),
            contents,
        })
    }

    fn filter(&self, original: Option<Map<String, Value>>) -> Option<Value> {
        let mut kept = original.unwrap_or_default();
        kept.retain(|key, _| self.keep.contains(key));
        for (key, json) in &self.set {
            kept.insert(key.clone(), serde_json::from_str(json).ok()?);
        }
        let mut kept = (!kept.is_empty()).then_some(Value::Object(kept))?;
        for pointer in &self.blank {
            if let Some(value) = kept.pointer_mut(pointer) {
                *value = "".into();
            }
        }
        Some(kept)
    }
}
