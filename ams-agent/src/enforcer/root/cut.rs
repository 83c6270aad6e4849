//! Cuts connections that have lost their rule. Only dropping their packets would leave the
//! program waiting in silence.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::net::{self, Shutdown};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::cgroup;

/// Resets each socket in the cgroup that is `doomed`. A connection that this
/// misses still carries nothing more, since the packet hooks judge it again.
pub fn connections(root: &Path, doomed: impl Fn(&OwnedFd) -> bool) {
    let pids = cgroup::tree(root)
        .into_iter()
        .flat_map(|c| cgroup::processes(&c));
    for socket in pids.filter_map(sockets).flatten().filter(doomed) {
        // Some kernels refuse to disconnect a socket that a thread is waiting on.
        if net::connect_unspec(&socket).is_err() {
            let _ = net::shutdown(&socket, Shutdown::Both);
        }
    }
}

fn sockets(pid: i32) -> Option<impl Iterator<Item = OwnedFd>> {
    let process = pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).ok()?;
    Some(entries.flatten().filter_map(move |entry| {
        fs::read_link(entry.path())
            .ok()?
            .to_str()?
            .strip_prefix("socket:")?;
        let number = entry.file_name().to_str()?.parse().ok()?;
        pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok()
    }))
}
