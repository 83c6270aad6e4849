//! The lab's cgroup, which tells what ams left behind from what other tests run.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Lab, wait_for};

/// Holds the caller's commands. ams makes its own cgroups beneath it.
pub const CALLER: &str = "caller";
pub const DAEMONS: &str = "daemons";

/// Where cgroup2 is mounted.
pub fn cgroup_mount() -> PathBuf {
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
    let line = mounts.lines().find(|line| line.contains(" - cgroup2 "));
    let mount = line.and_then(|line| line.split(' ').nth(4));
    mount.expect("the lab needs cgroup2 to be mounted").into()
}

pub fn own() -> PathBuf {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
    let path = groups.lines().find_map(|line| line.strip_prefix("0::/"));
    cgroup_mount().join(path.expect("a cgroup2 membership"))
}

pub fn create(cgroup: &Path) {
    for name in [CALLER, DAEMONS] {
        fs::create_dir_all(cgroup.join(name)).expect("the lab needs a writable cgroup2");
    }
}

fn descendants(cgroup: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .flat_map(|path| descendants(&path).into_iter().chain([path]))
        .collect()
}

impl Lab {
    /// The cgroup in which [`Lab::cmd`], [`Lab::sh`] and [`Lab::ams`] start.
    pub fn cgroup(&self) -> PathBuf {
        self.cgroup.join(CALLER)
    }

    /// The cgroups that ams has made and not yet removed.
    pub fn cgroups(&self) -> Vec<PathBuf> {
        descendants(&self.cgroup())
    }

    /// The id and name of each live process that the caller started, however indirectly.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let mut found = Vec::new();
        for cgroup in self.cgroups().into_iter().chain([self.cgroup()]) {
            let members = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
            found.extend(members.lines().filter_map(|pid| {
                let name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
                Some((pid.parse().ok()?, name.trim_end().to_owned()))
            }));
        }
        found
    }

    /// The id of the caller's one process with this name.
    #[track_caller]
    pub fn process(&self, name: &str) -> u32 {
        // A child has its parent's name until it calls exec.
        wait_for(&format!("one {name}"), || {
            let all = self.processes();
            match Vec::from_iter(all.iter().filter(|(_, comm)| comm == name))[..] {
                [(pid, _)] => Ok(*pid),
                _ => Err(format!("{all:?}")),
            }
        })
    }

    /// Waits until no process of the caller's and no cgroup of ams's is left, or fails.
    #[track_caller]
    pub fn assert_clean(&self) {
        wait_for("nothing to be left behind", || {
            match (self.processes(), self.cgroups()) {
                (processes, cgroups) if processes.is_empty() && cgroups.is_empty() => Ok(()),
                left => Err(format!("{left:?}")),
            }
        });
    }
}
