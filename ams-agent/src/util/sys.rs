//! The few process-level calls that no safe crate offers.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::process::Pid;
use tokio::io::unix::AsyncFd;

/// Forks. `None` in the child. Refuses once there are threads, whose locks the child would inherit.
pub fn fork() -> io::Result<Option<Pid>> {
    require_one_thread()?;
    // SAFETY: this is the only thread, so the child's copy of memory is consistent.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Sets a variable of this process, or removes it. Refuses once there are threads.
pub fn set_variable(name: &str, value: Option<&OsStr>) -> io::Result<()> {
    require_one_thread()?;
    // SAFETY: this is the only thread, so nothing reads the environment meanwhile.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
    Ok(())
}

fn require_one_thread() -> io::Result<()> {
    // The directory has two links of its own, and one for each thread.
    match rustix::fs::stat("/proc/self/task") {
        Ok(tasks) if tasks.st_nlink == 3 => Ok(()),
        Ok(_) => Err(io::Error::other("this process already has threads")),
        Err(error) => Err(io::Error::other(format!("/proc is not mounted: {error}"))),
    }
}

/// Runs `body` as the rest of a forked process's life, with `keep` as its only descriptor beyond
/// the standard three. It never returns, so the owners of the closed descriptors never drop them.
pub fn live_on_with(keep: BorrowedFd<'_>, body: impl FnOnce()) -> ! {
    let keep = keep.as_raw_fd().unsigned_abs();
    for (first, last) in [(3, keep.saturating_sub(1)), (keep.max(2) + 1, u32::MAX)] {
        // SAFETY: see above. An empty range is an error that does nothing.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
    body();
    exit(0)
}

/// Ends the process without running what the parent of a fork registered.
pub fn exit(code: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code.into()) }
}

/// Whether the caller had this signal ignored, as `nohup` does.
pub fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only queries.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Undoes an inherited SIG_IGN or handler.
pub fn default_action(signal: libc::c_int) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// For a process that has started and will now mostly wait. glibc would keep freed memory for reuse,
/// and the code that ran once would stay mapped. That remains in the page cache until room is needed.
pub fn release_unused_memory() {
    unsafe extern "C" {
        // The linker puts these at the start of the program, and at the end of its code.
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, page) = (&raw const __executable_start, rustix::param::page_size());
    let length = ((&raw const etext).addr() - start.addr()) / page * page;
    // SAFETY: nothing in that range is ever written, so the file gives the same bytes again.
    // `malloc_trim` has no preconditions.
    unsafe {
        #[cfg(target_env = "gnu")]
        libc::malloc_trim(0);
        libc::madvise(start.cast_mut().cast(), length, libc::MADV_DONTNEED);
    }
}

/// Hands a descriptor to the runtime that is current.
pub fn watch(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps its one descriptor open for as long as it lives.
    Ok(unsafe { AsyncFd::register(fd) }?)
}

/// A statically linked glibc would still load the modules that nsswitch.conf names, which belong
/// to another build of it and can crash. This keeps it to its built-in ones.
pub fn avoid_foreign_name_modules() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                line: *const libc::c_char,
            ) -> libc::c_int;
        }
        let lines = [
            (c"passwd", c"files"),
            (c"group", c"files"),
            (c"initgroups", c"files"),
            (c"hosts", c"files dns"),
        ];
        // SAFETY: the strings are terminated and static. Without a loader, its base address is 0.
        unsafe {
            if libc::getauxval(libc::AT_BASE) == 0 {
                for (database, line) in lines {
                    __nss_configure_lookup(database.as_ptr(), line.as_ptr());
                }
            }
        }
    }
}

/// Starts it in a session of its own, where it can wait for no terminal. It ends with this thread.
pub fn detach(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt;
    let detach = || {
        rustix::process::setsid()?;
        Ok(rustix::process::set_parent_process_death_signal(Some(
            rustix::process::Signal::KILL,
        ))?)
    };
    // SAFETY: these are plain system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(detach) };
}
