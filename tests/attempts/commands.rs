//! `ams list`, `show`, `log`, `diff`, `discard` and `gc`.

use super::*;

#[test]
fn tables_are_aligned_and_coloured_on_a_terminal_alone() {
    let lab = lab_with_repo();
    lab.ams("list").run().ok().says("no attempts yet");
    assert_eq!(lab.ams("list --json").run().ok().text(), "[]");
    work(&lab, "a-long-name", EDIT);
    lab.ams("list --run-id typo")
        .run()
        .ok()
        .says("the run typo has no attempts");
    lab.attempt("--run-id b", "getent hosts other.test")
        .run()
        .exits(2)
        .says("refused: other.test");
    let table = lab.ams("list").run().ok().never("\x1b").text();
    let rows: Vec<_> = table.lines().collect();
    let column = rows[0].find("STATUS").unwrap();
    assert!(
        rows[1][column..].starts_with("failed") && rows[2][column..].starts_with("succeeded"),
        "{table}"
    );
    lab.on_terminal("ams list")
        .wait()
        .ok()
        .prints("\x1b[32msucceeded");
    let newest = lab
        .ams("list --json --limit 1")
        .run()
        .ok()
        .says("--all")
        .json();
    assert_eq!(newest, Value::from([record(&lab, "b-a1")]));
    lab.ams("show")
        .run()
        .ok()
        .prints("b-a1")
        .prints("other.test");
    lab.ams("log --events")
        .run()
        .ok()
        .prints("refused   dns    other.test");
    assert_eq!(
        lab.ams("log --json").run().ok().json()[0]["host"],
        "other.test"
    );
}

#[test]
fn the_latest_attempt_is_the_present_repositorys() {
    let lab = lab_with_repo();
    work(&lab, "mine", EDIT);
    sh(&lab, "git clone -q . ../other; git clone -q . ../third");
    lab.attempt("--run-id other", EDIT)
        .dir(lab.path("other"))
        .run()
        .ok();
    assert_eq!(record(&lab, "")["attempt_id"], "mine-a1");
    lab.ams("show")
        .dir(lab.path("third"))
        .run()
        .ok()
        .prints("other-a1");
    lab.ams("discard")
        .dir(lab.path("third"))
        .run()
        .exits(2)
        .says("no attempts here");
    lab.ams("show nothing-a1")
        .run()
        .exits(2)
        .says("there is no attempt nothing-a1");
}

#[test]
fn a_repository_that_cannot_be_opened_does_not_get_anothers_latest_attempt() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    sh(
        &lab,
        "git clone -q . ../other; echo '[broken' >> ../other/.git/config",
    );
    for verb in ["discard", "merge", "push", "stop"] {
        lab.ams(verb).dir("other").run().exits(2).says("name one");
    }
    assert_eq!(record(&lab, "x")["outcome"], Value::Null);
}

#[test]
fn log_follows_to_the_end_and_a_terminal_obeys_none_of_it() {
    let lab = lab_with_repo();
    let script = r"echo first; read line; printf 'last\033]0;title\007\n' | tee file >&2";
    let mut running = lab.attempt("", script).spawn();
    running.wait_for_stdout("first");
    let follower = lab.ams("log --follow").spawn();
    follower.wait_for_stdout("first");
    lab.ams("merge").run().exits(2).says("still running");
    running.send("\n");
    running.wait().ok();
    assert_eq!(follower.wait().ok().stdout, "first\nlast\x1b]0;title\x07\n");
    lab.on_terminal("sh -c 'ams log; ams diff'")
        .wait()
        .ok()
        .prints("+last")
        .never("\x1b]")
        .never("\x07");
}

#[test]
fn the_diff_applies_and_outlives_a_discard() {
    let lab = lab_with_repo();
    work(&lab, "x", &format!(r"{EDIT}; printf '\0\377' > binary"));
    let tip = lab.git(["rev-parse", "ams/x-a1"]);
    lab.ams("discard").run().ok().says(&tip);
    assert_eq!(
        (branches(&lab), &record(&lab, "x")["outcome"]),
        (0, &"discarded".into())
    );
    lab.ams("merge").run().exits(1).says("already discarded");
    assert_eq!(
        lab.ams("diff --json").run().ok().json()["changes"]["files"],
        3
    );
    sh(
        &lab,
        &format!("ams diff | git apply --index; git diff --cached --exit-code {tip}"),
    );
}

#[test]
fn gc_clears_what_is_old_but_no_record_and_no_undecided_work() {
    let lab = lab_with_repo();
    for (run, script) in [("idle", "true"), ("merged", "touch a"), ("undecided", EDIT)] {
        work(&lab, run, script);
    }
    lab.ams("merge merged").run().ok();
    lab.ams("gc").run().ok().says("nothing to do");
    lab.ams("gc --older-than 0s --dry-run")
        .run()
        .ok()
        .prints("idle-a1");
    assert_eq!(entries(&lab, "artifacts").len(), 3);
    lab.ams("gc --older-than 0s").run().ok();
    assert_eq!(entries(&lab, "artifacts"), ["undecided"]);
    assert_eq!(
        entries(&lab, "pool").len() + entries(&lab, "caches").len(),
        0
    );
    assert_eq!(record(&lab, "merged")["outcome"], "merged");
    lab.ams("log idle")
        .run()
        .exits(2)
        .says("`ams gc` cleared it");
    lab.ams("merge undecided").run().ok();
}

#[test]
fn a_slow_step_shows_progress() {
    let lab = lab_with_repo();
    let git = sh(&lab, "command -v git");
    let gate = lab.path("gate").display().to_string();
    let wait = format!("for _ in $(seq 600); do test -e {gate} && break; sleep 0.1; done");
    lab.write(
        "slow/git",
        format!("#!/bin/sh\n{wait}\nexec {git} \"$@\"\n"),
    );
    lab.add_to_path(lab.path("slow"));
    let running = lab.attempt("", "true").spawn();
    running.wait_for_stderr("ams: preparing the workspace");
    lab.write("gate", "");
    running.wait().ok();
}

#[test]
fn a_patch_that_cannot_be_stored_is_named_with_its_cause() {
    let lab = lab_with_repo();
    let mut running = waiting(&lab, "--quiet --run-id x", EDIT);
    lab.mkdir(
        lab.state()
            .join("artifacts/x/x-a1/changes.patch/in-the-way"),
    );
    running.send("\n");
    let cause = "changes.patch: Is a directory";
    running.wait().ok().says(cause).says("`git diff ");
    lab.ams("show x").run().ok().prints(cause);
    assert_edit_saved(&lab, "x-a1");
}

#[test]
fn a_running_and_a_recovered_attempt_count_refusals_as_an_ended_one_does() {
    let lab = lab_with_repo();
    // More destinations than a record lists, and one of them three times.
    let script = "import socket
for port in [1, 1, *range(1, 53), *range(1000, 2048)]: socket.socket().connect_ex(('198.51.100.13', port))";
    let refuse = format!("python3 -ISc \"{script}\"");
    let ended = work(&lab, "ended", &refuse).record()["denied"].clone();
    let counts = |denied: &Value| {
        let all = denied.as_array().unwrap().iter();
        let mut counts: Vec<_> = all
            .map(|d| (d["count"].as_u64().unwrap(), d["host"].to_string()))
            .collect();
        counts.sort();
        counts
    };
    let last = [
        (3, "\"198.51.100.13\"".to_owned()),
        (100, "\"(others)\"".to_owned()),
    ];
    assert_eq!(
        (counts(&ended).len(), &counts(&ended)[999..]),
        (1001, &last[..])
    );

    let running = waiting(&lab, "--run-id killed", &refuse);
    let mut live = Value::Null;
    lab::wait_until("the refusals so far", || {
        live = record(&lab, "killed");
        counts(&live["denied"]) == counts(&ended)
    });
    assert_eq!(live["status"], "running");
    lab::signal(lab.process("ams-supervisor"), nix::sys::signal::SIGKILL);
    running.wait().exits(125);
    lab.assert_clean();
    lab.ams("gc").run().ok();
    assert_eq!(record(&lab, "killed")["denied"], live["denied"]);
}
