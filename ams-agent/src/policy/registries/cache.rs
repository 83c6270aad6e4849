//! Answers that are slow to get, cached in the state directory.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::store::layout::StateDir;
use crate::util::fs::{create_private, replace};

const LIFE: SignedDuration = SignedDuration::from_hours(24);
/// So that a machine without a network does not wait at every start.
const RETRY: SignedDuration = SignedDuration::from_mins(1);

#[derive(Deserialize, Serialize)]
struct Cached<T> {
    good_until: Timestamp,
    answer: Result<T, String>,
}

pub struct Cache<'a> {
    state: &'a StateDir,
    path: PathBuf,
}

impl<'a> Cache<'a> {
    /// `question` holds everything on which the answer depends.
    pub fn new(state: &'a StateDir, question: &str) -> Self {
        let name = hex::encode(Sha256::digest(question));
        let path = state.registries().join(name);
        Self { state, path }
    }

    /// The cached answer, however old.
    pub fn peek<T: DeserializeOwned>(&self) -> Option<T> {
        self.read()?.answer.ok()
    }

    /// Asks when the cached answer is old, and falls back on it when asking fails.
    pub fn get<T: DeserializeOwned + Serialize>(
        &self,
        ask: impl FnOnce() -> anyhow::Result<T>,
    ) -> Result<T, String> {
        let now = Timestamp::now();
        let old = match self.read() {
            Some(cached) if cached.good_until > now => return cached.answer,
            old => old.and_then(|cached| cached.answer.ok()),
        };
        let (life, answer) = match ask() {
            Ok(answer) => (LIFE, Ok(answer)),
            Err(error) => (RETRY, old.ok_or(format!("{error:#}"))),
        };
        let cached = Cached {
            good_until: now + life,
            answer,
        };
        // Without the cache, the next start only asks again.
        let _ = self.write(&cached);
        cached.answer
    }

    fn read<T: DeserializeOwned>(&self) -> Option<Cached<T>> {
        serde_json::from_slice(&fs::read(&self.path).ok()?).ok()
    }

    fn write(&self, cached: &impl Serialize) -> io::Result<()> {
        let text = serde_json::to_vec(cached)?;
        create_private(&self.state.registries())?;
        replace(&self.path, 0o600, |file| file.write_all(&text))
    }
}
