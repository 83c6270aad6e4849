//! Bad input gets a clear error, the command does not run, and nothing is lost.

use super::*;

#[track_caller]
fn assert_no_start(lab: &Lab, options: &str, message: &str) {
    lab.attempt(options, "echo sta''rted")
        .run()
        .exits(125)
        .says(message)
        .never("started");
}

#[test]
fn an_unknown_revision_an_unsafe_run_id_and_no_commits() {
    let lab = Lab::new();
    lab.git(["init", "-q"]);
    assert_no_start(&lab, "", "no commits yet");
    lab.attempt("--here", "true").run().ok();
    lab.commit(&[("file", "")]);
    for revision in [
        "nowhere",
        "--all",
        "HEAD:file",
        "HEAD~9",
        "^HEAD",
        "HEAD..HEAD",
        "@{upstream}",
    ] {
        assert_no_start(&lab, &format!("--base={revision}"), "unknown revision");
    }
    for run in ["../up", "a.lock", "-rf"] {
        assert_no_start(&lab, &format!("--run-id={run}"), "is not a run id");
    }
    lab.git(["branch", "ams"]);
    assert_no_start(&lab, "", "git branch -m ams");
    assert_eq!(
        lab.ams("list --json")
            .run()
            .ok()
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_tidy(&lab);
}

#[test]
fn a_corrupt_or_newer_ledger_is_left_as_it_is() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    let path = lab.state().join("ledger.sqlite");
    let ledger = rusqlite::Connection::open(&path).unwrap();
    ledger.execute_batch("PRAGMA user_version = 99").unwrap();
    assert_no_start(&lab, "", "newer ams");
    drop(ledger);

    let mut damaged = std::fs::read(&path).unwrap();
    damaged[60..64].fill(0);
    damaged[100..].fill(0xff);
    for contents in [damaged, b"not a database".repeat(99)] {
        std::fs::write(&path, &contents).unwrap();
        assert_no_start(&lab, "", "is corrupt");
        lab.ams("gc").run().exits(2).says("move it");
        assert_eq!(std::fs::read(&path).unwrap(), contents);
    }
    sh(
        &lab,
        r#"mkdir ../aside; mv "$AMS_STATE_DIR"/ledger.sqlite* ../aside"#,
    );
    assert_eq!(work(&lab, "x", "touch other").id(), "x-a2");
    assert_eq!(saved(&lab, "x-a1", "new.txt"), "new");
}

#[test]
fn a_full_disk_loses_nothing() {
    let lab = lab_with_repo();
    let disk = lab.mkdir(lab.state()).display().to_string();
    sh(&lab, &format!("mount -t tmpfs -o size=2m small {disk}"));
    let mut running = waiting(&lab, "--run-id x", EDIT);
    lab.sh(&format!("head -c 3000000 /dev/zero > {disk}/filler"))
        .run()
        .fails();
    assert_no_start(&lab, "", "disk is full");
    running.send("\n");
    running
        .wait()
        .exits(125)
        .says("could not be saved")
        .says("workspace-x-a1");
    sh(&lab, &format!("rm {disk}/filler; ams gc"));
    assert_edit_saved(&lab, "x-a1");
    assert_eq!(record(&lab, "x-a1")["status"], "succeeded");

    lab.commit(&[("large", &"x".repeat(3_000_000))]);
    assert_no_start(&lab, "", "disk is full");
    assert_eq!(
        sh(
            &lab,
            &format!("find {disk}/workspaces {disk}/live -mindepth 1")
        ),
        ""
    );
    lab.assert_clean();
}

#[test]
fn stored_output_keeps_its_start_and_end_within_the_cap() {
    let lab = lab_with_repo();
    let run = work(
        &lab,
        "x",
        "echo start; head -c 20000000 /dev/zero; echo end",
    );
    assert_eq!(run.stdout_bytes.len(), 20_000_010);
    let log = lab.ams("log").run().ok().stdout;
    assert!(
        log.starts_with("start\n") && log.ends_with("end\n") && log.contains("the cap is 16 MiB")
    );
    assert!(log.len() < (16 << 20) + 100);
}

#[test]
fn work_whose_repository_has_moved_waits_for_it_or_for_a_discard() {
    let lab = lab_with_repo();
    let running = ["back", "dropped"].map(|run| waiting(&lab, &format!("--run-id {run}"), EDIT));
    sh(&lab, "mv .git ../moved");
    for attempt in running {
        attempt.wait().exits(125).says("could not be saved");
    }
    lab.ams("gc").run().exits(1).prints("no longer there");
    lab.ams("discard --force dropped").run().ok();
    sh(&lab, "mv ../moved .git; ams gc");
    assert_edit_saved(&lab, "back-a1");
    assert_eq!(branches(&lab), 1);
    assert_tidy(&lab);
}

#[test]
fn gc_tries_every_database_of_the_policy_though_one_fails() {
    let lab = lab_with_repo();
    lab.policy(
        "database: {provider: postgres, url_env: FIRST_URL}
repos: {git.test/acme/shop: {database: {url_env: SECOND_URL}}}",
    );
    let swept = lab.ams("gc --json").run().exits(1);
    swept.prints("FIRST_URL").prints("SECOND_URL");
}

#[test]
fn db_takes_the_section_of_a_plain_directory_that_repo_names() {
    let lab = lab_with_repo();
    lab.policy(&format!(
        "database: {{provider: postgres, url_env: USUAL_URL}}
repos: {{{}: {{database: {{url_env: PLAIN_URL}}}}}}",
        lab.mkdir("plain").display()
    ));
    lab.ams("db clear --repo ../plain")
        .run()
        .exits(2)
        .says("PLAIN_URL");
}

#[test]
fn events_that_cannot_be_read_do_not_pass_for_none() {
    let lab = lab_with_repo();
    work(&lab, "x", "true");
    sh(
        &lab,
        r#"cd "$AMS_STATE_DIR/artifacts/x/x-a1"; rm events.jsonl; mkdir events.jsonl"#,
    );
    for command in ["log --json", "policy suggest", "report"] {
        lab.ams(command).run().exits(2).says("events.jsonl");
    }
}
