//! What `ams gc` clears, and that one failure does not stop it.

use std::fs;

use super::*;

#[test]
fn an_unused_cache_goes_while_another_is_in_use() {
    let lab = lab_with_repo();
    lab.attempt("", "touch ~/.cache/unused")
        .dir(lab.mkdir("elsewhere"))
        .run()
        .ok();
    let script = "touch ~/.cache/used; echo ready; read line; test -e ~/.cache/used";
    let mut running = lab.attempt("", script).spawn();
    running.wait_for_stdout("ready");
    assert_eq!(entries(&lab, "caches").len(), 2);
    lab.ams("gc --older-than 0s").run().ok();
    assert_eq!(entries(&lab, "caches").len(), 1);
    running.send("\n");
    running.wait().ok();
}

#[test]
fn old_answers_go_and_an_origin_is_forgotten_only_with_its_directory() {
    let lab = lab_with_repo();
    lab.git(["remote", "add", "origin", "https://git.test/shop.git"]);
    lab.attempt("--preset npm", "true").run().ok();
    let kept = entries(&lab, "remotes").len();
    let temporary = lab.mkdir("temporary");
    lab.attempt("", "true").dir(&temporary).run().ok();
    fs::remove_dir(temporary).unwrap();
    let counts = || ["remotes", "registries"].map(|area| entries(&lab, area).len());
    lab.ams("gc").run().ok();
    assert!(counts()[0] > kept && counts()[1] > 0);

    lab.ams("gc --older-than 0s").run().ok();
    assert_eq!(counts(), [kept, 0]);
    lab.git(["remote", "set-url", "origin", "https://other.test/shop.git"]);
    lab.attempt("", "true").run().ok().says("is not trusted");
}

#[test]
fn what_was_written_beside_the_checkout_stays_until_a_discard() {
    let lab = lab_with_repo();
    work(&lab, "x", "true");
    let notes = lab.write(lab.state().join("artifacts/x/x-a1/beside/notes"), "notes");
    lab.ams("gc --older-than 0s").run().ok();
    assert!(notes.exists());
    sh(&lab, "ams discard x; ams gc --older-than 0s");
    assert!(!notes.exists());
}

#[test]
fn one_cgroup_that_cannot_be_removed_does_not_fail_the_others() {
    let lab = lab_with_repo();
    let first = waiting(&lab, "--run-id a", EDIT);
    let cgroups = lab.cgroups();
    let second = waiting(&lab, "--run-id b", EDIT);
    lab::kill_together(&lab.ams_processes());
    first.wait();
    second.wait();
    lab::wait_until("ams to be gone", || lab.processes().is_empty());
    let stuck = cgroups[0].join("stuck").display().to_string();
    sh(&lab, &format!("mkdir {stuck}; mount -t tmpfs none {stuck}"));
    lab.ams("gc")
        .run()
        .exits(1)
        .prints("cannot remove the cgroup");
    assert_edit_saved(&lab, "b-a1");
    sh(&lab, &format!("umount {stuck}"));
    lab.ams("gc").run().ok();
    assert_edit_saved(&lab, "a-a1");
    assert_tidy(&lab);
}
