//! How much memory ams's own processes take.

use std::fs;

use crate::Lab;

impl Lab {
    /// Every live process of ams itself that the caller started.
    pub fn ams_processes(&self) -> Vec<u32> {
        let is_ams = |pid: &u32| {
            fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| path.ends_with("ams"))
        };
        self.processes()
            .into_iter()
            .map(|(pid, _)| pid)
            .filter(is_ams)
            .collect()
    }

    /// The most that each of those has had resident, added up, in KiB.
    pub fn peak_memory(&self) -> u64 {
        let peak = |pid| kibibytes(pid, "status", "VmHWM");
        self.ams_processes().into_iter().map(peak).sum()
    }
}

/// A size from a file under `/proc/PID`, such as `Pss` in `smaps_rollup`; 0 once the process is gone.
pub fn kibibytes(pid: u32, file: &str, field: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.map_or(0, |value| {
        value.trim_end_matches("kB").trim().parse().unwrap()
    })
}
