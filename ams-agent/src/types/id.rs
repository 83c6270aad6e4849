//! The names of runs and attempts.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::str::FromStr;

use derive_more::Display;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::util::random::random_hex;

const MAX_RUN_ID: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum IdError {
    #[error(
        "{0:?} is not a run id: use 1 to {MAX_RUN_ID} letters, digits, '-' and '_', \
         not starting with '-'"
    )]
    Run(String),
    #[error("{0:?} is not an attempt id, such as fix-login-a1: `ams list` shows them")]
    Attempt(String),
}

/// Safe in a path, in a git ref and as a command's argument.
#[derive(
    Clone,
    Debug,
    DeserializeFromStr,
    Display,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd,
    SerializeDisplay,
)]
pub struct RunId(String);

impl RunId {
    pub fn random() -> std::io::Result<Self> {
        random_hex::<4>().map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RunId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let safe = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
        let fits = (1..=MAX_RUN_ID).contains(&text.len());
        if fits && text.bytes().all(safe) && !text.starts_with('-') {
            Ok(Self(text.to_owned()))
        } else {
            Err(IdError::Run(text.to_owned()))
        }
    }
}

/// `{run_id}-a{n}`.
#[derive(
    Clone,
    Debug,
    DeserializeFromStr,
    Display,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd,
    SerializeDisplay,
)]
#[display("{run}-a{number}")]
pub struct AttemptId {
    pub run: RunId,
    pub number: NonZeroU32,
}

impl AttemptId {
    pub fn workspace_id(&self) -> String {
        format!("workspace-{self}")
    }

    /// What tells a command which attempt it belongs to.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("AMS_ATTEMPT_ID", self.to_string().into()),
            ("AMS_RUN_ID", self.run.as_str().into()),
        ]
    }

    pub fn branch(&self) -> String {
        format!("ams/{self}")
    }
}

impl FromStr for AttemptId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let parse = || {
            let (run, number) = text.rsplit_once("-a")?;
            let (run, number) = (run.parse().ok()?, number.parse().ok()?);
            // One spelling for each id: no "+1" or "01".
            Some(Self { run, number }).filter(|id| id.to_string() == text)
        };
        parse().ok_or_else(|| IdError::Attempt(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unsafe_run_ids_are_refused() {
        for text in ["", "..", "a/b", "-rf", "a b", "é", &"a".repeat(129)] {
            assert!(text.parse::<RunId>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_attempt_id_splits_at_its_last_marker() {
        let id: AttemptId = "x-a1-a12".parse().unwrap();
        assert_eq!((id.run.as_str(), id.number.get()), ("x-a1", 12));
        for text in ["x", "x-a0", "x-a01", "x-a+1", "-a1"] {
            assert!(text.parse::<AttemptId>().is_err(), "{text}");
        }
    }
}
