//! However an attempt ends, its work is saved and nothing of it is left.

use lab::wait_until;

use super::*;

/// Leaves a server on a fixed port, in a session of its own and holding stdout.
const DAEMON: &str = r#"python3 -c "
import os, socket, time
server = socket.create_server(('127.0.0.1', 8123))
if not os.fork():
    os.setsid(); time.sleep(120)" || exit 9"#;

#[track_caller]
fn assert_ended(lab: &Lab, id: &str, statuses: &[&str]) {
    wait_until("the record", || !record(lab, id)["finished_at"].is_null());
    let status = record(lab, id)["status"].clone();
    assert!(
        statuses.iter().any(|expected| status == *expected),
        "{id}: {status}"
    );
    assert_edit_saved(lab, id);
    assert_tidy(lab);
}

#[test]
fn no_daemon_survives_any_ending_and_the_work_is_saved() {
    let lab = lab_with_repo();
    let script = format!("{EDIT}; {DAEMON}");
    lab.attempt("--run-id exit", &format!("{script}; exit 3"))
        .run()
        .exits(3);
    assert_ended(&lab, "exit-a1", &["failed"]);

    let running = waiting(&lab, "--run-id stop", &script);
    assert_eq!(
        lab.ams("stop --json").run().ok().json()["branch"],
        "ams/stop-a1"
    );
    running.wait();
    assert_ended(&lab, "stop-a1", &["stopped"]);

    let running = waiting(&lab, "--run-id kill", &script);
    running.signal(libc::SIGKILL);
    assert_ended(&lab, "kill-a1", &["interrupted", "stopped"]);

    // `script` owns the terminal, which closes when it is killed.
    let line = shell_words::join([
        "ams",
        "run",
        "--run-id",
        "hangup",
        "--",
        "sh",
        "-c",
        &format!("{script}; echo rea''dy; sleep 120"),
    ]);
    let terminal = lab.cmd("script").args(["-qc", &line, "/dev/null"]).spawn();
    terminal.wait_for_stdout("ready");
    terminal.signal(libc::SIGKILL);
    assert_ended(&lab, "hangup-a1", &["interrupted", "stopped", "failed"]);

    lab.policy("limits: {timeout: 4s}");
    lab.attempt("--run-id late", &format!("{script}; sleep 120"))
        .run()
        .exits(124)
        .says("timed out");
    assert_ended(&lab, "late-a1", &["timed_out"]);
    lab.sh(&DAEMON.replace("120", "0")).run().ok();
}

#[test]
fn gc_saves_the_attempts_whose_every_process_was_killed() {
    let lab = lab_with_repo();
    let mut live = waiting(&lab, "--run-id live", EDIT);
    let spared = lab.processes();
    let script = format!("{EDIT}; getent hosts other.test; (sleep 120 >/dev/null 2>&1 &)");
    let doomed = [1, 2].map(|_| waiting(&lab, "--run-id dead", &script));
    for id in ["dead-a1", "dead-a2"] {
        wait_until("the refusal", || {
            lab.ams(&format!("log --events {id}"))
                .run()
                .stdout
                .contains("other.test")
        });
    }
    let victims = lab
        .processes()
        .into_iter()
        .filter(|p| p.1.starts_with("ams") && !spared.contains(p));
    lab::kill_together(&Vec::from_iter(victims.map(|(pid, _)| pid)));
    drop(doomed);
    wait_until("their deaths", || {
        lab.ams("list")
            .run()
            .stderr
            .contains("2 attempts have lost")
    });

    lab.ams("gc --dry-run")
        .run()
        .ok()
        .prints("dead-a2")
        .never("live-a1");
    assert_eq!((branches(&lab), entries(&lab, "workspaces").len()), (0, 3));
    lab.ams("gc").run().ok();
    for id in ["dead-a1", "dead-a2"] {
        let record = record(&lab, id);
        assert_eq!(
            [&record["status"], &record["denied"][0]["host"]],
            ["interrupted", "other.test"]
        );
        assert_edit_saved(&lab, id);
    }
    assert_eq!(entries(&lab, "workspaces"), ["workspace-live-a1"]);
    let everything = "ams list --json; git for-each-ref";
    let before = sh(&lab, everything);
    assert_eq!(lab.ams("gc --json").run().ok().text(), "[]");
    assert_eq!(sh(&lab, everything), before);

    assert_eq!(record(&lab, "live-a1")["status"], "running");
    live.send("\n");
    live.wait().ok();
    assert_ended(&lab, "live-a1", &["succeeded"]);
}

/// Starts them all before any may end; every second one edits.
fn at_once(lab: &Lab, count: usize, options: &str) {
    let start = |number| {
        let edit = if number % 2 == 0 { EDIT } else { "true" };
        lab.attempt(options, &format!("{edit}; echo ready; cat"))
            .spawn()
    };
    let running: Vec<_> = (0..count).map(start).collect();
    for attempt in &running {
        attempt.wait_for_stdout("ready");
    }
    let ids: std::collections::BTreeSet<_> = std::thread::scope(|scope| {
        let ends = running
            .into_iter()
            .map(|attempt| scope.spawn(|| attempt.wait().ok().id()));
        ends.collect::<Vec<_>>()
            .into_iter()
            .map(|end| end.join().unwrap())
            .collect()
    });
    assert_eq!((ids.len(), branches(lab)), (count, count / 2));
}

#[test]
fn sixteen_at_once_while_the_config_is_locked() {
    let lab = lab_with_repo();
    lab.git(["update-ref", "refs/remotes/origin/main", "HEAD"]);
    let lock = lab.write("work/.git/config.lock", "held");
    at_once(&lab, 16, "--base origin/main");
    std::fs::remove_file(lock).unwrap();
    assert_tidy(&lab);
}

#[test]
fn thirty_two_at_once_get_thirty_two_ids_and_leave_no_lock() {
    let lab = lab_with_repo();
    at_once(&lab, 32, "--run-id same");
    assert_eq!(record(&lab, "same")["attempt_id"], "same-a32");
    assert_tidy(&lab);
    lab.git(["fsck", "--strict"]);
}

#[test]
fn concurrent_attempts_counts_the_living_alone() {
    let lab = lab_with_repo();
    lab.policy("limits: {concurrent_attempts: 1}");
    lab.attempt("", "true")
        .env("AMS_TEST_DIE_AT", "begun")
        .run();
    let mut first = waiting(&lab, "", "true");
    lab.attempt("", "echo started")
        .run()
        .exits(125)
        .says("limits.concurrent_attempts")
        .never("started");
    first.send("\n");
    first.wait().ok();
    lab.attempt("", "true").run().ok();
}
