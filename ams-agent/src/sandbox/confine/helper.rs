//! What is particular to the confinement of a helper: a program that works on a fork's files.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{Mode, OFlags, open};
use serde::{Deserialize, Serialize};

use super::access::{Access, Right};
use super::mount::c_path;
use crate::database::helper::DIRECTORY_FD;

/// Less than an attempt has of the system, so that no secret or checkout there needs hiding.
const RUNTIME: &[&str] = &[
    "/bin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/share",
    "/nix/store",
    "/gnu/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/locale.alias",
    "/etc/localtime",
    "/etc/nsswitch.conf",
    "/etc/passwd",
];

#[derive(Deserialize, Serialize)]
pub struct Helper {
    directory: CString,
    /// The uid and gid that it changes to.
    pub(super) user: Option<(u32, u32)>,
}

impl Helper {
    /// It can write `directory` alone.
    pub fn new(
        directory: &Path,
        readable: &[PathBuf],
        user: Option<(u32, u32)>,
    ) -> Result<(Self, Access)> {
        let mut access = Access::default();
        for path in RUNTIME
            .iter()
            .map(Path::new)
            .chain(readable.iter().map(PathBuf::as_path))
        {
            access.add(path, Right::Read);
        }
        access.add(directory, Right::Write);
        Ok((
            Self {
                directory: c_path(directory)?,
                user,
            },
            access,
        ))
    }

    /// Call it inside the view: from a descriptor of the real directory, `..` would lead out.
    pub(super) fn open_directory(&self) -> Result<()> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory =
            open(&self.directory, flags, Mode::empty()).context("cannot open its directory")?;
        ensure!(
            fcntl(directory, FcntlArg::F_DUPFD(DIRECTORY_FD))? == DIRECTORY_FD,
            "its descriptor is taken"
        );
        Ok(())
    }
}
