//! An agent's conversations, between the scratch home and the state directory. The attempt wrote them,
//! so ams never reads one: it copies plain files, within limits, and only into another attempt.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::handle::Attempt;
use crate::profiles::expand;
use crate::store::checkpoint::Session;
use crate::store::layout::StateDir;
use crate::util::fs::{create_private, if_present, replace};
use crate::util::text::{inert, some_of};
use crate::workspace::{At, is_plain_path, plain_files};

const MAX_BYTES: u64 = 512 << 20;
const MAX_FILES: usize = 20_000;
/// In the live directory, from the restoring of a session until its saving.
const RESTORED: &str = "session.json";
/// Without a private view each attempt has its own path, by which agents name directories.
const ANY_WORKSPACE: &str = "{workspace}";

/// The size and time of each file, by its stored name.
type Stamps = BTreeMap<String, (u64, SystemTime)>;

/// Of the files at or beneath `top`. No agent writes a name that is not UTF-8.
fn stamps(root: &Path, top: &Path) -> Result<Stamps> {
    let mut found = Stamps::new();
    for path in plain_files(&root.join(top))? {
        // Another attempt in the same directory may have removed it.
        let metadata = if_present(path.symlink_metadata()).at(&path)?;
        if let Some((name, metadata)) = path.strip_prefix(root)?.to_str().zip(metadata) {
            found.insert(name.to_owned(), (metadata.len(), metadata.modified()?));
        }
    }
    Ok(found)
}

/// The stored files, the latest first.
pub fn files(state: &StateDir, session: &Session) -> Result<Vec<String>> {
    let mut files = Vec::from_iter(stamps(&state.session(&session.name), "".as_ref())?);
    files.sort_by_key(|(_, (_, time))| std::cmp::Reverse(*time));
    Ok(files.into_iter().map(|(name, _)| name).collect())
}

/// Stored files are replaced and never changed, so two checkpoints can share them.
pub fn share(state: &StateDir, from: &Session, to: &Session) -> Result<()> {
    for name in files(state, from)? {
        let [old, new] = [from, to].map(|session| state.session(&session.name).join(&name));
        let link = || {
            new.parent().map_or(Ok(()), create_private)?;
            fs::hard_link(&old, &new)
        };
        link().at(&new)?;
    }
    Ok(())
}

fn copy(from: &Path, to: &Path, time: SystemTime) -> io::Result<()> {
    to.parent().map_or(Ok(()), create_private)?;
    replace(to, 0o600, |file| {
        io::copy(&mut File::open(from)?, file)?;
        file.set_modified(time)
    })
}

impl Attempt {
    fn session(&self) -> Option<Session> {
        self.manifest.read().checkpoint.as_ref()?.session.clone()
    }

    fn workspace_in_names(&self) -> String {
        self.id.workspace_id().replace('_', "-")
    }

    /// Call it before any command has run.
    pub(super) fn restore_session(&self, home: &Path) -> Result<()> {
        let Some(session) = self.session() else {
            return Ok(());
        };
        let (store, mut restored) = (self.state.session(&session.name), Stamps::new());
        touch(&store)?;
        for (name, stamp @ (_, time)) in stamps(&store, "".as_ref())? {
            let inner = PathBuf::from(name.replace(ANY_WORKSPACE, &self.workspace_in_names()));
            let to = home.join(&inner);
            // A link there leads to what the policy shows of the real home.
            if is_plain_path(home, &inner) && !to.is_symlink() {
                match if_present(copy(&store.join(&name), &to, time)) {
                    Err(error) if is_in_the_way(&error) => {
                        log::warn!("its conversation lacks ~/{}: {error}", inert(&name))
                    }
                    copied => restored.extend(copied.at(&to)?.map(|()| (name, stamp))),
                }
            }
        }
        let list = self.state.live_dir(&self.id).join(RESTORED);
        Ok(fs::write(&list, serde_json::to_vec(&restored)?).at(&list)?)
    }

    /// Stores only what has changed, so attempts that share a directory keep each other's
    /// conversations. It can be repeated. Returns a warning.
    pub(super) fn save_session(&self, home: &Path) -> Result<Option<String>> {
        let list = self.state.live_dir(&self.id).join(RESTORED);
        let listed = if_present(fs::read(&list)).at(&list)?;
        let Some((session, listed)) = self.session().zip(listed) else {
            return Ok(None);
        };
        let mut restored: Stamps =
            serde_json::from_slice(&listed).context("its list is damaged")?;
        let mut found = Stamps::new();
        for top in session
            .paths
            .iter()
            .flat_map(|pattern| expand(home, pattern))
        {
            if is_plain_path(home, &top) {
                found.extend(stamps(home, &top)?);
            }
        }
        // So that a huge file takes no room from the others.
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|(_, (size, _))| *size);
        let (store, mut bytes, mut left_out) = (self.state.session(&session.name), 0, Vec::new());
        for (count, (inner, stamp @ (size, time))) in found.into_iter().enumerate() {
            let name = inner.replace(&self.workspace_in_names(), ANY_WORKSPACE);
            let is_unchanged = restored.remove(&name) == Some(stamp) && store.join(&name).exists();
            bytes = size.saturating_add(bytes);
            let store = || match copy(&home.join(&inner), &store.join(&name), time) {
                // A file has become a directory, or the reverse.
                Err(error) if is_in_the_way(&error) => Ok(false),
                copied => copied.map(|()| true).at(&store.join(&name)),
            };
            let is_unfit = bytes > MAX_BYTES || count >= MAX_FILES || inner.contains(ANY_WORKSPACE);
            if !is_unchanged && (is_unfit || !store()?) {
                left_out.push(format!("~/{inner}"));
            }
        }
        for name in restored.keys() {
            if_present(fs::remove_file(store.join(name))).at(&store)?;
        }
        let has_files = touch(&store)?;
        if let Some(checkpoint) = &mut self.manifest.read().checkpoint {
            checkpoint.session = Some(Session {
                has_files,
                ..session
            });
        }
        fs::remove_file(&list).at(&list)?;
        Ok((!left_out.is_empty()).then(|| {
            format!(
                "its stored conversation lacks {}: it holds {MAX_FILES} files and {} MiB at most",
                some_of(left_out),
                MAX_BYTES >> 20
            )
        }))
    }
}

/// Keeps a store that is in use from being cleared with age. False if there is none.
fn touch(store: &Path) -> Result<bool> {
    let touched = File::open(store).and_then(|directory| directory.set_modified(SystemTime::now()));
    Ok(if_present(touched).at(store)?.is_some())
}

/// Or its name is too long.
fn is_in_the_way(error: &io::Error) -> bool {
    use ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory};
    matches!(
        error.kind(),
        AlreadyExists | InvalidFilename | IsADirectory | NotADirectory
    )
}
