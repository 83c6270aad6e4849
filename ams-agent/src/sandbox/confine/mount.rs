//! The system calls that make a view.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, chmodat, mkdirat, mknodat, open, openat2,
    symlinkat,
};
use rustix::io::{Errno, Result};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount_change, move_mount,
    open_tree,
};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub enum Use {
    Write,
    Read,
    /// For a device, which is what covers a hidden file.
    None,
}

/// Targets are relative to the new root.
#[derive(Deserialize, Serialize)]
pub enum Step {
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
    /// An empty file system, for mount points alone.
    Cover(CString),
    /// Empty directories that share one file system of this size.
    Memory {
        places: Vec<CString>,
        bytes: u64,
    },
    Terminals(CString),
    /// Makes a cover read-only, now that the mount points in it have been made.
    Seal(CString),
}

/// Returns the new root, which is still empty. `None` where namespaces are not permitted, as in most
/// containers; the process is then of no further use.
pub fn unshare() -> Result<Option<OwnedFd>> {
    match new_root() {
        // Not for a passing shortage, such as of memory, which must not weaken the sandbox.
        Err(Errno::PERM | Errno::ACCESS | Errno::ROFS) => Ok(None),
        // A limit of zero, or a kernel without user namespaces.
        Err(Errno::NOSPC | Errno::INVAL | Errno::NOSYS) => Ok(None),
        root => root.map(Some),
    }
}

fn new_root() -> Result<OwnedFd> {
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
    let root = new_mount(c"tmpfs", c"mode", "755")?;
    attach(&root, CWD, c"/")?;
    Ok(root)
}

impl Step {
    pub fn take(&self, root: BorrowedFd) -> Result<()> {
        let hides = matches!(
            self,
            Self::Cover(_)
                | Self::Seal(_)
                | Self::Bind {
                    usage: Use::None,
                    ..
                }
        );
        match self.try_to_take(root) {
            // Or the attempt would write to another place than it was given.
            taken
                if matches!(
                    self,
                    Self::Bind {
                        usage: Use::Write,
                        ..
                    } | Self::Memory { .. }
                ) =>
            {
                taken
            }
            // It lies in something that is already mounted, or it has just been deleted.
            Err(Errno::EXIST | Errno::NOENT) => Ok(()),
            // A repository or an earlier attempt has put something in the way, so it is left out.
            Err(Errno::LOOP | Errno::NOTDIR | Errno::ROFS) if !hides => Ok(()),
            taken => taken,
        }
    }

    pub fn place(&self) -> &CStr {
        match self {
            Self::Directory(at)
            | Self::File(at)
            | Self::Cover(at)
            | Self::Terminals(at)
            | Self::Seal(at) => at,
            Self::Link { at, .. } | Self::Bind { at, .. } => at,
            Self::Memory { .. } => c"dev/shm",
        }
    }

    fn try_to_take(&self, root: BorrowedFd) -> Result<()> {
        match self {
            Self::Directory(at) => in_parent(root, at, |parent, name| {
                mkdirat(parent, name, Mode::from(0o755))
            }),
            Self::File(at) => in_parent(root, at, |parent, name| {
                mknodat(parent, name, FileType::RegularFile, Mode::RUSR, 0)
            }),
            Self::Link { at, to } => {
                in_parent(root, at, |parent, name| symlinkat(to, parent, name))
            }
            Self::Bind { source, at, usage } => {
                let tree = clone_tree(find(CWD, source.to_bytes())?.as_fd())?;
                restrict(tree.as_fd(), *usage, libc::AT_RECURSIVE)?;
                attach(&tree, root, at)
            }
            Self::Cover(at) => attach(&new_mount(c"tmpfs", c"mode", "755")?, root, at),
            Self::Memory { places, bytes } => {
                let whole = new_mount(c"tmpfs", c"size", &bytes.to_string())?;
                // Only what is attached can be cloned. The first part covers it again.
                attach(&whole, root, places.first().ok_or(Errno::INVAL)?)?;
                places.iter().enumerate().try_for_each(|(number, at)| {
                    let name = number.to_string();
                    mkdirat(&whole, &name, Mode::empty())?;
                    chmodat(&whole, &name, Mode::from(0o1777), AtFlags::empty())?;
                    let part = find(whole.as_fd(), name.as_bytes())?;
                    attach(&clone_tree(part.as_fd())?, root, at)
                })
            }
            Self::Terminals(at) => attach(&new_mount(c"devpts", c"ptmxmode", "666")?, root, at),
            Self::Seal(at) => restrict(find(root, at.to_bytes())?.as_fd(), Use::Read, 0),
        }
    }
}

/// The plan has real paths. A link on the way is an attempt's or a repository's, and would lead
/// into the real files.
fn find(directory: BorrowedFd, path: &[u8]) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    openat2(
        directory,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

fn in_parent(
    root: BorrowedFd,
    at: &CStr,
    make: impl Fn(BorrowedFd, &[u8]) -> Result<()>,
) -> Result<()> {
    let at = at.to_bytes();
    match memchr::memrchr(b'/', at) {
        Some(slash) => make(find(root, &at[..slash])?.as_fd(), &at[slash + 1..]),
        None => make(root, at),
    }
}

fn clone_tree(source: BorrowedFd) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    open_tree(
        source,
        c"",
        flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH,
    )
}

fn new_mount(kind: &CStr, option: &CStr, value: &str) -> Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, option, value)?;
    fsconfig_create(&context)?;
    fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::MOUNT_ATTR_NOSUID,
    )
}

fn attach(mount: &OwnedFd, directory: BorrowedFd, at: &CStr) -> Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    let target = find(directory, at.to_bytes())?;
    let is_directory =
        |fd| rustix::fs::fstat(fd).map(|found| FileType::from_raw_mode(found.st_mode).is_dir());
    match move_mount(mount, c"", &target, c"", flags) {
        Err(Errno::INVAL) if is_directory(mount)? != is_directory(&target)? => Err(Errno::NOTDIR),
        moved => moved,
    }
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
