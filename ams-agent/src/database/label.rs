//! The mark on everything that ams makes on a server, by which it knows what it may delete.

use std::path::Path;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::types::id::AttemptId;
use crate::util::fs::stored_name;
use crate::util::random::random_hex;

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Label {
    pub attempt: AttemptId,
    /// Names the state directory: others may share the server, and know nothing of our attempts.
    pub owner: String,
    token: String,
}

impl Label {
    pub fn new(attempt: &AttemptId, state: &Path) -> io::Result<Self> {
        Ok(Self {
            attempt: attempt.clone(),
            owner: owner(state)?,
            token: random_hex::<6>()?,
        })
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (rest, token) = text.strip_prefix("ams-")?.rsplit_once('-')?;
        let (attempt, owner) = rest.rsplit_once('-')?;
        let is_token = token.len() == 12 && token.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_token.then_some(Self {
            attempt: attempt.parse().ok()?,
            owner: owner.to_owned(),
            token: token.to_owned(),
        })
    }

    /// Names the fork and its role. It is short, since Django and Rails add to it within 63 bytes.
    pub fn name(&self) -> String {
        format!("ams_{}", self.token)
    }

    pub fn reader(&self) -> String {
        format!("{}_reader", self.name())
    }

    pub fn shadow(&self) -> String {
        format!("{}_shadow", self.name())
    }

    /// Stands in for `postgres`, where tools connect in order to create and drop databases.
    pub fn maintenance(&self) -> String {
        format!("{}_lobby", self.name())
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ams-{}-{}-{}", self.attempt, self.owner, self.token)
    }
}

/// The state directory's own random name, made on first use.
pub fn owner(state: &Path) -> io::Result<String> {
    stored_name::<6>(&state.join("database-owner"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_reads_back_and_other_names_do_not() {
        let directory = tempfile::tempdir().unwrap();
        let state = directory.path();
        let label = Label::new(&"fix-login-a2".parse().unwrap(), state).unwrap();
        assert_eq!(label.owner, owner(state).unwrap());
        assert_eq!(Label::parse(&label.to_string()), Some(label));
        for name in [
            "main",
            "ams-x-a1",
            "ams-x-a1-me-too",
            "ams-x-me-0123456789ab",
        ] {
            assert_eq!(Label::parse(name), None, "{name}");
        }
    }
}
