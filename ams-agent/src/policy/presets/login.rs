//! The caller's subscription login. The attempt gets a copy that cannot be renewed, so that it cannot
//! end the caller's own. ams signs nobody in: it only copies what the caller's agent has written.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::agent_files::{AgentFiles, InHome, table, text};
use super::tables::{kept, only_at, render, value_at};
use crate::profiles::{Table, merge};

#[derive(Debug, Deserialize)]
pub(super) struct LoginFile {
    pub path: InHome,
    /// The keys that are copied. `/` leads into a table.
    keep: Vec<String>,
    /// The key of the access token.
    token: String,
    /// The key of the refresh token, which is emptied.
    refresh_token: String,
    /// The key of the time at which it ends, in milliseconds. Default: the token is a JWT, and says.
    #[serde(default)]
    expires: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Login {
    /// The caller's file.
    pub original: PathBuf,
    file: &'static LoginFile,
}

impl LoginFile {
    /// `None` unless the caller has signed in there.
    pub fn find(&'static self, files: &AgentFiles) -> Result<Option<(Login, Table)>, String> {
        let Some(original) = files
            .find(&self.path)
            .filter(|path| !files.context.controls(path))
        else {
            return Ok(None);
        };
        let copy = self.copy_of(&*files.table(&original)?);
        Ok(copy.map(|copy| {
            (
                Login {
                    original,
                    file: self,
                },
                copy,
            )
        }))
    }

    fn copy_of(&self, own: &Table) -> Option<Table> {
        value_at(own, &self.token).filter(Value::is_string)?;
        let mut copy = kept(own, &self.keep);
        merge(&mut copy, only_at(&self.refresh_token, "".into()));
        Some(copy)
    }

    /// `None` if it does not say.
    pub fn end_of(&self, login: &Table) -> Option<Timestamp> {
        if let Some(key) = &self.expires {
            return Timestamp::from_millisecond(value_at(login, key)?.as_i64()?).ok();
        }
        let token = value_at(login, &self.token)?;
        let claims = BASE64_URL_SAFE_NO_PAD
            .decode(token.as_str()?.split('.').nth(1)?)
            .ok()?;
        Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?).ok()
    }
}

impl Login {
    /// Relative to the home.
    pub fn name(&self) -> &str {
        &self.file.path
    }

    /// The attempt's copy of the file as it is now. `None` while that holds no login.
    pub fn contents(&self) -> Result<Option<String>, String> {
        let own = table(
            &self.original,
            &text(&self.original)?.unwrap_or_default(),
            false,
        )?;
        render(self.name(), self.file.copy_of(&own).unwrap_or_default())
    }
}
