//! Grants end, and attempts stop, whatever has happened to the processes of ams.

use lab::{Lab, Listener, Running, Side, signal, wait_until};
use nix::sys::signal::Signal;

const GRANTED: &str = "198.51.100.13:7000";
const LISTED: &str = "198.51.100.13:7001";

/// Echoes on one connection and opens new ones, until neither works. It reports through files, since
/// its output passes through the supervisor.
const USE_THE_GRANT: &str = r#"
    trap '' PIPE; echo work > edit.txt
    until exec 3<> /dev/tcp/198.51.100.13/7000; do sleep 0.1; done 2> /dev/null
    echo ready; exec > /dev/null 2>&1
    for _ in $(seq 3000); do (: > /dev/tcp/198.51.100.13/7000) || break; sleep 0.05; done
    echo x >&3 && read -t 1 <&3 || : > "$AMS_ARTIFACTS/closed"
    for _ in $(seq 3000); do (: > /dev/tcp/198.51.100.13/7001) && exit; sleep 0.05; done"#;

fn start_with_grant(lab: &Lab) -> (Running, Listener) {
    let server = lab.tcp(Side::Server, GRANTED);
    lab.ams("request --reason needed").arg(GRANTED).run().ok();
    lab.ams("approve r1").run().ok();
    let options = format!("--run-id x --allow {LISTED}");
    // Only the command itself dies with its supervisor; its child would be an orphan.
    let run = lab.attempt(&options, r#"bash -c "$0" & wait $!"#);
    let run = run.arg(USE_THE_GRANT).spawn();
    run.wait_for_stdout("ready");
    (run, server)
}

fn wait_until_closed(lab: &Lab) {
    let mark = lab.state().join("artifacts/x/x-a1/files/closed");
    wait_until("new and open connections to fail", || mark.exists());
}

fn kill_supervisor_and_enforcer(lab: &Lab) {
    lab::kill_together(&["ams-supervisor", "ams-enforcer"].map(|name| lab.process(name)));
}

fn runs(lab: &Lab) -> bool {
    lab.processes().iter().any(|(_, name)| name == "bash")
}

fn assert_work_is_saved(lab: &Lab) {
    lab.sh("git show ams/x-a1:edit.txt")
        .run()
        .ok()
        .prints("work");
    lab.assert_clean();
}

#[test]
fn kernel_a_timed_grant_ends_under_a_stopped_supervisor_which_then_goes_on() {
    let lab = Lab::new();
    let (run, _server) = start_with_grant(&lab);
    lab.ams("approve r1 --for 3s").run().ok();
    let supervisor = lab.process("ams-supervisor");
    signal(supervisor, Signal::SIGSTOP);
    // Only now, since the attempt ends once it reaches this.
    let listed = lab.tcp(Side::Server, LISTED);
    wait_until_closed(&lab);
    signal(supervisor, Signal::SIGCONT);
    run.wait().ok();
    wait_until("the listed connection", || listed.arrivals() == 1);
}

#[test]
fn a_timed_grant_ends_with_the_supervisor_and_the_enforcer_killed() {
    let lab = Lab::new();
    lab.repo();
    let (_run, _server) = start_with_grant(&lab);
    lab.ams("approve r1 --for 3s").run().ok();
    kill_supervisor_and_enforcer(&lab);
    wait_until_closed(&lab);
    lab.ams("gc").run().ok();
    assert_work_is_saved(&lab);
}

#[test]
fn revoking_ends_an_attempt_whose_supervisor_is_stopped_and_spares_others() {
    let lab = Lab::as_user();
    lab.repo();
    lab.mkdir("elsewhere");
    lab.sh("git clone -q . ../elsewhere").run().ok();
    let other = lab
        .attempt("--repo ../elsewhere", "echo ready; cat")
        .spawn();
    other.wait_for_stdout("ready");
    let spared = lab.process("ams-supervisor");
    let (run, _server) = start_with_grant(&lab);
    for (pid, name) in lab.processes() {
        if name == "ams-supervisor" {
            signal(pid, Signal::SIGSTOP);
        }
    }
    let revoked = lab.ams("revoke r1").run().ok();
    assert!(!runs(&lab));
    revoked.says("x-a1 did not answer, so it is ended");
    run.wait().exits(125);
    signal(spared, Signal::SIGCONT);
    other.wait().ok();
    lab.ams("gc").run().ok();
    assert_work_is_saved(&lab);
}

#[test]
fn revoking_ends_an_orphan_or_says_that_it_cannot() {
    let lab = Lab::as_user();
    lab.repo();
    let (_run, _server) = start_with_grant(&lab);
    kill_supervisor_and_enforcer(&lab);
    let sudoers = lab.on(Side::Client, || std::fs::read_to_string("/etc/sudoers"));
    lab.write_system("/etc/sudoers", "");
    lab.ams("revoke r1").run().exits(1).says("cannot be ended");
    assert!(runs(&lab));

    lab.write_system("/etc/sudoers", &sudoers.unwrap());
    lab.ams("revoke r1").run().ok().says("so it is ended");
    assert!(!runs(&lab));
    lab.ams("gc").run().ok();
    assert_work_is_saved(&lab);
}

#[test]
fn revoking_fails_while_a_stopped_enforcer_keeps_an_orphan() {
    let lab = Lab::new();
    let (run, _server) = start_with_grant(&lab);
    let enforcer = lab.process("ams-enforcer");
    // The front would wake the enforcer.
    run.signal(libc::SIGSTOP);
    signal(enforcer, Signal::SIGSTOP);
    signal(lab.process("ams-supervisor"), Signal::SIGKILL);
    lab.ams("revoke r1").run().exits(1).says("been stopped");
    signal(enforcer, Signal::SIGCONT);
    lab.ams("revoke r1").run().ok();
    assert!(!runs(&lab));
}

#[test]
fn stop_ends_an_attempt_whose_supervisor_is_stopped_and_saves_its_work() {
    let lab = Lab::as_user();
    lab.repo();
    let (_run, _server) = start_with_grant(&lab);
    signal(lab.process("ams-supervisor"), Signal::SIGSTOP);
    lab.ams("stop").run().ok().says("its work is on ams/x-a1");
    assert_work_is_saved(&lab);
}
