//! The state directory, and the layout beneath it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::Context;
use tempfile::TempDir;

use super::events;
use crate::types::event::Event;
use crate::types::id::AttemptId;
use crate::util::fs::{create_private, entries};

const ATTEMPTS: &str = "attempts";
const DOSSIERS: &str = "dossiers-1";
const LIVE: &str = "live";
const SCRATCH: &str = "scratch";

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("there is no place for the state, since HOME is not set: set AMS_STATE_DIR")]
    Nowhere,
    #[error(
        "the state directory {0} cannot be made: {1}; set AMS_STATE_DIR to a place you can write"
    )]
    Unusable(PathBuf, io::Error),
}

/// A directory that exists, by its canonical path.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// `AMS_STATE_DIR`, else `$XDG_STATE_HOME/ams`, else `~/.local/state/ams`.
    pub fn from_env() -> Result<Self, StateError> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let xdg = variable("XDG_STATE_HOME").map(PathBuf::from);
        let base = xdg
            .filter(|path| path.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".local/state")));
        let chosen = variable("AMS_STATE_DIR").map(PathBuf::from);
        let path = chosen.or(base.map(|base| base.join("ams")));
        Self::at(&path.ok_or(StateError::Nowhere)?)
    }

    /// Makes the directory if it is missing.
    pub fn at(path: &Path) -> Result<Self, StateError> {
        let made = create_private(path).and_then(|()| path.canonicalize());
        made.map(Self)
            .map_err(|error| StateError::Unusable(path.to_owned(), error))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// A directory for one part's own files, made if it is missing.
    pub fn area(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.0.join(name);
        create_private(&path).map(|()| path)
    }

    pub fn ledger_file(&self) -> PathBuf {
        self.0.join("ledger.sqlite")
    }

    /// Holds the attempt's manifest, lock and control socket.
    pub fn attempt_dir(&self, id: &AttemptId) -> PathBuf {
        self.0.join(ATTEMPTS).join(id.to_string())
    }

    /// Where [`Self::attempt_dir`] is filled before it gets its name.
    pub fn attempt_draft(&self, id: &AttemptId) -> PathBuf {
        self.0.join(ATTEMPTS).join(format!(".{id}"))
    }

    pub fn dossier(&self, id: &AttemptId) -> PathBuf {
        self.0.join(DOSSIERS).join(id.to_string())
    }

    /// Whether this host has more of the attempt than its record.
    pub fn has(&self, id: &AttemptId) -> bool {
        self.attempt_dir(id).exists() || self.dossier(id).exists()
    }

    /// Holds a sandbox's scratch directories. While it exists, something is left to clear up.
    pub fn live_dir(&self, id: &AttemptId) -> PathBuf {
        self.0.join(LIVE).join(id.to_string())
    }

    pub fn caches(&self) -> PathBuf {
        self.0.join("caches")
    }

    pub fn sessions(&self) -> PathBuf {
        self.0.join("sessions")
    }

    /// The conversations of one attempt, or of one directory.
    pub fn session(&self, name: &str) -> PathBuf {
        self.sessions().join(name)
    }

    pub fn forks(&self) -> PathBuf {
        self.0.join("forks")
    }

    /// The files of an attempt's `local` or `sqlite` fork.
    pub fn fork(&self, id: &AttemptId) -> PathBuf {
        self.forks().join(id.to_string())
    }

    /// A directory for working files. It goes when dropped, or else with `ams gc`.
    pub fn new_scratch(&self) -> io::Result<TempDir> {
        TempDir::new_in(self.area(SCRATCH)?)
    }

    pub fn scratches(&self) -> io::Result<Vec<PathBuf>> {
        entries(&self.0.join(SCRATCH))
    }

    /// The cached answers of package clients and registries.
    pub fn registries(&self) -> PathBuf {
        self.0.join("registries")
    }

    /// All that this host has.
    pub fn attempts(&self) -> io::Result<BTreeSet<AttemptId>> {
        Ok(&self.attempts_in(ATTEMPTS)? | &self.attempts_in(DOSSIERS)?)
    }

    /// Those that have a [`Self::live_dir`].
    pub fn live_attempts(&self) -> io::Result<BTreeSet<AttemptId>> {
        self.attempts_in(LIVE)
    }

    fn attempts_in(&self, area: &str) -> io::Result<BTreeSet<AttemptId>> {
        let entries = entries(&self.0.join(area))?;
        let id = |path: &PathBuf| path.file_name()?.to_str()?.parse().ok();
        Ok(entries.iter().filter_map(id).collect())
    }

    pub fn evidence(&self, id: &AttemptId) -> Evidence {
        let run = self.0.join("artifacts").join(id.run.as_str());
        Evidence(run.join(id.to_string()))
    }
}

/// `artifacts/{run_id}/{attempt_id}/`: what an attempt leaves besides its branch and its record.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Evidence(PathBuf);

impl Evidence {
    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The command's stdout and stderr.
    pub fn output(&self) -> PathBuf {
        self.0.join("output.log")
    }

    /// The sizes that its terminal had, if it had one.
    pub fn terminal(&self) -> PathBuf {
        self.0.join("terminal.jsonl")
    }

    pub fn events(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    pub fn all_events(&self) -> anyhow::Result<Vec<Event>> {
        let all = events::read(&self.events()).and_then(Iterator::collect);
        all.with_context(|| format!("cannot read {}", self.events().display()))
    }

    /// Only up to the first error, for work that must go on without them.
    pub fn read_events(&self) -> impl Iterator<Item = Event> + use<> {
        let events = events::read(&self.events()).into_iter().flatten();
        events.map_while(Result::ok)
    }

    /// The rules that the attempt's presets gave, each with its risk.
    pub fn labels(&self) -> PathBuf {
        self.0.join("presets.json")
    }

    pub fn patch(&self) -> PathBuf {
        self.0.join("changes.patch")
    }

    /// The new files that git ignores, where a message cannot name them all.
    pub fn ignored(&self) -> PathBuf {
        self.0.join("ignored.txt")
    }

    /// Work that git cannot hold, such as a nested repository's history.
    pub fn aside(&self) -> PathBuf {
        self.0.join("aside")
    }

    /// What it wrote beside the checkout. Trust nothing in it.
    pub fn beside(&self) -> PathBuf {
        self.0.join("beside")
    }

    /// The caller's edits that a merge has replaced with the work that was built on them.
    pub fn replaced(&self) -> PathBuf {
        self.0.join("replaced")
    }

    /// `AMS_ARTIFACTS`: the only part that the attempt can write, so trust nothing in it.
    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }
}
