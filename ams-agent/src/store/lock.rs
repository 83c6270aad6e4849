//! Whoever holds an attempt's lock is in charge of it, and the lock dies with them.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::fcntl::{FcntlArg, fcntl};

use super::layout::StateDir;
use super::ledger::Ledger;
use crate::types::id::AttemptId;
use crate::util::fs::if_present;

const NAME: &str = "lock";

pub struct Lock(File);

impl Lock {
    pub(super) fn create(directory: &Path) -> io::Result<Self> {
        let file = File::create_new(directory.join(NAME))?;
        Self::try_on(file)?.ok_or(io::ErrorKind::WouldBlock.into())
    }

    /// `None` if another process is in charge.
    pub fn try_take(state: &StateDir, id: &AttemptId) -> anyhow::Result<Option<Self>> {
        let path = path(state, id);
        let file = File::options().append(true).create(true).open(&path);
        (file.and_then(Self::try_on)).with_context(|| format!("cannot lock {}", path.display()))
    }

    fn try_on(file: File) -> io::Result<Option<Self>> {
        match fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_WRLCK))) {
            Err(nix::Error::EAGAIN | nix::Error::EACCES) => Ok(None),
            locked => Ok(locked.map(|_| Some(Self(file)))?),
        }
    }

    /// Lets the next process take charge, while this one still has something to say.
    pub fn release(&self) {
        let _ = fcntl(&self.0, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_UNLCK)));
    }
}

fn path(state: &StateDir, id: &AttemptId) -> PathBuf {
    let dossier = Some(state.dossier(id)).filter(|dossier| dossier.exists());
    dossier.unwrap_or_else(|| state.attempt_dir(id).join(NAME))
}

fn whole_file(kind: libc::c_int) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

/// Whether a process on this host is in charge of the attempt.
pub fn is_live(state: &StateDir, id: &AttemptId) -> io::Result<bool> {
    let Some(file) = if_present(File::open(path(state, id)))? else {
        return Ok(false);
    };
    // Unlike `flock`, this kind of lock can be asked about without getting in anyone's way.
    let mut lock = whole_file(libc::F_WRLCK);
    fcntl(&file, FcntlArg::F_OFD_GETLK(&mut lock))?;
    Ok(i32::from(lock.l_type) != libc::F_UNLCK)
}

/// Between its row and its lock an attempt looks dead, so it holds this meanwhile.
pub fn starting(state: &StateDir) -> io::Result<File> {
    File::open(state.root()).and_then(|file| file.lock_shared().map(|()| file))
}

/// This host's attempts that have no final status, and that no process is in charge of.
pub fn orphans(state: &StateDir, ledger: &Ledger) -> anyhow::Result<Vec<AttemptId>> {
    // When in doubt, it is alive.
    let unattended = |id: &AttemptId| !is_live(state, id).unwrap_or(true);
    let unfinished = || {
        let records = ledger.unfinished(None)?.into_iter();
        anyhow::Ok(Vec::from_iter(records.map(|record| record.attempt_id)))
    };
    let mut suspects = unfinished()?;
    suspects.retain(unattended);
    if !suspects.is_empty() {
        // Wait for those that are just starting, and leave out those that have just ended.
        File::open(state.root())?.lock()?;
        suspects.retain(unattended);
        let still = unfinished()?;
        suspects.retain(|id| still.contains(id));
    }
    Ok(suspects)
}
