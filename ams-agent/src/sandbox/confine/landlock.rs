//! The Landlock rules. They also keep the attempt from tracing or inspecting any process outside.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope,
};
use rustix::fs::{FileType, Mode, OFlags, fstat, open};
use serde::{Deserialize, Serialize};

use super::access::{Access, Right, SCRATCH, is_scratch};
use super::mount::c_path;
use super::view::DEVICES;

type Rights = BitFlags<AccessFs>;

/// The version of Landlock that this kernel has; 0 for none.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, PartialOrd, Serialize)]
pub struct Abi(pub i32);

impl Abi {
    pub const TRUNCATE: Self = Self(3);
    /// Signals and abstract unix sockets.
    pub const SCOPES: Self = Self(6);
    pub const SOCKET_PATHS: Self = Self(9);

    pub fn current() -> Self {
        const ASK_VERSION: u32 = 1;
        // SAFETY: with this flag the call takes no attributes, and only returns a number.
        let version =
            unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, ASK_VERSION) };
        Self(version.max(0) as i32)
    }

    /// No later than the version whose rights these rules were written for.
    fn known(self) -> ABI {
        ABI::from(self.0.min(Self::SOCKET_PATHS.0))
    }
}

/// Paths with their rights. Init opens them, since there they may be mounts of its own.
#[derive(Deserialize, Serialize)]
pub struct FileRules {
    abi: Abi,
    paths: Vec<(CString, u64)>,
}

impl FileRules {
    pub fn plan(access: &Access, has_view: bool) -> Result<Self> {
        let abi = Abi::current();
        ensure!(
            abi >= Abi(2),
            "this kernel has no usable Landlock, and ams will not run a command without it: \
             use Linux 6.1 or later, with `landlock` in the lsm= boot parameter, and in a \
             container a seccomp profile that permits it"
        );
        let paths = Vec::new();
        let mut rules = Self { abi, paths };
        rules.plan_base(access, has_view)?;
        for (path, entry) in access.needed() {
            let mut rights = rules.rights(entry.right);
            // What is mounted beneath would inherit it. The attempt's own sockets need no right.
            if entry.source.is_some() || entry.right == Right::Write && is_scratch(path) {
                rights.remove(AccessFs::ResolveUnix);
            }
            match entry.right {
                Right::Hidden | Right::Enter => {}
                Right::Read if has_view => {}
                _ if has_view => rules.allow(path, rights)?,
                _ => rules.allow_around_hidden(access, path, rights)?,
            }
        }
        Ok(rules)
    }

    fn plan_base(&mut self, access: &Access, has_view: bool) -> Result<()> {
        let device =
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        let (read, write) = (self.rights(Right::Read), self.rights(Right::Write));
        // uid 0 could write to /proc/sys. Others need /proc for nested user namespaces.
        let is_root = rustix::process::geteuid().is_root();
        self.allow("/proc".as_ref(), if is_root { read } else { read | device })?;
        if has_view {
            self.allow("/".as_ref(), read)?;
            self.allow("/dev".as_ref(), device)?;
            for path in SCRATCH
                .map(Path::new)
                .into_iter()
                .filter(|path| !access.replaces(path))
            {
                self.allow(path, write & !AccessFs::ResolveUnix)?;
            }
            return Ok(());
        }
        for path in DEVICES.iter().chain(&["/dev/ptmx", "/dev/pts"]) {
            self.allow(path.as_ref(), device)?;
        }
        for path in &access.shared_scratch {
            self.allow(path.as_ref(), write & !AccessFs::ResolveUnix)?;
        }
        if access.any_unix_socket {
            self.allow("/".as_ref(), AccessFs::ResolveUnix.into())?;
        }
        Ok(())
    }

    fn rights(&self, right: Right) -> Rights {
        match right {
            Right::Hidden | Right::Enter => Rights::EMPTY,
            Right::Read => AccessFs::from_read(self.abi.known()),
            Right::Connect => AccessFs::from_read(self.abi.known()) | AccessFs::ResolveUnix,
            Right::Write => {
                AccessFs::from_all(self.abi.known()) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
            }
        }
    }

    fn allow(&mut self, path: &Path, rights: Rights) -> Result<()> {
        self.paths.push((c_path(path)?, rights.bits()));
        Ok(())
    }

    /// Landlock cannot make exceptions, so a directory with something hidden in it is allowed
    /// entry by entry.
    fn allow_around_hidden(&mut self, access: &Access, path: &Path, rights: Rights) -> Result<()> {
        let beneath = access.rights.range(path.to_owned()..);
        let mut beneath = beneath.take_while(|(other, _)| other.starts_with(path));
        match beneath.find(|(_, entry)| entry.right == Right::Hidden) {
            None => self.allow(path, rights),
            Some((hidden, _)) if hidden == path => Ok(()),
            Some(_) => {
                self.allow(path, AccessFs::ReadDir.into())?;
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                let mut entries = entries.filter(|e| e.file_type().is_ok_and(|t| !t.is_symlink()));
                entries.try_for_each(|e| self.allow_around_hidden(access, &e.path(), rights))
            }
        }
    }

    /// `streams` get rules too, so that /dev/stdin and its like can be opened again.
    pub fn enforce(&self, streams: &[OwnedFd]) -> Result<()> {
        let abi = self.abi.known();
        let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
        if !Scope::from_all(abi).is_empty() {
            ruleset = ruleset.scope(Scope::from_all(abi))?;
        }
        let mut ruleset = ruleset.create()?;
        let mut add = |fd: BorrowedFd, mut rights: Rights| {
            rights &= match FileType::from_raw_mode(fstat(fd)?.st_mode) {
                FileType::Directory => AccessFs::from_all(abi),
                _ => AccessFs::from_file(abi),
            };
            if !rights.is_empty() {
                (&mut ruleset).add_rule(PathBeneath::new(fd, rights))?;
            }
            anyhow::Ok(())
        };
        for (path, rights) in &self.paths {
            // What is missing gets no right.
            if let Ok(fd) = open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
                add(fd.as_fd(), Rights::from_bits_truncate(*rights))?;
            }
        }
        for stream in streams {
            let rights = match FileType::from_raw_mode(fstat(stream)?.st_mode) {
                FileType::RegularFile => AccessFs::ReadFile.into(),
                FileType::CharacterDevice => AccessFs::from_file(abi),
                _ => continue,
            };
            // A file with no place in a file system, such as a memfd, needs no rule and takes none.
            let _ = add(stream.as_fd(), rights);
        }
        let status = ruleset.restrict_self()?.ruleset;
        ensure!(status != RulesetStatus::NotEnforced, "it is not enforced");
        Ok(())
    }
}
