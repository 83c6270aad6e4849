//! Work in a submodule outlives a merge, a discard and git's own rearranging.

use super::*;

const COMMIT: &str = "echo changed > lib/file; git -C lib commit -qam changed";

fn lab_with_submodule() -> Lab {
    let lab = lab_with_repo();
    sh(&lab, "git init -q ../lib; cd ../lib; echo lib > file; git add .; git commit -qm lib; cd ../work
              git -c protocol.file.allow=always submodule -q add --name named ../lib lib; git commit -qm lib");
    lab
}

#[test]
fn discard_keeps_the_submodule_work_that_was_merged() {
    let lab = lab_with_submodule();
    work(&lab, "x", COMMIT);
    work(&lab, "x", "touch lib/unwanted");
    lab.ams("merge x-a1").run().ok();
    for id in ["x-a1", "x-a1", "x-a2"] {
        lab.ams(&format!("discard {id}")).run().ok();
    }
    assert_eq!(branches(&lab), 0);
    assert_eq!(
        sh(
            &lab,
            "git -C lib for-each-ref --format='%(objectname)' refs/heads/ams"
        ),
        lab.git(["rev-parse", "HEAD:lib"])
    );
}

#[test]
fn deinit_deletes_no_file_and_loses_no_commit() {
    let lab = lab_with_submodule();
    let idle = work(&lab, "idle", "git submodule -q deinit -f lib");
    assert_eq!(idle.record()["branch"], Value::Null);
    for (run, script, expected) in [
        ("deinit", "git submodule -q deinit -f lib", "A work"),
        ("absorb", "git submodule -q absorbgitdirs", "A work,M lib"),
        ("remove", "git rm -qf lib", "A work,D lib,M .gitmodules"),
    ] {
        work(&lab, run, &format!("{COMMIT}; {script}; touch work"));
        assert_eq!(changes(&lab, &format!("{run}-a1")), expected);
        let kept =
            format!("cd lib; git log -1 --format=%s ams/{run}-a1; git show ams/{run}-a1:file");
        assert_eq!(sh(&lab, &kept), "changed\nchanged");
    }
}

#[test]
fn dirty_names_a_submodule_that_it_leaves_out() {
    let lab = lab_with_submodule();
    sh(&lab, "echo edited > lib/file");
    let brought = lab.attempt("--dirty", "cat lib/file").run();
    brought.ok().prints("edited").never("leaves out");
    sh(&lab, COMMIT);
    let left = lab.attempt("--dirty", "true").run();
    left.ok().says("leaves out the submodule");
}

#[test]
fn discard_keeps_the_submodule_work_that_a_running_attempt_continues() {
    let lab = lab_with_submodule();
    work(&lab, "r", COMMIT);
    let running = lab
        .ams("continue -- sh -c")
        .arg("echo ready; read line; touch more")
        .spawn();
    running.wait_for_stdout("ready");
    lab.ams("discard r-a1").run().ok().says("stays in");
    running.wait().ok();
    assert_eq!(
        sh(
            &lab,
            "git -C lib gc -q --prune=now; git -C lib show $(git rev-parse ams/r-a2:lib):file"
        ),
        "changed"
    );
}

#[test]
fn a_submodules_damaged_history_is_named() {
    let lab = lab_with_submodule();
    let script = format!("{COMMIT}; rm -rf lib/.git/objects/??");
    work(&lab, "x", &script).says("warning: in lib, the attempt's commits cannot be used");
}
