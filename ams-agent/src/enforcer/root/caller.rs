//! Who is asking, by the kernel's word alone.

use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::net::UCred;
use rustix::process::{PidfdFlags, pidfd_open};

use super::cgroup;

pub const UNSEEN: &str =
    "the enforcer cannot see the caller's process: run it in the host's pid namespace";

pub struct Caller {
    credentials: UCred,
    /// Tells whether the pid still means the same process.
    pidfd: OwnedFd,
    pub cgroup: PathBuf,
}

impl Caller {
    pub fn identify(credentials: Option<UCred>) -> Result<Self> {
        let credentials = credentials.context(UNSEEN)?;
        Ok(Self {
            credentials,
            pidfd: pidfd_open(credentials.pid, PidfdFlags::empty())?,
            cgroup: cgroup::of_process(credentials.pid.as_raw_pid())?,
        })
    }

    /// The pid behind `pidfd`, if that is the caller's own child and cannot gain privileges.
    pub fn own_child(&self, pidfd: BorrowedFd) -> Option<i32> {
        let pid = live_pid(pidfd)?;
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let parent = self.credentials.pid.as_raw_pid();
        let own = field(&status, "PPid:")? == parent.to_string()
            // Root's database server runs as another user.
            && (self.credentials.uid.is_root() || self.is_user(&status))
            && field(&status, "NoNewPrivs:")? == "1";
        // Asked last: if both still live, the file was theirs and not a successor's.
        let unchanged = live_pid(pidfd) == Some(pid)
            && live_pid(std::os::fd::AsFd::as_fd(&self.pidfd)) == Some(parent);
        (own && unchanged).then_some(pid)
    }

    /// Root aside, a caller may end only processes that it could signal itself.
    pub fn check_owns(&self, cgroup: &Path) -> Result<()> {
        let uid = self.credentials.uid;
        let pids = cgroup::tree(cgroup)
            .into_iter()
            .flat_map(|path| cgroup::processes(&path));
        // A process that has no status has just ended. One that cannot be seen from here has the id 0.
        let is_foreign = |pid: i32| {
            let status = fs::read(format!("/proc/{pid}/status"));
            pid == 0 || status.is_ok_and(|status| !self.is_user(&String::from_utf8_lossy(&status)))
        };
        ensure!(
            uid.is_root() || !pids.into_iter().any(is_foreign),
            "that cgroup holds another user's processes: `ams gc` as that user, or as root, ends them"
        );
        Ok(())
    }

    fn is_user(&self, status: &str) -> bool {
        let uid = self.credentials.uid.as_raw().to_string();
        field(status, "Uid:").is_some_and(|ids| ids.split('\t').all(|id| id == uid))
    }
}

/// `None` once the process has been reaped, and for any other kind of descriptor.
pub fn live_pid(pidfd: BorrowedFd) -> Option<i32> {
    let pid = fd_field(pidfd.as_raw_fd(), "Pid:")?.parse().ok();
    pid.filter(|pid| *pid > 0)
}

pub fn fd_field(fd: RawFd, name: &str) -> Option<String> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).ok()?;
    field(&info, name).map(str::to_owned)
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|l| Some(l.strip_prefix(name)?.trim()))
}
