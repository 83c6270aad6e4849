//! Telling the caller which of their files an attempt lacks.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::start::{Begun, WorkingCopy};
use crate::policy::Effective;
use crate::sandbox::dirs::Dirs;
use crate::sandbox::{Environment, FileAnswer, Files};
use crate::store::layout::StateDir;
use crate::store::output;
use crate::util::text::some_of;
use crate::workspace::{Extras, Pool, Repository};

/// How much of the end of a failed command's output is searched for complaints.
const TAIL_BYTES: u64 = 16 << 10;
/// How long a shorter run waits for `git status`.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

/// For an attempt that would start now in `repo`, or else here, with a mount namespace.
pub fn check_file(policy: &Effective, repo: Option<&Path>, path: &Path) -> Result<FileAnswer> {
    let (state, cwd) = (StateDir::from_env()?, std::env::current_dir()?);
    let start = repo.map_or_else(|| Ok(cwd.clone()), Path::canonicalize)?;
    let (repository, nowhere) = (Repository::discover(&start)?, state.root().join("nowhere"));
    let mut dirs = Dirs::named(&nowhere, &nowhere);
    let base = repository
        .as_ref()
        .map(|found| found.resolve(None))
        .transpose()?;
    match repository {
        Some(found) => dirs.work_in(
            &Pool::new(&nowhere, None).workspace("", found, None),
            "".as_ref(),
        ),
        None => dirs.work_in_place(&start, None),
    }
    let extras = Extras {
        dependencies: policy.workspace.brings_dependencies(),
        copy: policy.workspace.copy.clone(),
        ..Extras::default()
    };
    let files = Files {
        environment: &Environment::plan(policy, &state, &dirs, "".as_ref(), true)?,
        policy,
        dirs: &dirs,
        workspace: base.as_deref().map(|base| (base, &extras)),
    };
    files.explain(&cwd, path)
}

/// For an attempt whose command has failed.
pub fn hints(begun: &Begun, environment: &Environment) -> Result<Vec<String>> {
    let evidence = begun.attempt.state.evidence(&begun.attempt.id);
    let tail = output::tail(&evidence, TAIL_BYTES)?;
    let files = Files {
        environment,
        policy: &begun.policy,
        dirs: &begun.dirs,
        workspace: begun
            .copy
            .as_ref()
            .map(|copy| (copy.base.as_str(), &copy.extras)),
    };
    let plain = anstream::adapter::strip_bytes(&tail).into_vec();
    files.hints(&begun.cwd, &String::from_utf8_lossy(&plain))
}

/// Looks for the caller's uncommitted edits while the command runs.
pub struct LeftOut {
    found: mpsc::Receiver<Result<Vec<String>>>,
    deadline: Instant,
}

impl LeftOut {
    pub fn start(copy: Arc<WorkingCopy>, mut brought: Vec<PathBuf>) -> std::io::Result<Self> {
        brought.extend_from_slice(&copy.extras.copy);
        let look = move || {
            let repository = copy.workspace.repository();
            let applies = !copy.extras.dirty
                && !repository.is_bare()
                && repository.head()?.as_ref() == Some(&copy.base);
            let mut names = if applies {
                repository.uncommitted()?
            } else {
                Vec::new()
            };
            names.retain(|name| {
                !brought
                    .iter()
                    .any(|listed| Path::new(name).starts_with(listed))
            });
            Ok(names)
        };
        let (tell, found) = mpsc::channel();
        thread::Builder::new().spawn(move || tell.send(look()))?;
        Ok(Self {
            found,
            deadline: Instant::now() + STATUS_TIMEOUT,
        })
    }

    /// None if git could not tell in time: the line is only advice, and the save reports a broken repository.
    pub fn line(self) -> Option<String> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let names = self
            .found
            .recv_timeout(left)
            .ok()?
            .ok()
            .filter(|names| !names.is_empty())?;
        Some(format!(
            "your uncommitted edits to {} were left out: `--dirty` brings them",
            some_of(names)
        ))
    }
}
