//! Work that cannot be saved stays, shows in every view, and is saved once that is possible.

use super::*;

/// Ends the attempt `x-a1` after `meanwhile` has run in the caller's checkout.
fn fail_to_save(lab: &Lab, options: &str, meanwhile: &str) -> lab::Output {
    let mut running = waiting(lab, &format!("--run-id x {options}"), EDIT);
    sh(lab, meanwhile);
    running.send("\n");
    running.wait().exits(125).says("NOT saved").says("ams gc")
}

#[test]
fn the_work_of_a_moved_repository_shows_as_unsaved_and_is_saved_in_the_new_place() {
    let lab = lab_with_repo();
    let record = fail_to_save(&lab, "", "mv ../work ../moved")
        .says("no longer there")
        .record();
    assert_eq!(record["unsaved"], true);
    assert_eq!(
        record["failure"],
        "the work could not be saved: the repository was moved or removed"
    );

    let ams = |line| lab.ams(line).dir("home").run();
    ams("list").ok().prints("UNSAVED").says("x-a1 is not saved");
    ams("show x")
        .ok()
        .prints("UNSAVED")
        .prints("no longer there");
    ams("report x")
        .ok()
        .prints("but its work is not saved")
        .prints("ams gc");
    ams("diff x").exits(2).says("not saved");
    ams("merge x").exits(2).says("could not be saved");
    ams("discard x").exits(1).says("ams discard --force x-a1");
    ams("gc --older-than 0s").exits(1);

    lab.ams("gc").dir("moved").run().ok();
    let shown = lab.ams("show --json").dir("moved").run().ok().json();
    assert_eq!(
        (&shown["unsaved"], &shown["failure"]),
        (&false.into(), &Value::Null)
    );
    ams("show x").ok().never("could not be saved");
    lab.ams("merge").dir("moved").run().ok();
    assert_eq!(lab.read("moved/new.txt"), "new\n");
}

#[test]
fn saved_work_follows_its_repository_to_a_new_place() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    sh(&lab, "mv ../work ../moved");
    lab.ams("diff x")
        .dir("moved")
        .run()
        .ok()
        .prints("+edited")
        .never("not known");
    lab.ams("merge x").dir("moved").run().ok();
    assert_eq!(lab.read("moved/new.txt"), "new\n");
}

#[test]
fn the_work_of_a_pruned_base_waits_for_gc_to_put_it_on_head() {
    let lab = lab_with_repo();
    sh(
        &lab,
        "git switch -qc doomed; touch extra; git add .; git commit -qm Doomed; git switch -q main",
    );
    let prune =
        "git branch -qD doomed; git reflog expire --expire=now --all; git gc -q --prune=now";
    fail_to_save(&lab, "--base doomed", prune).says("no longer has the commit");
    lab.ams("discard").run().exits(1);
    // The commit may yet be fetched again, so nothing is decided unasked.
    work(&lab, "later", "true").says("x-a1: cannot finish it");
    lab.ams("gc").run().ok().prints("replace those of");
    assert_eq!(changes(&lab, "x-a1"), "A new.txt,M README.md");
    lab.git(["fsck", "--strict"]);
    assert_tidy(&lab);
}

#[test]
fn a_failing_filter_keeps_the_work_out_of_the_repository_until_it_works() {
    let lab = lab_with_repo();
    lab.commit(&[(".gitattributes", "new.txt filter=upper\n")]);
    fail_to_save(
        &lab,
        "",
        "git config filter.upper.clean 'echo no key >&2; false'",
    )
    .says("your git filter `upper` failed on new.txt")
    .says("no key");
    assert!(!all_objects(&lab).contains("edited"));
    sh(&lab, "git config filter.upper.clean 'tr a-z A-Z'; ams gc");
    assert_eq!(saved(&lab, "x-a1", "new.txt"), "NEW");
}

#[test]
fn force_discards_unsaved_work() {
    let lab = lab_with_repo();
    fail_to_save(&lab, "", "mv .git ../gone");
    let record = lab.ams("discard --force --json x").run().ok().json();
    assert_eq!(
        (&record["outcome"], &record["unsaved"]),
        (&"discarded".into(), &false.into())
    );
    assert_tidy(&lab);
}

#[test]
fn a_crashed_attempt_whose_work_cannot_be_saved_is_not_discarded_unasked() {
    let lab = lab_with_repo();
    lab.attempt("--run-id x", EDIT)
        .env("AMS_TEST_DIE_AT", "command-ended")
        .run();
    sh(&lab, "mv .git ../gone");
    lab.ams("discard x").run().exits(1).says("only copy");
    sh(&lab, "mv ../gone .git; ams gc");
    assert_edit_saved(&lab, "x-a1");
}

#[test]
fn attempts_whose_rows_are_lost_are_recovered_from_their_manifests() {
    let lab = lab_with_repo();
    work(&lab, "done", EDIT);
    lab.attempt("--run-id crashed", EDIT)
        .env("AMS_TEST_DIE_AT", "command-ended")
        .run();
    sh(&lab, "rm $AMS_STATE_DIR/ledger.sqlite*");
    lab.ams("diff done-a1").run().ok().prints("+edited");
    lab.ams("gc").run().ok();
    lab.ams("list")
        .run()
        .ok()
        .prints("done-a1")
        .prints("crashed-a1");
    assert_edit_saved(&lab, "crashed-a1");
    assert_eq!(record(&lab, "crashed-a1")["status"], "interrupted");
    assert_eq!(lab.ams("gc --json").run().ok().text(), "[]");
    lab.ams("merge").run().ok();
    assert_tidy(&lab);
}

#[test]
fn the_workspace_of_a_manifest_that_a_power_cut_took_is_set_aside() {
    let lab = lab_with_repo();
    let die_at = |run, step| lab.attempt(run, EDIT).env("AMS_TEST_DIE_AT", step).run();
    die_at("--run-id worked", "command-ended");
    die_at("--run-id idle", "workspace-claimed");
    sh(&lab, "truncate -s0 $AMS_STATE_DIR/attempts/*/manifest.json");
    // A run that has ended soon begins no more recoveries.
    let mut next = waiting(&lab, "--run-id next", "true");
    let aside = lab.state().join("artifacts/worked/worked-a1/aside");
    lab::wait_until("the recovery", || aside.exists());
    next.send("\n");
    next.wait()
        .ok()
        .says("worked/worked-a1/aside")
        .never("idle-a1/aside");
    lab.ams("gc --older-than 0s").run().ok();
    let kept = "cat $AMS_STATE_DIR/artifacts/worked/worked-a1/aside/workspace/work/README.md";
    assert_eq!(sh(&lab, kept), "edited");
    lab.ams("show worked")
        .run()
        .ok()
        .prints("workspace is set aside");
    assert_eq!(entries(&lab, "workspaces"), [""; 0]);
    assert_eq!(record(&lab, "idle-a1")["status"], "interrupted");
}

#[test]
fn the_record_tells_a_failure_of_ams_from_the_commands_own_125() {
    let lab = lab_with_repo();
    let failure = || lab.attempt("", "exit 125").run().exits(125).record()["failure"].clone();
    assert_eq!(failure(), Value::Null);
    lab.policy("workspace: {setup: 'false'}");
    assert_eq!(failure(), "workspace.setup failed");
}
