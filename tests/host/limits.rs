//! Memory, process and CPU limits. They need cgroup v2's controllers, which the guests of
//! `cargo xtask kernels` always have.

use std::fs;
use std::path::PathBuf;

use lab::{Lab, Running};

use crate::server::*;

const LIMITS: &str = "limits: {memory: 64M, processes: 20, cpus: 0.5}";
pub const TAKE_MEMORY: &str = "dd if=/dev/zero of=/dev/null count=1 bs=";
/// The shell gives up at the first fork that fails.
const FORK_30: &str = "for i in $(seq 30); do sleep 600 & done; echo forked";

/// Offers the controllers to the caller's cgroup, which is not the root, and puts a process that
/// is not ams in it.
fn crowd(lab: &Lab) -> Running {
    let control = lab.cgroup().with_file_name("cgroup.subtree_control");
    fs::write(control, "+memory +pids +cpu").unwrap();
    lab.cmd("cat").spawn()
}

fn limited_cgroup(lab: &Lab) -> PathBuf {
    let mut attempts = lab.cgroups().into_iter();
    attempts
        .find(|path| !path.ends_with("ams-callers"))
        .unwrap()
}

#[test]
#[ignore = "needs the controllers of cgroup v2: cargo xtask kernels"]
fn kernel_limits_hold_for_the_apis_attempts() {
    let policy = format!("policy: {{{LIMITS}}}");
    let lab = lab_with(Extra {
        acme: &policy,
        ..Extra::default()
    });
    let _neighbour = crowd(&lab);
    let acme = served(&lab);
    // The other commands may stay under half a core by themselves.
    let spin = "timeout 3 sh -c 'while :; do :; done' || true";
    let within = format!("{spin}; {TAKE_MEMORY}8M; ! {TAKE_MEMORY}128M");
    let attempt = acme.hold_between(&within, FORK_30);
    let cgroup = limited_cgroup(&lab);
    let read = |file| fs::read_to_string(cgroup.join(file)).unwrap();
    assert!(read("memory.events").contains("oom_kill 1"));
    assert_eq!(read("cpu.max"), "50000 100000\n");
    assert!(!read("cpu.stat").contains("nr_throttled 0"));
    acme.release(&attempt);
    assert_eq!(acme.final_record(&attempt)["status"], "failed");
    let output = acme.get(&format!("{attempt}/output")).body;
    assert!(
        output.contains("1+0 records out") && output.contains("Cannot fork"),
        "{output}"
    );
}

#[test]
#[ignore = "needs the controllers of cgroup v2: cargo xtask kernels"]
fn kernel_limits_need_a_delegated_cgroup() {
    let lab = Lab::new();
    lab.policy(LIMITS);
    let _neighbour = crowd(&lab);
    let attempt = || {
        lab.attempt("", &format!("echo began; exec {TAKE_MEMORY}128M"))
            .run()
    };
    attempt().exits(125).says("Delegate=yes").never("began");
    // As systemd marks it.
    rustix::fs::setxattr(
        lab.cgroup(),
        "user.delegate",
        b"1",
        rustix::fs::XattrFlags::empty(),
    )
    .unwrap();
    attempt().exits(137).prints("began");
}

#[test]
fn limits_without_their_controller_are_an_error_that_says_why() {
    // The lab's cgroup hands no controller down.
    let lab = Lab::new();
    lab.attempt("", "echo began").run().ok().prints("began");
    lab.policy(LIMITS);
    let refused = lab.attempt("", "echo began").run();
    refused.exits(125).says("memory controller").never("began");
}
