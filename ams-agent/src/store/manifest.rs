//! An attempt's private notes on this host: the paths, gates and handles that its record must not
//! hold. Whoever has the file locked is in charge of the attempt, and the lock dies with them.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, fcntl};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::layout::StateDir;
use super::ledger::Ledger;
use crate::types::id::AttemptId;
use crate::types::secret::SecretSource;
use crate::types::settings::SchemaGate;
use crate::workspace::{At, Pool, Repository, Workspace};

/// The version of the format is in this name.
pub const DOSSIERS: &str = "dossiers-1";

/// The note that `begin` writes before it makes anything else.
#[derive(Deserialize, Serialize)]
pub struct Origin {
    /// The real repository's root, unless the attempt works in place.
    pub repository: Option<StoredPath>,
    /// Outlives a linked worktree.
    pub common_dir: Option<StoredPath>,
    pub workspace_root: Option<StoredPath>,
    pub tenant: Option<String>,
    pub ledger: Option<SecretSource>,
    pub gates: Gates,
    pub supervisor: Process,
}

impl Origin {
    pub fn pool(&self, state: &StateDir) -> Pool {
        Pool::new(
            state.root(),
            self.workspace_root
                .as_ref()
                .map(StoredPath::path)
                .as_deref(),
        )
    }

    /// If the worktree that the attempt started in is gone, the main one stands in.
    pub fn open_repository(&self) -> Result<Option<Repository>> {
        let Some(root) = &self.repository else {
            return Ok(None);
        };
        let opened = Repository::open(&root.path());
        let is_same = |path: &PathBuf| {
            opened
                .as_ref()
                .is_ok_and(|found| found.common_dir() == path)
        };
        let lost = self
            .common_dir
            .as_ref()
            .map(StoredPath::path)
            .filter(|path| !is_same(path));
        let main = lost.and_then(|path| Repository::open_main(&path));
        Ok(Some(main.map_or(opened, Ok)?))
    }

    /// The attempt's own workspace, with its repository opened anew.
    pub fn reopen_workspace(&self, state: &StateDir, name: &str) -> Result<Option<Workspace>> {
        let found = self.open_repository()?.zip(self.repository.as_ref());
        Ok(found.map(|(repository, root)| {
            self.pool(state)
                .workspace_of(&root.path(), name, repository, self.tenant.as_deref())
        }))
    }

    pub fn workspace(&self, state: &StateDir, name: &str, repository: Repository) -> Workspace {
        self.pool(state)
            .workspace(name, repository, self.tenant.as_deref())
    }
}

/// What a policy demands of a merge.
#[derive(Clone, Deserialize, Serialize)]
pub struct Gates {
    pub policy: Option<StoredPath>,
    pub copy: Vec<PathBuf>,
    pub setup: Option<String>,
    pub validate: Option<String>,
    pub health: Option<String>,
    pub schema: Option<SchemaGate>,
}

impl Gates {
    pub fn of(policy: &crate::policy::Effective) -> Self {
        let workspace = policy.workspace.clone();
        let source = policy
            .source
            .as_deref()
            .and_then(|path| std::path::absolute(path).ok());
        Self {
            policy: source.as_deref().map(StoredPath::from),
            copy: workspace.copy,
            setup: workspace.setup,
            validate: workspace.validate,
            health: workspace.health,
            schema: policy
                .database
                .as_ref()
                .map(|database| database.schema_changes),
        }
    }
}

/// An id alone may be given to another process later; with its start time it is unique.
#[derive(Deserialize, PartialEq, Serialize)]
pub struct Process {
    pub id: u32,
    started: Option<String>,
}

impl Process {
    pub fn find(id: u32) -> Self {
        let stat = fs::read(format!("/proc/{id}/stat")).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        let fields = stat.rsplit_once(") ").map(|(_, fields)| fields);
        let started = fields
            .and_then(|fields| fields.split(' ').nth(19))
            .map(str::to_owned);
        Self { id, started }
    }
}

/// JSON has no string for a path that is not UTF-8.
#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged)]
pub enum StoredPath {
    Text(String),
    Bytes(OsString),
}

impl From<&Path> for StoredPath {
    fn from(path: &Path) -> Self {
        path.to_str()
            .map_or_else(|| Self::Bytes(path.into()), |text| Self::Text(text.into()))
    }
}

impl StoredPath {
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => bytes.into(),
        }
    }
}

/// One `[key, value]` a line, only ever appended, so that a note is whole or absent. The last wins.
pub struct Dossier {
    file: File,
    path: PathBuf,
}

impl Dossier {
    pub fn path(state: &StateDir, id: &AttemptId) -> PathBuf {
        state.root().join(DOSSIERS).join(id.to_string())
    }

    pub fn create(state: &StateDir, id: &AttemptId) -> Result<Self> {
        state.area(DOSSIERS).at(state.root())?;
        let path = Self::path(state, id);
        let file = File::options()
            .append(true)
            .create_new(true)
            .open(&path)
            .at(&path)?;
        Ok(Self { file, path })
    }

    /// `None` for another host's attempt, and for one that has been cleared away.
    pub fn open(state: &StateDir, id: &AttemptId) -> Result<Option<Self>> {
        let path = Self::path(state, id);
        match File::options().append(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(Self {
                file: opened.at(&path)?,
                path,
            })),
        }
    }

    /// Takes charge until this is dropped; false if another process is in charge.
    pub fn try_lock(&self) -> Result<bool> {
        match fcntl(&self.file, FcntlArg::F_OFD_SETLK(&whole_file())) {
            Err(nix::Error::EAGAIN | nix::Error::EACCES) => Ok(false),
            locked => Ok(locked.map(|_| true).at(&self.path)?),
        }
    }

    /// Unlike `flock`, this kind of lock can be asked about without getting in anyone's way.
    pub fn is_locked(&self) -> Result<bool> {
        let mut lock = whole_file();
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut lock)).at(&self.path)?;
        Ok(i32::from(lock.l_type) != libc::F_UNLCK)
    }

    pub fn note(&self, key: &str, value: &impl Serialize) -> Result<()> {
        // The line break comes first, to end a line that a full disk cut short.
        let line = format!("\n{}", serde_json::to_string(&(key, value))?);
        Ok((&self.file).write_all(line.as_bytes()).at(&self.path)?)
    }

    pub fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let bytes = fs::read(&self.path).at(&self.path)?;
        let lines = bytes.rsplit(|byte| *byte == b'\n');
        let mut notes =
            lines.filter_map(|line| serde_json::from_slice::<(String, Value)>(line).ok());
        let value = notes.find(|(name, _)| name == key).map(|(_, value)| value);
        let parsed = value.map(serde_json::from_value).transpose();
        parsed.with_context(|| format!("{} is corrupt at {key:?}", self.path.display()))
    }
}

fn whole_file() -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

/// Whether a process on this host is in charge of the attempt.
pub fn is_live(state: &StateDir, id: &AttemptId) -> Result<bool> {
    Dossier::open(state, id)?.map_or(Ok(false), |dossier| dossier.is_locked())
}

/// Between its row and its lock an attempt looks dead, so it holds this meanwhile.
pub fn starting_lock(state: &StateDir) -> Result<File> {
    let lock = File::open(state.root()).and_then(|file| file.lock_shared().map(|()| file));
    Ok(lock.at(state.root())?)
}

/// This host's attempts that have no final status, and that no process is in charge of.
pub fn orphans(state: &StateDir, ledger: &Ledger) -> Result<Vec<AttemptId>> {
    let unattended =
        |ids: &mut Vec<AttemptId>| ids.retain(|id| !is_live(state, id).unwrap_or(true));
    let unfinished = || {
        anyhow::Ok(
            ledger
                .unfinished()?
                .into_iter()
                .map(|record| record.attempt_id),
        )
    };
    let mut suspects = unfinished()?.collect();
    unattended(&mut suspects);
    if !suspects.is_empty() {
        // Wait for those that are just starting, and leave out those that have just ended.
        File::open(state.root())
            .and_then(|file| file.lock())
            .at(state.root())?;
        unattended(&mut suspects);
        let still: Vec<_> = unfinished()?.collect();
        suspects.retain(|id| still.contains(id));
    }
    Ok(suspects)
}
