//! The memory of ams's own processes: how much they take, and what is in it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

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
        let total = self.ams_processes().into_iter().map(peak).sum();
        assert_ne!(total, 0, "no process of ams runs");
        total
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

/// Whether `text` is anywhere in the writable memory of a process.
pub fn remembers(pid: u32, text: &str) -> bool {
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines()
        .filter(|line| line.contains(" rw"))
        .any(|line| {
            let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
            let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap());
            let mut bytes = vec![0; (end - start) as usize];
            memory.read_exact_at(&mut bytes, start).is_ok()
                && String::from_utf8_lossy(&bytes).contains(text)
        })
}
