//! The attempt's own root directory, which holds only what it was allowed, at the usual paths.
//!
//! This does what Landlock cannot: it hides the host's unix sockets on kernels before Landlock's
//! ABI 9, and its read-only mounts stop `chmod`. Tools also cope better with a file that is absent
//! than with one that is forbidden.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, mkdirat, mknodat, open, openat, symlinkat};
use rustix::io::{Errno, Result};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount_change, move_mount,
    open_tree,
};
use rustix::process::{chroot, fchdir, getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use serde::{Deserialize, Serialize};

use super::access::{Access, Right, SCRATCH};

pub const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];

#[derive(Clone, Copy, Deserialize, Serialize)]
enum Use {
    Write,
    Read,
    /// For a device, which is what covers a hidden file.
    None,
}

/// Targets are relative to the new root.
#[derive(Deserialize, Serialize)]
enum Step {
    Directory(CString),
    File(CString),
    Link {
        at: CString,
        to: CString,
    },
    Bind {
        source: CString,
        at: CString,
        usage: Use,
    },
    /// An empty file system, and the `mode` of its top.
    Tmpfs(CString, CString),
    Terminals(CString),
    /// Makes a tmpfs read-only, now that the mount points in it have been made.
    Seal(CString),
}

#[derive(Default, Deserialize, Serialize)]
pub struct View {
    steps: Vec<Step>,
    // The rest serves the planning alone.
    #[serde(skip)]
    directories: BTreeSet<PathBuf>,
    /// The empty file systems that only hold mount points.
    #[serde(skip)]
    covers: Vec<CString>,
    /// Of [`SCRATCH`], those over which the policy has not put the real one.
    #[serde(skip)]
    private: BTreeSet<PathBuf>,
}

impl View {
    /// `terminal` is the path of the attempt's pseudo-terminal.
    pub fn plan(access: &Access, terminal: Option<&Path>) -> io::Result<Self> {
        let mut view = Self::default();
        view.covers.push(c".".into());
        view.plan_base(terminal)?;

        for (path, right, is_directory) in access.needed() {
            match right {
                Right::Hidden | Right::Enter if is_directory => {
                    view.mount_point(path, true)?;
                    view.cover(path)?;
                }
                Right::Hidden | Right::Enter => {
                    view.bind("/dev/null".as_ref(), path, false, Use::None)?
                }
                Right::Write => view.bind(path, path, is_directory, Use::Write)?,
                _ => view.bind(path, path, is_directory, Use::Read)?,
            }
        }
        for (path, target) in &access.links {
            if access
                .inherited(path)
                .is_none_or(|right| right == Right::Hidden)
            {
                view.link(path, target)?;
            }
        }
        if let Some(passwd) = &access.passwd {
            view.bind(passwd, "/etc/passwd".as_ref(), false, Use::Read)?;
        }
        // In a user namespace root's files seem to be nobody's, and ssh refuses to include those.
        let includes = Path::new("/etc/ssh/ssh_config.d");
        if !geteuid().is_root() && includes.is_dir() {
            view.steps
                .push(Step::Tmpfs(relative(includes)?, c"555".into()));
        }
        let seals = std::mem::take(&mut view.covers).into_iter().map(Step::Seal);
        view.steps.extend(seals);
        Ok(view)
    }

    fn plan_base(&mut self, terminal: Option<&Path>) -> io::Result<()> {
        // Nested user namespaces write their maps in /proc. uid 0 could write /proc/sys too.
        let proc = if geteuid().is_root() {
            Use::Read
        } else {
            Use::Write
        };
        self.bind("/proc".as_ref(), "/proc".as_ref(), true, proc)?;
        for device in DEVICES.map(Path::new).into_iter().filter(|d| d.exists()) {
            self.bind(device, device, false, Use::Read)?;
        }
        if let Some(terminal) = terminal {
            // `ttyname` searches /dev when /dev/pts does not have it.
            self.bind(terminal, "/dev/console".as_ref(), false, Use::Read)?;
        }
        self.mount_point("/dev/pts".as_ref(), true)?;
        self.steps.push(Step::Terminals(c"dev/pts".into()));
        for (at, to) in [
            ("/dev/ptmx", "pts/ptmx"),
            ("/dev/fd", "/proc/self/fd"),
            ("/dev/stdin", "fd/0"),
            ("/dev/stdout", "fd/1"),
            ("/dev/stderr", "fd/2"),
        ] {
            self.link(at.as_ref(), to.as_ref())?;
        }
        for path in SCRATCH.map(Path::new) {
            self.mount_point(path, true)?;
            self.steps
                .push(Step::Tmpfs(relative(path)?, c"1777".into()));
            self.private.insert(path.to_owned());
        }
        Ok(())
    }

    fn mount_point(&mut self, path: &Path, is_directory: bool) -> io::Result<()> {
        let mut directories: Vec<_> = path.ancestors().skip((!is_directory).into()).collect();
        directories.pop();
        for directory in directories.into_iter().rev() {
            if self.directories.insert(directory.to_owned()) {
                self.steps.push(Step::Directory(relative(directory)?));
                // Or a write beside something allowed in /tmp would seem to work, and be lost.
                if directory != path
                    && directory
                        .parent()
                        .is_some_and(|above| self.private.contains(above))
                {
                    self.cover(directory)?;
                }
            }
        }
        if !is_directory {
            self.steps.push(Step::File(relative(path)?));
        }
        Ok(())
    }

    fn cover(&mut self, directory: &Path) -> io::Result<()> {
        self.steps
            .push(Step::Tmpfs(relative(directory)?, c"755".into()));
        self.covers.push(relative(directory)?);
        Ok(())
    }

    fn bind(&mut self, source: &Path, at: &Path, is_directory: bool, usage: Use) -> io::Result<()> {
        self.mount_point(at, is_directory)?;
        self.private.remove(at);
        self.steps.push(Step::Bind {
            source: c_path(source)?,
            at: relative(at)?,
            usage,
        });
        Ok(())
    }

    fn link(&mut self, at: &Path, to: &Path) -> io::Result<()> {
        self.mount_point(at.parent().unwrap_or(at), true)?;
        let (at, to) = (relative(at)?, c_path(to)?);
        self.steps.push(Step::Link { at, to });
        Ok(())
    }

    /// Returns the new root, which is still empty.
    pub fn unshare(&self) -> Result<OwnedFd> {
        // System V IPC is another way to reach the caller's processes.
        let flags = UnshareFlags::NEWNS | UnshareFlags::NEWIPC;
        // SAFETY: only `CLONE_FILES`, which is not among the flags, could strand a descriptor.
        let unshare = |flags| unsafe { unshare_unsafe(flags) };
        if unshare(flags).is_err() {
            let [uid_map, gid_map] =
                [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
            unshare(flags | UnshareFlags::NEWUSER)?;
            for (file, text) in [
                (c"/proc/self/setgroups", "deny"),
                (c"/proc/self/uid_map", &uid_map),
                (c"/proc/self/gid_map", &gid_map),
            ] {
                rustix::io::write(open(file, OFlags::WRONLY, Mode::empty())?, text.as_bytes())?;
            }
        }
        let inward_only = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
        mount_change(c"/", inward_only)?;
        // Stacked on the old root, which absolute paths still start from until `chroot`. The
        // kernel does not count that as a chroot, so nested user namespaces stay possible; and
        // unlike `pivot_root` it needs no unmount, which takes milliseconds.
        let root = new_mount(c"tmpfs", c"mode", c"755")?;
        attach(root.as_fd(), CWD, c"/")?;
        Ok(root)
    }

    pub fn enter(&self, root: BorrowedFd) -> Result<()> {
        for step in &self.steps {
            match step.take(root) {
                // It lies in something that is already mounted, or it has just been deleted.
                Ok(()) | Err(Errno::EXIST) => {}
                Err(Errno::NOENT) if matches!(step, Step::Bind { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        fchdir(root)?;
        chroot(c".")
    }
}

impl Step {
    fn take(&self, root: BorrowedFd) -> Result<()> {
        match self {
            Self::Directory(at) => mkdirat(root, at, Mode::from(0o755)),
            Self::File(at) => mknodat(root, at, FileType::RegularFile, Mode::RUSR, 0),
            Self::Link { at, to } => symlinkat(to, root, at),
            Self::Bind { source, at, usage } => {
                let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
                let tree = open_tree(CWD, source, flags)?;
                restrict(tree.as_fd(), *usage, libc::AT_RECURSIVE)?;
                attach(tree.as_fd(), root, at)
            }
            Self::Tmpfs(at, mode) => attach(new_mount(c"tmpfs", c"mode", mode)?.as_fd(), root, at),
            Self::Terminals(at) => {
                attach(new_mount(c"devpts", c"ptmxmode", c"666")?.as_fd(), root, at)
            }
            Self::Seal(at) => restrict(
                openat(root, at, OFlags::PATH, Mode::empty())?.as_fd(),
                Use::Read,
                0,
            ),
        }
    }
}

fn new_mount(kind: &CStr, option: &CStr, value: &CStr) -> Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, option, value)?;
    fsconfig_create(&context)?;
    fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::MOUNT_ATTR_NOSUID,
    )
}

fn attach(mount: BorrowedFd, directory: BorrowedFd, at: &CStr) -> Result<()> {
    move_mount(
        mount,
        c"",
        directory,
        at,
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
    )
}

fn restrict(mount: BorrowedFd, usage: Use, flags: libc::c_int) -> Result<()> {
    let set = match usage {
        Use::Write => MountAttrFlags::empty(),
        Use::Read => MountAttrFlags::MOUNT_ATTR_RDONLY,
        Use::None => MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NODEV,
    };
    // `struct mount_attr`: what to set, what to clear, propagation, user namespace.
    let attributes = [set.bits().into(), 0, 0, 0_u64];
    let (fd, flags, size) = (
        mount.as_raw_fd(),
        flags | libc::AT_EMPTY_PATH,
        size_of_val(&attributes),
    );
    // SAFETY: the path is terminated, and `attributes` has the size given.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &attributes,
            size,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO))
    }
}

pub fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn relative(path: &Path) -> io::Result<CString> {
    c_path(path.strip_prefix("/").unwrap_or(path))
}
