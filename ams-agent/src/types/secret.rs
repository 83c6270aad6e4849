//! Secrets, which a policy names and never holds.

use std::path::PathBuf;
use std::{env, fmt, fs, io};

/// Has no `Display` and no `Serialize`, so that it cannot reach a message or a record by accident.
#[derive(Clone, Eq, PartialEq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: String) -> Self {
        Self(value)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// The value of a `*_env` or `*_file` key of the policy.
#[derive(Clone, Debug, Eq, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the policy names the variable {0}, which is not set or is empty: export it")]
    Unset(String),
    #[error("the policy names the file {0:?}, which cannot be read: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("the policy names the file {0:?}, which is empty: put the value in it")]
    Empty(PathBuf),
}

impl SecretSource {
    /// The value, without the byte-order mark and the line ending that editors add.
    pub fn read(&self) -> Result<Secret, SecretError> {
        let (text, if_empty) = match self {
            Self::Env(name) => (
                env::var(name).unwrap_or_default(),
                SecretError::Unset(name.clone()),
            ),
            Self::File(path) => (
                fs::read_to_string(path).map_err(|e| SecretError::Unreadable(path.clone(), e))?,
                SecretError::Empty(path.clone()),
            ),
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(if_empty),
            value => Ok(Secret(value.to_owned())),
        }
    }
}
