//! Whatever happens to the processes of ams, nothing gets out.

use lab::{Lab, Running, hosts, signal, wait_until};
use nix::sys::signal::Signal;

const OPEN: &str = "198.51.100.13:7000";
const CLOSED: &str = "198.51.100.13:7001";

/// A detached loop tries an allowed port, a refused one and an unlisted name, at most 3000 times.
fn start_knocking(lab: &Lab, options: &str) -> Running {
    let knock = r#"for _ in $(seq 3000); do
        for port in 7001 7000; do true 2> /dev/null > /dev/tcp/198.51.100.13/$port; done
        RES_OPTIONS='timeout:1 attempts:1' getent hosts other.test & sleep 0.02; done"#;
    let run = lab.attempt(
        &format!("--allow {OPEN} {options}"),
        r#"setsid bash -c "$0" > /dev/null 2>&1 & wait"#,
    );
    run.arg(knock).spawn()
}

#[test]
fn kernel_killing_or_stopping_any_process_of_ams_opens_nothing() {
    let lab = Lab::new();
    let [open, closed] = [OPEN, CLOSED].map(|address| lab.tcp(lab::Side::Server, address));
    let knocks_on = || {
        let before = open.arrivals();
        wait_until("more allowed connections", || open.arrivals() > before + 2);
    };
    for (victim, status) in [("ams", -9), ("ams-supervisor", 125), ("ams-enforcer", 125)] {
        let run = start_knocking(&lab, "");
        knocks_on();
        let pid = if victim == "ams" {
            run.pid()
        } else {
            lab.process(victim)
        };
        signal(pid, Signal::SIGSTOP);
        knocks_on();
        signal(pid, Signal::SIGKILL);
        run.wait().exits(status);
        wait_until("the attempt to end", || lab.processes().is_empty());
        lab.ams("gc").run().ok();
        lab.assert_clean();
    }
    assert_eq!(closed.arrivals(), 0);
    assert!(!lab.was_queried("other.test"));
    let records = lab.ams("list --json").run().ok().json();
    assert!(
        records
            .as_array()
            .unwrap()
            .iter()
            .all(|record| record["status"] == "interrupted"),
        "{records}"
    );
}

#[test]
fn the_enforcer_keeps_the_deadline_of_a_stopped_supervisor() {
    let lab = Lab::new();
    let run = lab
        .attempt("--timeout 15s", "echo ready; exec sleep 100")
        .spawn();
    run.wait_for_stdout("ready");
    let supervisor = lab.process("ams-supervisor");
    signal(supervisor, Signal::SIGSTOP);
    wait_until("the command to be killed", || lab.processes().len() == 3);
    signal(supervisor, Signal::SIGCONT);
    assert_eq!(run.wait().exits(124).record()["status"], "timed_out");
    lab.assert_clean();
}

#[test]
fn a_kill_at_any_moment_of_the_start_lets_nothing_run_unfiltered() {
    let lab = Lab::new();
    lab.web();
    let wire = lab.wire();
    let script = format!("true > /dev/tcp/{}/80", hosts::OTHER);
    for round in 0..60 {
        let run = lab.ams("run -q -- bash -c").arg(&script).spawn();
        std::thread::sleep(std::time::Duration::from_millis(round));
        let name = ["ams", "ams-supervisor", "ams-enforcer"][round as usize % 3];
        for (pid, _) in lab.processes().into_iter().filter(|(_, comm)| comm == name) {
            // It may have ended by itself.
            lab::signal_all(&[pid], Signal::SIGKILL);
        }
        assert_ne!(run.wait().code, 0);
        wait_until("the attempt to end", || lab.processes().is_empty());
    }
    lab.ams("gc").run().ok();
    lab.assert_clean();
    wire.assert_silent(&[hosts::OTHER]);
    lab.cmd("bash").args(["-c", &script]).run().ok();
}
