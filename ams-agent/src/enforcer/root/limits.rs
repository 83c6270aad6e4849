//! Memory, process and CPU limits.
//!
//! Below the root, cgroup v2 hands controllers only to the children of a cgroup that holds no
//! processes. So the processes first move into a leaf, and attempts become its siblings. They
//! stay beneath the cgroup that the caller started in, whose limits and filters still apply.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::cgroup::{self, write};
use crate::enforcer::protocol::Limits;

pub(super) const LEAF: &str = "ams-callers";
const CPU_PERIOD_MICROS: u64 = 100_000;

/// Each limit's controller, file and value.
fn settings(limits: &Limits) -> Vec<(&'static str, &'static str, String)> {
    let quota = |milli: u64| milli.saturating_mul(CPU_PERIOD_MICROS / 1000).max(1000);
    let cpu = limits
        .millicpus
        .map(|m| format!("{} {CPU_PERIOD_MICROS}", quota(m)));
    [
        (
            "memory",
            "memory.max",
            limits.memory_bytes.map(|n| n.to_string()),
        ),
        ("pids", "pids.max", limits.processes.map(|n| n.to_string())),
        ("cpu", "cpu.max", cpu),
    ]
    .into_iter()
    .filter_map(|(controller, file, value)| Some((controller, file, value?)))
    .collect()
}

/// The cgroup in which the attempt's own is to be made, with the controllers that it needs.
pub(super) fn parent_for(caller: &Path, limits: &Limits) -> Result<PathBuf> {
    let wanted = settings(limits);
    if wanted.is_empty() {
        return Ok(caller.to_owned());
    }
    let parent = above_leaf(caller);
    let offered = fs::read_to_string(parent.join("cgroup.controllers"))?;
    for (controller, ..) in &wanted {
        ensure!(
            offered.split_whitespace().any(|name| name == *controller),
            "the policy's limits need cgroup v2's {controller} controller, which {} does not have: \
             delegate it (systemd-run --scope -p Delegate=yes), or remove the limit",
            parent.display()
        );
    }
    if is_crowded(parent) {
        ensure!(
            is_delegated(parent),
            "the policy's limits need a delegated cgroup, and {} holds other processes: \
             start ams under `systemd-run --scope -p Delegate=yes`, or remove the limits",
            parent.display()
        );
        vacate(parent)?;
    }
    for (controller, ..) in &wanted {
        write(parent, "cgroup.subtree_control", format!("+{controller}"))
            .with_context(|| format!("cannot enable the {controller} controller"))?;
    }
    Ok(parent.to_owned())
}

pub(super) fn apply(cgroup: &Path, limits: &Limits) -> Result<()> {
    for (_, file, value) in settings(limits) {
        write(cgroup, file, &value).with_context(|| format!("cannot set {file} to {value}"))?;
    }
    if limits.memory_bytes.is_some() {
        // Or the attempt would go on in swap. The file is absent where swap is not accounted.
        let _ = write(cgroup, "memory.swap.max", 0);
    }
    Ok(())
}

/// For the host agent at its start: takes its own cgroup as delegated, so that attempts which it
/// starts can have limits.
pub fn make_room() -> Result<()> {
    let own = cgroup::of_process(rustix::process::getpid().as_raw_pid())?;
    let parent = above_leaf(&own);
    if !is_crowded(parent) {
        return Ok(());
    }
    // So that processes which join it later are moved too.
    let _ = rustix::fs::setxattr(
        parent,
        "trusted.delegate",
        b"1",
        rustix::fs::XattrFlags::empty(),
    );
    vacate(parent)
}

fn above_leaf(cgroup: &Path) -> &Path {
    cgroup
        .parent()
        .filter(|_| cgroup.ends_with(LEAF))
        .unwrap_or(cgroup)
}

/// The root, which alone has no type, is exempt from the rule.
fn is_crowded(cgroup: &Path) -> bool {
    cgroup.join("cgroup.type").exists() && !cgroup::processes(cgroup).is_empty()
}

/// Marked so by systemd, or holding nothing but ams.
fn is_delegated(cgroup: &Path) -> bool {
    let marked = |name| rustix::fs::getxattr(cgroup, name, &mut [0_u8; 1]) == Ok(1);
    let program = |pid: &str| {
        let file = fs::metadata(format!("/proc/{pid}/exe")).ok()?;
        Some((file.dev(), file.ino()))
    };
    let is_ams = |pid: &i32| program(&pid.to_string()) == program("self");
    marked("trusted.delegate")
        || marked("user.delegate")
        || cgroup::processes(cgroup).iter().all(is_ams)
}

fn vacate(cgroup: &Path) -> Result<()> {
    let leaf = cgroup.join(LEAF);
    fs::create_dir_all(&leaf)?;
    // Again and again, since they may fork meanwhile. One that has ended cannot be moved.
    for _ in 0..16 {
        for pid in cgroup::processes(cgroup) {
            let _ = write(&leaf, "cgroup.procs", pid);
        }
    }
    ensure!(!is_crowded(cgroup), "cannot empty {}", cgroup.display());
    Ok(())
}
