//! The child, from fork to exec. Nothing here may allocate, free or lock.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;

use nix::unistd::{getppid, getsid};
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;

use super::landlock::Rules;
use super::view::View;
use crate::util::sys;

/// What the child reports on its socket, each followed by an error number.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Stage {
    Streams,
    Namespaces,
    Mounts,
    Directory,
    Privileges,
    Landlock,
    Seccomp,
    /// No failure: confined, and waiting for the word to go on.
    Ready,
    Exec,
}

impl Stage {
    pub fn from_byte(byte: u8) -> Option<Self> {
        use Stage::*;
        [
            Streams, Namespaces, Mounts, Directory, Privileges, Landlock, Seccomp, Ready, Exec,
        ]
        .into_iter()
        .find(|stage| *stage as u8 == byte)
    }
}

pub struct Plan<'a> {
    pub open_files: process::Rlimit,
    pub streams: [BorrowedFd<'a>; 3],
    pub terminal: Option<BorrowedFd<'a>>,
    pub view: Option<&'a View>,
    pub directory: &'a CStr,
    pub landlock: Rules,
    pub seccomp: &'a BpfProgram,
    /// Where the program may be, in the order of `PATH`.
    pub candidates: &'a [CString],
    /// Both end in null. `arguments` starts with a spare slot, for a script without `#!`.
    pub arguments: &'a mut [*const c_char],
    pub variables: &'a [*const c_char],
}

pub fn errno() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)
}

pub fn run(plan: Plan, socket: BorrowedFd) -> ! {
    let Err((stage, error)) = confine_and_exec(plan, socket);
    report(socket, stage, error.raw_os_error() as u8);
    sys::exit(125)
}

fn report(socket: BorrowedFd, stage: Stage, error: u8) {
    let _ = rustix::io::write(socket, &[stage as u8, error]);
}

fn confine_and_exec(plan: Plan, socket: BorrowedFd) -> Result<Infallible, (Stage, Errno)> {
    let at = |stage| move |error| (stage, error);
    let landlock = ManuallyDrop::new(plan.landlock);
    // Until exec this process holds every descriptor of the supervisor, its locks among them.
    process::set_parent_process_death_signal(Some(Signal::KILL)).map_err(at(Stage::Streams))?;
    take_streams(plan.streams, plan.terminal).map_err(at(Stage::Streams))?;
    // Before Landlock, which forbids mounts.
    if let Some(view) = plan.view {
        // The id maps of a process that is not dumpable belong to root.
        process::set_dumpable_behavior(DumpableBehavior::Dumpable)
            .map_err(at(Stage::Namespaces))?;
        let root = view.unshare().map_err(at(Stage::Namespaces))?;
        view.enter(root.as_fd()).map_err(at(Stage::Mounts))?;
    }
    process::chdir(plan.directory).map_err(at(Stage::Directory))?;
    drop_privileges().map_err(at(Stage::Privileges))?;
    ManuallyDrop::into_inner(landlock)
        .enforce()
        .map_err(at(Stage::Landlock))?;
    seccompiler::apply_filter(plan.seccomp).map_err(|_| (Stage::Seccomp, errno()))?;

    // The word comes only after the enforcer has this process in the cgroup.
    report(socket, Stage::Ready, 0);
    if rustix::io::read(socket, &mut [0_u8]) != Ok(1) {
        sys::exit(125);
    }
    shed_inheritance().map_err(at(Stage::Streams))?;
    process::setrlimit(process::Resource::Nofile, plan.open_files).map_err(at(Stage::Streams))?;
    Err((
        Stage::Exec,
        exec(plan.candidates, plan.arguments, plan.variables),
    ))
}

fn take_streams(streams: [BorrowedFd; 3], terminal: Option<BorrowedFd>) -> Result<(), Errno> {
    match terminal {
        Some(terminal) => {
            process::setpgid(None, None)?;
            rustix::termios::tcsetpgrp(terminal, process::getpid())?;
        }
        // Only the supervisor leads a session. Without it, leave the caller's terminal behind.
        None if getsid(None) != Ok(getppid()) => drop(process::setsid()?),
        None => process::setpgid(None, None)?,
    }
    let [input, output, errors] = streams;
    rustix::stdio::dup2_stdin(input)?;
    rustix::stdio::dup2_stdout(output)?;
    rustix::stdio::dup2_stderr(errors)
}

fn drop_privileges() -> Result<(), Errno> {
    thread::set_no_new_privs(true)?;
    // With no_new_privs, exec cannot add to these, even for uid 0.
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    for bit in 0..u64::BITS {
        // It fails past the last capability, or where there was no privilege to begin with.
        if thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
            .is_err()
        {
            break;
        }
    }
    thread::set_capabilities(None, sets)?;
    // A change of credentials may have cleared it.
    process::set_parent_process_death_signal(Some(Signal::KILL))
}

/// An inherited socket belongs to another cgroup, and an inherited directory to another view.
fn shed_inheritance() -> Result<(), Errno> {
    // SAFETY: marking descriptors for exec closes none that is still in use.
    if unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    } != 0
    {
        return Err(errno());
    }
    // Rust's runtime ignores SIGPIPE, and exec would hand that on.
    sys::default_action(libc::SIGPIPE);
    nix::sys::signal::SigSet::empty()
        .thread_set_mask()
        .map_err(|_| errno())
}

/// As `execvpe`, which would search the supervisor's `PATH` and not the attempt's.
fn exec(
    candidates: &[CString],
    arguments: &mut [*const c_char],
    variables: &[*const c_char],
) -> Errno {
    let mut failure = Errno::NOENT;
    let execve = |path: *const c_char, arguments: &[*const c_char]| {
        // SAFETY: both arrays end in null, and point to strings that the parent's copy keeps alive.
        unsafe { libc::execve(path, ptr::from_ref(arguments).cast(), variables.as_ptr()) };
        errno()
    };
    for path in candidates {
        match execve(path.as_ptr(), &arguments[1..]) {
            Errno::NOENT | Errno::NOTDIR => {}
            Errno::ACCESS if candidates.len() == 1 || rustix::fs::stat(path).is_ok() => {
                failure = Errno::ACCESS
            }
            Errno::ACCESS => {}
            Errno::NOEXEC => {
                (arguments[0], arguments[1]) = (c"/bin/sh".as_ptr(), path.as_ptr());
                return execve(arguments[0], arguments);
            }
            other => return other,
        }
    }
    failure
}
