//! Comparing and clearing parallel attempts, and the ways to name one.

use crate::{branches, lab_with_repo, record, waiting, work};

#[test]
fn one_attempt_is_compared_with_another_also_while_that_runs() {
    let lab = lab_with_repo();
    work(&lab, "x", "echo one > README.md; echo same > same");
    work(
        &lab,
        "x",
        "echo two > README.md; echo same > same; echo more > more",
    );
    work(&lab, "idle", "true");
    lab.ams("diff x-a1 x-a2")
        .run()
        .ok()
        .prints("-one\n+two")
        .never("same");
    lab.ams("diff --stat x-a1 ams/x-a2")
        .run()
        .ok()
        .prints("2 files changed, 2 insertions(+), 1 deletion(-)");
    lab.ams("diff idle x-a1").run().ok().prints("+same");
    let _run = waiting(&lab, "--run-id y", "echo three > README.md");
    let compared = lab.ams("diff --json x-a1 y").run().ok().json();
    assert_eq!(compared["other_id"], "y-a1");
    assert!(
        compared["patch"].as_str().unwrap().contains("-one\n+three"),
        "{compared}"
    );
}

#[test]
fn several_are_discarded_at_once_and_a_wrong_name_discards_none() {
    let lab = lab_with_repo();
    for run in ["x", "x", "x", "y", "z"] {
        work(&lab, run, "touch $AMS_ATTEMPT_ID");
    }
    lab.ams("discard y z typo").run().fails().says("typo");
    assert_eq!(branches(&lab), 5);
    assert_eq!(
        lab.ams("discard --json y ams/z-a1").run().ok().json()[1]["outcome"],
        "discarded"
    );
    lab.ams("merge x-a2").run().ok();
    lab.ams("discard --run-id x")
        .run()
        .ok()
        .says("x-a1 is discarded")
        .says("x-a3 is discarded");
    assert_eq!(record(&lab, "x-a2")["outcome"], "merged");
    assert_eq!(
        lab.git(["for-each-ref", "refs/heads/ams", "--no-merged", "HEAD"]),
        ""
    );
}

#[test]
fn an_id_a_branch_a_run_and_a_unique_start_all_name_an_attempt() {
    let lab = lab_with_repo();
    for run in ["fix-login", "fix-login", "fix-logo"] {
        work(
            &lab,
            run,
            "touch $AMS_ATTEMPT_ID; curl -s https://other.test || true",
        );
    }
    for name in [
        "fix-login-a2",
        "ams/fix-login-a2",
        "refs/heads/ams/fix-login-a2",
        "fix-login",
        "fix-logi",
    ] {
        assert_eq!(record(&lab, name)["attempt_id"], "fix-login-a2", "{name}");
    }
    lab.ams("show fix-log")
        .run()
        .fails()
        .says("fix-login-a2")
        .says("fix-logo-a1");
    for command in ["log", "diff", "report", "stop", "policy suggest", "merge"] {
        lab.ams(&format!("{command} ams/fix-logi")).run().ok();
    }
    lab.ams("continue ams/fix-logo -- ls")
        .run()
        .ok()
        .prints("fix-logo-a1");
}
