//! `ams approve` and `ams revoke` return when running attempts have the change, or say which may not.

use lab::postgres::{ADDRESS, Postgres, url};
use lab::{Cmd, Lab, wait_until};
use nix::sys::signal::Signal;

use crate::support::Shell;

fn lab_with_web() -> Lab {
    let lab = Lab::new();
    lab.web();
    lab
}

fn share_ledger(lab: &Lab) -> Postgres {
    let server = lab.postgres();
    lab.set_env("LEDGER", url("app", "db.test"));
    lab.policy("ledger: {url_env: LEDGER}");
    server
}

fn on_other_host<'a>(lab: &'a Lab, line: &str) -> Cmd<'a> {
    lab.ams(line).env("AMS_STATE_DIR", lab.path("other-host"))
}

fn asking_attempt(lab: &Lab) -> Shell {
    let mut attempt = Shell::start(lab, "--run-id x");
    assert!(attempt.succeeds("ams request api.test --reason needed"));
    attempt
}

/// No waiting: the very next connection sees each change.
fn assert_each_change_holds<'a>(attempt: &mut Shell, ams: impl Fn(&str) -> Cmd<'a>) {
    for _ in 0..5 {
        ams("approve r1").run().ok().never("not known");
        assert!(attempt.fetches("api.test"));
        ams("revoke r1").run().ok().never("not known");
        assert!(!attempt.fetches("api.test"));
    }
}

#[test]
fn a_change_is_in_force_when_its_command_returns() {
    let lab = lab_with_web();
    assert_each_change_holds(&mut asking_attempt(&lab), |line| lab.ams(line));
}

#[test]
fn so_it_is_from_another_host_over_one_connection_and_after_a_restart() {
    let lab = lab_with_web();
    let server = share_ledger(&lab);
    let mut attempt = asking_attempt(&lab);
    let connections = || {
        server.sql(
            "postgres",
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'ams'",
        )
    };
    assert_eq!(connections(), "1");
    assert_each_change_holds(&mut attempt, |line| on_other_host(&lab, line));

    server.stop();
    server.start(ADDRESS);
    assert!(attempt.succeeds("until ams requests; do sleep 0.1; done"));
    assert_each_change_holds(&mut attempt, |line| on_other_host(&lab, line));
}

#[test]
fn a_revocation_names_the_host_that_does_not_answer_where_the_grant_ends_all_the_same() {
    let lab = lab_with_web();
    let _server = share_ledger(&lab);
    let _direct = lab.tcp(lab::Side::Server, "198.51.100.13:7000");
    let mut attempt = Shell::start(&lab, "--run-id x");
    assert!(attempt.succeeds("ams request 198.51.100.13:7000 --reason needed"));
    lab.ams("approve r1").run().ok();
    let connects = "bash -c ': > /dev/tcp/198.51.100.13/7000'";
    assert!(attempt.succeeds(connects));
    let watch =
        format!("for _ in $(seq 1800); do {connects} || exec touch closed; sleep 0.1; done");
    assert!(attempt.succeeds(&format!("({watch}) > /dev/null 2>&1 &")));
    lab::signal(lab.process("ams-supervisor"), Signal::SIGSTOP);
    let host = lab.read(lab.state().join("host-id"));
    on_other_host(&lab, "revoke r1")
        .run()
        .exits(1)
        .says(&format!("the host {host} does not answer for x-a1"));
    wait_until("the network to close", || lab.path("work/closed").exists());

    lab::signal(lab.process("ams-supervisor"), Signal::SIGCONT);
    on_other_host(&lab, "revoke r1").run().ok();
    assert!(!attempt.succeeds(connects));
}
