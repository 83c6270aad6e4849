//! A run recovers crashed attempts and reclaims space, without being asked.

use super::*;

#[test]
fn the_next_run_recovers_an_attempt_of_which_everything_was_killed() {
    let lab = lab_with_repo();
    let running = waiting(&lab, "--run-id lost", &format!("{EDIT}; sleep 120 & :"));
    lab::kill_together(&lab.ams_processes());
    running.wait();
    let next = lab.attempt("--quiet", "true").run().ok();
    next.says("recovered the earlier attempt lost-a1")
        .says("2 files +2 -1 on ams/lost-a1");
    assert_edit_saved(&lab, "lost-a1");
    assert_tidy(&lab);
    work(&lab, "after", "true").never("recovered");
}

#[test]
fn a_command_starts_while_an_earlier_attempt_is_still_being_recovered() {
    let lab = lab_with_repo();
    lab.commit(&[(".gitattributes", "new.txt filter=slow\n")]);
    lab.attempt("--run-id lost", EDIT)
        .env("AMS_TEST_DIE_AT", "command-ended")
        .run();
    let slow =
        "touch ../busy; for n in $(seq 600); do test -e ../go && break; sleep 0.1; done; cat";
    lab.git(["config", "filter.slow.clean", slow]);
    let mut next = waiting(&lab, "", "true");
    lab::wait_until("the recovery has begun", || lab.path("busy").exists());
    assert_eq!(branches(&lab), 0);
    assert!(!next.stderr().contains("lost-a1"), "{next}");
    next.send("\n");
    lab.write("go", "");
    next.wait()
        .ok()
        .says("recovered the earlier attempt lost-a1");
    assert_edit_saved(&lab, "lost-a1");
}

#[test]
fn a_running_attempt_is_left_alone() {
    let lab = lab_with_repo();
    let mut first = waiting(&lab, "--run-id first", EDIT);
    work(&lab, "second", "true").never("first-a1");
    first.send("\n");
    first.wait().ok();
    assert_edit_saved(&lab, "first-a1");
}

#[test]
fn the_copies_of_removed_worktrees_and_old_caches_go_and_evidence_stays() {
    let lab = lab_with_repo();
    for number in 0..12 {
        sh(&lab, &format!("git worktree add -q ../tree{number}"));
        lab.attempt("--run-id old", "true")
            .dir(format!("tree{number}"))
            .run()
            .ok();
    }
    assert_eq!(entries(&lab, "pool").len(), 12);
    sh(
        &lab,
        "for n in $(seq 0 11); do git worktree remove ../tree$n; done
              cd $AMS_STATE_DIR; mkdir -p caches/old/cache scratch/old
              touch -d '40 days ago' caches/old scratch/old attempts/*/manifest.json",
    );
    let mut next = waiting(&lab, "", "true");
    let left = || ["pool", "caches", "scratch"].map(|area| entries(&lab, area).len());
    lab::wait_until("the space is reclaimed", || left() == [0, 1, 0]);
    next.send("\n");
    next.wait().ok();
    assert_eq!(entries(&lab, "artifacts/old").len(), 12);
}

#[test]
fn plain_git_gc_reclaims_a_discarded_attempts_objects() {
    let lab = lab_with_repo();
    let loose = || sh(&lab, "git count-objects");
    let before = loose();
    work(&lab, "x", "for n in $(seq 500); do echo bulk $n > $n; done");
    work(&lab, "kept", EDIT);
    assert_eq!(loose(), before);
    sh(&lab, "ams discard x; git gc -q; git fsck --strict");
    assert!(!all_objects(&lab).contains("bulk"));
    assert_edit_saved(&lab, "kept-a1");
}

#[test]
fn discarding_keeps_the_base_of_an_attempt_that_still_runs() {
    let lab = lab_with_repo();
    work(&lab, "first", "touch first");
    let mut second = waiting(&lab, "--run-id second --base ams/first-a1", EDIT);
    sh(&lab, "ams discard first; git gc -q");
    second.send("\n");
    second.wait().ok();
    assert_eq!(changes(&lab, "second-a1"), "A first,A new.txt,M README.md");
}
