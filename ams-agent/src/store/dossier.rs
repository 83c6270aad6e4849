//! What the first release kept in place of a manifest: `dossiers-1/{attempt_id}`, with one
//! `[key, value]` a line, of which the last for each key counts. It is only ever read, and stays the
//! attempt's lock, since that release may still be running it.

use std::collections::HashMap;
use std::fs;

use rustix::process::Pid;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Error, Map, Value};

use super::layout::StateDir;
use super::manifest::{Manifest, PolicyChoice, RepositoryPaths, Scratch};
use crate::types::id::AttemptId;
use crate::types::record::Record;
use crate::types::secret::SecretSource;
use crate::util::path::StoredPath;

#[derive(Deserialize)]
struct Start {
    repository: Option<StoredPath>,
    common_dir: Option<StoredPath>,
    workspace_root: Option<StoredPath>,
    tenant: Option<String>,
    ledger: Option<SecretSource>,
    gates: Map<String, Value>,
    supervisor: Process,
}

/// An id alone may be given to another process later; with its start time it is unique.
#[derive(Deserialize)]
struct Process {
    id: i32,
    started: Option<String>,
}

#[derive(Deserialize)]
struct OldScratch {
    token: String,
    tmp: StoredPath,
}

struct Notes(HashMap<String, Value>);

impl Notes {
    fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let lines = bytes.split(|byte| *byte == b'\n');
        let notes = lines.map(serde_json::from_slice::<(String, Value)>);
        // A full disk may have cut a line short, and then its step was not taken.
        let whole = notes.filter(|note| !note.as_ref().is_err_and(Error::is_eof));
        whole.collect::<Result<_, _>>().map(Self)
    }

    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, Error> {
        self.0.remove(key).map(T::deserialize).transpose()
    }
}

/// Until the attempt has ended, the rest of its record is in the ledger alone.
pub(super) fn convert(state: &StateDir, id: &AttemptId, bytes: &[u8]) -> Result<Manifest, Error> {
    let mut notes = Notes::parse(bytes)?;
    let mut manifest = Manifest::new(Record::new(id.clone()));
    if let Some(record) = notes.take("ended")? {
        manifest.adopt(record);
    }
    let Some(mut start) = notes.take::<Start>("origin")? else {
        // The supervisor wrote this note before it made anything.
        return match notes.0.is_empty() && !state.evidence(id).root().exists() {
            true => Ok(manifest),
            false => Err(Error::custom("its first note is missing")),
        };
    };
    let paths = start.repository.zip(start.common_dir);
    manifest.repository = paths.map(|(root, common_dir)| RepositoryPaths { root, common_dir });
    (manifest.workspace_root, manifest.ledger) = (start.workspace_root, start.ledger);
    manifest.policy = PolicyChoice {
        file: Option::deserialize(start.gates.remove("policy").unwrap_or_default())?,
        tenant: start.tenant,
        ..PolicyChoice::default()
    };
    manifest.gates = serde_json::from_value(start.gates.into())?;
    if let Some(OldScratch { token, tmp }) = notes.take("scratch")? {
        let cgroup = token.parse().map_err(Error::custom)?;
        manifest.scratch = Some(Scratch { cgroup, tmp });
    }
    manifest.hooks = notes.take("hooks")?;
    manifest.fork = notes.take("database")?;
    manifest.saved = notes.take("saved")?;
    manifest.warnings = notes.take("warnings")?.unwrap_or_default();
    manifest.landing = notes.take("landing")?;
    if let Some(unknown) = notes.0.keys().next() {
        return Err(Error::custom(format_args!("unknown note {unknown:?}")));
    }
    // The patch was written after this note, and the note after all that the gates need.
    if manifest.saved.is_none() && state.evidence(id).patch().exists() {
        return Err(Error::custom("it is cut short"));
    }
    Ok(manifest)
}

/// That release's supervisor, which has no control socket, if it can be seen from here.
pub fn supervisor(state: &StateDir, id: &AttemptId) -> Option<Pid> {
    let mut notes = Notes::parse(&fs::read(state.dossier(id)).ok()?).ok()?;
    let Process { id, started } = notes.take::<Start>("origin").ok()??.supervisor;
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let now = stat.rsplit_once(") ")?.1.split(' ').nth(19);
    Pid::from_raw(id.max(0)).filter(|_| now == started.as_deref())
}
