//! The lab's namespaces, and the calls for entering them that Rust counts as unsafe.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use nix::sys::signal::{SigSet, Signal};
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::thread::{self, Gid, Uid, UnshareFlags, move_into_link_name_space};

use crate::Side;

/// Open descriptors are all that keeps these alive, so nothing can outlast the test.
pub struct Namespaces {
    mounts: File,
    client: File,
    server: File,
}

impl Namespaces {
    pub fn create() -> Self {
        let made = std::thread::spawn(|| {
            let fresh = |flags, name| {
                unshare(flags);
                File::open(format!("/proc/thread-self/ns/{name}")).unwrap()
            };
            let mounts = fresh(UnshareFlags::FS | UnshareFlags::NEWNS, "mnt");
            let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
            mount_change("/", private).expect("private mounts");
            Self {
                mounts,
                client: fresh(UnshareFlags::NEWNET, "net"),
                server: fresh(UnshareFlags::NEWNET, "net"),
            }
        });
        made.join().unwrap()
    }

    pub fn create_around_own_network() -> Self {
        Self {
            client: File::open("/proc/self/ns/net").unwrap(),
            ..Self::create()
        }
    }

    pub fn network(&self, side: Side) -> &File {
        match side {
            Side::Client => &self.client,
            Side::Server => &self.server,
        }
    }

    fn enter(&self, side: Side) -> io::Result<()> {
        move_into_link_name_space(self.network(side).as_fd(), None)?;
        Ok(move_into_link_name_space(self.mounts.as_fd(), None)?)
    }

    pub fn enter_from_thread(&self, side: Side) {
        // The kernel lets no thread change its mounts while it shares its root with others.
        unshare(UnshareFlags::FS);
        self.enter(side).expect("entering the lab");
    }

    /// Makes `command` start inside the lab, as `user`, in the cgroup that `members` lists.
    pub fn hold(self: Arc<Self>, command: &mut Command, side: Side, members: File, user: u32) {
        let enter = move || {
            // Entering a mount namespace resets the working directory.
            let mut directory = [0u8; libc::PATH_MAX as usize];
            // SAFETY: the length is that of the buffer.
            if unsafe { libc::getcwd(directory.as_mut_ptr().cast(), directory.len()) }.is_null() {
                return Err(io::Error::last_os_error());
            }
            self.enter(side)?;
            // A shell's `&` leaves SIGINT ignored, and ams honours what it inherits.
            for signal in Signal::iterator() {
                // SAFETY: the default action runs none of this program's code.
                unsafe { libc::signal(signal as i32, libc::SIG_DFL) };
            }
            SigSet::empty().thread_set_mask()?;
            rustix::process::chdir(
                std::ffi::CStr::from_bytes_until_nul(&directory).unwrap_or(c"/"),
            )?;
            rustix::io::write(&members, b"0")?;
            thread::set_thread_groups(&[])?;
            thread::set_thread_gid(Gid::from_raw(user))?;
            Ok(thread::set_thread_uid(Uid::from_raw(user))?)
        };
        // SAFETY: the closure makes plain system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(enter) };
    }
}

fn unshare(flags: UnshareFlags) {
    assert!(!flags.contains(UnshareFlags::FILES));
    // SAFETY: only unsharing the descriptor table is unsound, and that is ruled out above.
    unsafe { thread::unshare_unsafe(flags) }.expect("the lab needs CAP_SYS_ADMIN");
}
