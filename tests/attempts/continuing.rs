//! `ams continue`: code, options and sessions along a chain, and what cannot be continued.

use lab::{Lab, Output};

use crate::{assert_tidy, changes, entries, lab_with_repo, record, saved, sh, waiting, work};

/// Where claude's preset says that conversations are.
const SESSION: &str = "~/.claude/projects/p";

#[track_caller]
pub fn go_on(lab: &Lab, options: &str, script: &str) -> Output {
    let command = lab.ams(&format!("continue {options} -- sh -ec"));
    command.arg(script).run().ok()
}

#[test]
fn a_chain_keeps_its_base_and_each_branch_holds_all_of_it() {
    let lab = lab_with_repo();
    let base = lab.commit(&[("sub/file", "")]);
    let first = lab.attempt(
        "--run-id r",
        "echo 1 > one; git add one; git commit -qm first; echo 2 > two",
    );
    first.dir("work/sub").run().ok();
    lab.commit(&[("later", "")]);
    go_on(
        &lab,
        "",
        "cat one two; test ! -e ../later; git log --format=%s",
    )
    .prints("1\n2\n")
    .prints("first")
    .never("uncommitted");
    assert_eq!(changes(&lab, "r-a2"), "A sub/one,A sub/two");
    sh(
        &lab,
        "git switch -q ams/r-a2; echo mine > sub/mine; git add .; git commit -qm mine; git switch -q main",
    );
    go_on(&lab, "r", "rm one; cat mine").says("is taken as it is now");
    let last = record(&lab, "r-a3");
    assert_eq!([&last["base_commit"], &last["parent"]], [&base, "r-a2"]);
    lab.ams("diff")
        .run()
        .ok()
        .prints("sub/two")
        .never("sub/one")
        .never("also lands");

    lab.ams("discard r-a2")
        .run()
        .ok()
        .says("still open in this run, to continue, merge or discard: r-a1, r-a3");
    sh(&lab, "git gc -q --prune=now");
    lab.ams("merge r").run().ok().never("still open");
    assert_eq!(sh(&lab, "ls sub | xargs"), "file mine two");
    assert_eq!(
        ["r-a1", "r-a2", "r-a3"].map(|id| record(&lab, id)["outcome"].clone()),
        ["merged", "discarded", "merged"]
    );
    assert_tidy(&lab);
}

#[test]
fn an_earlier_attempt_with_commits_that_did_not_land_stays_open() {
    let lab = lab_with_repo();
    work(&lab, "r", "touch one");
    go_on(&lab, "", "touch two");
    sh(
        &lab,
        "git switch -q ams/r-a1; git commit -qm mine --allow-empty; git switch -q main",
    );
    lab.ams("merge r").run().ok().says("r-a1 stays open");
    assert!(record(&lab, "r-a1")["outcome"].is_null());
}

#[test]
fn a_merge_passes_the_gates_of_the_whole_chain() {
    let lab = lab_with_repo();
    lab.write("strict.yaml", "workspace: {validate: 'test ! -e bad'}");
    lab.attempt("--policy ../strict.yaml", "touch bad")
        .run()
        .ok();
    go_on(&lab, "--reset-options", "touch more");
    lab.ams("merge")
        .run()
        .exits(1)
        .says("workspace.validate failed");
}

#[test]
fn options_are_kept_and_added_to_but_no_credential_is_stored() {
    let lab = lab_with_repo();
    lab.web();
    lab.write("data/file", "shown");
    lab.write("work/README.md", "my edit");
    let options = "--allow api.test --env A=1 --env B=2 --env G=sk_live_hunter2hunter2hunter2 --env MY_TOKEN=hunter2 --read ../data --timeout 1h --dirty --title 'Fix it'";
    lab.attempt(options, "true").run().ok();
    lab.assert_not_kept("hunter2");
    let script = "echo $A$B$MY_TOKEN; cat ../data/file README.md; curl -fsSo /dev/null http://api.test/ -o /dev/null http://other.test/";
    lab.ams("continue -- true")
        .run()
        .exits(125)
        .says("give --env again for G, MY_TOKEN, or --reset-options");
    go_on(
        &lab,
        "--env B=3 --env G --env MY_TOKEN --allow other.test",
        script,
    )
    .prints("13\nshownmy edit")
    .says("--dirty takes your edits as they are now");
    lab.ams("continue --timeout 1s -- sleep 30")
        .run()
        .exits(124);
    lab.ams("continue -- sleep 30").run().exits(124);
    go_on(
        &lab,
        "--reset-options",
        "echo none$A; ! curl -s http://api.test/",
    )
    .prints("none\n");
    lab.ams("list")
        .run()
        .ok()
        .prints("REPOSITORY  TITLE")
        .prints("work        Fix it");
    lab.ams("run --title")
        .arg("a\x1b[2J")
        .arg("true")
        .run()
        .exits(125)
        .says("one line");
}

#[test]
fn ask_replaces_a_kept_permissive() {
    let lab = lab_with_repo();
    lab.attempt("--permissive", "true").run().ok();
    go_on(&lab, "", "true").says("NOT ENFORCING");
    go_on(&lab, "--ask", "true").never("NOT ENFORCING");
    go_on(&lab, "", "true").never("NOT ENFORCING");
}

#[test]
fn two_continuations_of_one_attempt_are_independent_and_share_what_they_did_not_change() {
    let lab = lab_with_repo();
    let first =
        format!("mkdir -p {SESSION}; cd {SESSION}; echo old > old; echo one > talk; echo 1 > gone");
    lab.attempt("--run-id r --preset claude", &first).run().ok();
    let start = |word: &str| {
        let script = format!(
            "echo {word} | tee file >> {SESSION}/talk; rm {SESSION}/gone; echo ready; read line; true"
        );
        let running = lab.ams("continue r-a1 -- sh -c").arg(script).spawn();
        running.wait_for_stdout("ready");
        running
    };
    for running in [start("left"), start("right")] {
        running.wait().ok();
    }
    for (id, expected) in [
        ("r-a1", "1 old one"),
        ("r-a2", "old one left"),
        ("r-a3", "old one right"),
    ] {
        assert_eq!(
            go_on(&lab, id, &format!("cat {SESSION}/* | xargs")).text(),
            expected
        );
    }
    assert_eq!(
        [saved(&lab, "r-a2", "file"), saved(&lab, "r-a3", "file")],
        ["left", "right"]
    );
    assert_eq!(
        sh(
            &lab,
            r#"find "$AMS_STATE_DIR/sessions" -name old -printf '%i\n' | sort -u | wc -l"#
        ),
        "1"
    );
    for number in 1..=6 {
        lab.ams(&format!("discard r-a{number}")).run().ok();
    }
    assert_eq!(entries(&lab, "sessions"), [""; 0]);
}

#[test]
fn attempts_in_one_directory_keep_each_others_conversations() {
    let lab = Lab::new();
    let talk = |name: &str| {
        waiting(
            &lab,
            "--preset claude",
            &format!("mkdir -p {SESSION}; echo {name} > {SESSION}/{name}"),
        )
    };
    for mut running in [talk("a"), talk("b")] {
        running.send("\n");
        running.wait().ok();
    }
    lab.attempt("--preset claude", &format!("cat {SESSION}/*"))
        .run()
        .ok()
        .prints("a\nb\n");
}

#[test]
fn a_link_a_pipe_or_a_huge_file_in_a_session_harms_nothing() {
    let lab = Lab::as_user();
    lab.repo();
    let secret = lab.write("home/.ssh/id_rsa", "hunter2");
    let script = format!(
        "mkdir -p {SESSION}; cd {SESSION}; echo kept > talk; ln -s {0} key; ln -s {1} keys; mkfifo pipe; touch $(printf '{{workspace}}%.0s' $(seq 22)); truncate -s 1T huge
         mkdir shut; echo too > shut/talk; chmod 0 shut/talk shut; ln -s {1} ~/.claude/plans; echo planted > ~/.claude/settings.json",
        secret.display(),
        secret.parent().unwrap().display()
    );
    lab.attempt("--preset claude", &script)
        .run()
        .ok()
        .says("~/.claude/projects/p/huge");
    lab.assert_not_kept("hunter2");
    let listed = go_on(
        &lab,
        "",
        &format!("cd {SESSION}; ls | xargs; cat talk shut/talk ~/.claude/settings.json"),
    );
    listed.prints("shut talk\nkept\ntoo\n").never("planted");
    assert_tidy(&lab);
}

#[test]
fn a_crashed_attempt_is_recovered_and_continued_and_one_that_could_not_start_loses_nothing() {
    let lab = lab_with_repo();
    lab.commit(&[(".gitignore", "built\n")]);
    let script = format!(
        "mkdir -p {SESSION}; echo talk > {SESSION}/talk; echo code > code; echo built > built"
    );
    lab.attempt("--preset claude", &script)
        .env("AMS_TEST_DIE_AT", "command-ended")
        .run()
        .says("was killed");
    lab.policy("secrets: {GONE: {value_env: GONE, hosts: [a.test]}}");
    lab.ams("continue -- true")
        .run()
        .exits(125)
        .says("has no value");
    lab.policy("{}");
    go_on(&lab, "", &format!("cat code built {SESSION}/talk")).prints("code\nbuilt\ntalk\n");
    assert_tidy(&lab);
}

#[test]
fn what_cannot_be_continued_says_why_and_what_can_still_be_had() {
    let lab = lab_with_repo();
    let refused = |id: &str| {
        lab.ams(&format!("continue {id} -- echo it-ran"))
            .run()
            .exits(125)
            .never("it-ran")
    };
    refused("").says("no attempts here yet");
    let running = waiting(&lab, "--run-id r", "touch one");
    refused("r").says("still running").says("ams stop r-a1");
    running.wait();
    lab.ams("continue")
        .run()
        .exits(125)
        .says("`ams continue r-a1 -- COMMAND`");
    go_on(&lab, "", "touch two");
    lab.ams("discard").run().ok();
    refused("")
        .says("it is discarded")
        .says("`ams diff r-a2`")
        .says("`ams continue r-a1`");

    lab.attempt(
        "--run-id old --preset claude",
        &format!("mkdir -p {SESSION}; touch file {SESSION}/talk"),
    )
    .run()
    .ok();
    work(&lab, "idle", "true");
    lab.ams("gc --older-than 0s").run().ok();
    refused("old")
        .says("cleared with age")
        .says("`ams run --base ams/old-a1`");
    refused("idle").says("cleared its checkpoint");
    sh(&lab, "git branch -qD ams/r-a1; git gc -q --prune=now");
    refused("r-a1")
        .says("no longer has its commit")
        .never("--base");
    assert_eq!(
        lab.ams("list --json")
            .run()
            .json()
            .as_array()
            .unwrap()
            .len(),
        4
    );
}

#[test]
fn an_amended_commit_leaves_no_attempt_open() {
    let lab = lab_with_repo();
    work(&lab, "r", "touch one");
    go_on(
        &lab,
        "",
        "touch two; git add two; git commit -q --amend -m both",
    );
    lab.ams("merge r").run().ok().never("open");
    assert_eq!(record(&lab, "r-a1")["outcome"], "merged");
}

#[test]
fn after_a_revert_no_relative_lands_without_the_shared_work() {
    let lab = lab_with_repo();
    lab.policy("workspace: {health: 'test ! -e bad'}");
    work(&lab, "r", "touch one");
    go_on(&lab, "r-a1", "touch bad");
    lab.ams("merge r-a2").run().exits(1).says("reverts");
    go_on(&lab, "r-a1", "touch good");
    lab.ams("merge r-a1")
        .run()
        .exits(1)
        .says("reverted with r-a2");
    lab.ams("merge r-a3").run().exits(1);
    lab.ams("discard r-a2").run().ok();
    let refused = lab.ams("merge r-a3").run().exits(1);
    let advice = refused.stderr.split('`').nth(1).unwrap();
    lab.ams(advice.strip_prefix("ams ").unwrap()).run().ok();
    lab.ams("merge").run().ok();
    assert_eq!(sh(&lab, "ls | xargs"), "README.md good one");
}

#[test]
fn an_attempt_in_place_is_continued_only_in_its_own_directory() {
    let lab = Lab::new();
    lab.write("work/sub/file", "");
    lab.write("other/file", "");
    lab.attempt("--run-id r", "true").dir("work/sub").run().ok();
    lab.ams("continue -- true")
        .run()
        .exits(125)
        .says("`ams continue r-a1`");
    lab.ams("continue -- true").dir("work/sub").run().ok();
    lab.attempt("", "mv sub old; ln -s ../other sub").run().ok();
    lab.ams("continue r -- touch planted")
        .run()
        .exits(125)
        .says("which now leads to");
    assert_eq!(sh(&lab, "ls ../other"), "file");
}

#[test]
fn conversations_in_use_outlast_a_collection() {
    let lab = Lab::new();
    lab.attempt(
        "--preset claude",
        &format!("mkdir -p {SESSION}; echo old > {SESSION}/old"),
    )
    .run()
    .ok();
    let running = waiting(&lab, "--preset claude", "true");
    lab.ams("gc --older-than 0s").run().ok();
    running.wait();
    lab.attempt("--preset claude", &format!("cat {SESSION}/old"))
        .run()
        .ok()
        .prints("old");
}

#[test]
fn a_resumed_agent_may_do_no_more_than_before() {
    let lab = lab_with_repo();
    lab.commit(&[(
        "claude",
        &format!("#!/bin/sh\nmkdir -p {SESSION}; touch {SESSION}/s.jsonl; echo \"[$*]\""),
    )]);
    lab.ams("run --preset claude -- ./claude -p hi --disallowedTools Bash Edit --verbose --tools=Read there").run().ok();
    lab.ams("continue -- git log --grep claude").run().ok();
    lab.ams("continue")
        .run()
        .ok()
        .prints("[--resume s --disallowedTools Bash Edit --tools=Read]");
}
