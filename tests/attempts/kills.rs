//! The supervisor, `ams gc` and `ams merge` are killed at each of their named steps.

use super::*;

/// Passes through every step of saving, and leaves a process behind.
fn script() -> String {
    format!(
        "git commit -q --allow-empty -m mine; {EDIT}; touch $AMS_ARTIFACTS/done; sleep 120 >/dev/null 2>&1 &"
    )
}

pub fn steps(lab: &Lab, command: lab::Cmd) -> Vec<String> {
    let file = lab.write("steps", "");
    command.env("AMS_TEST_STEPS", &file).run().ok();
    lab.read(file).lines().map(str::to_owned).collect()
}

#[test]
fn the_supervisor_is_killed_at_every_step_and_gc_finishes() {
    let lab = lab_with_repo();
    let steps = steps(&lab, lab.attempt("", &script()));
    let position = |name: &str| {
        steps
            .iter()
            .position(|step| step == name)
            .expect("a debug build")
    };
    let (ran, noted) = (position("marked-running"), position("ending-noted"));
    for (number, step) in steps.iter().enumerate() {
        let run = lab
            .attempt(&format!("--run-id {step}"), &script())
            .env("AMS_TEST_DIE_AT", step)
            .run();
        assert_ne!(run.code, 0, "{step}");
        lab.ams("gc").run().ok();
        assert_tidy(&lab);
        if number < position("minted") {
            continue;
        }
        let (id, record) = (format!("{step}-a1"), record(&lab, step));
        let expected = if number < noted {
            "interrupted"
        } else {
            "succeeded"
        };
        assert_eq!(record["status"], expected, "{step}");
        if lab
            .state()
            .join(format!("artifacts/{step}/{id}/files/done"))
            .exists()
        {
            assert_edit_saved(&lab, &id);
            assert_eq!(
                lab.git(["rev-list", "--count", &format!("main..ams/{id}")]),
                "2"
            );
            lab.ams(&format!("diff {id}")).run().ok().prints("+edited");
        } else {
            assert!(number < noted, "{step}");
            assert!(number > ran || record["branch"].is_null(), "{step}");
        }
        assert_eq!(lab.ams("gc --json").run().ok().text(), "[]", "{step}");
    }
    lab.git(["fsck", "--strict"]);
}

#[test]
fn a_repeated_save_keeps_what_the_first_saved_of_files_that_are_gone_since() {
    let lab = lab_with_repo();
    let interrupt = |run: &str, step: &str, damage: &str| {
        let attempt = lab.attempt(&format!("--run-id {run}"), "echo whole > new.txt");
        attempt.env("AMS_TEST_DIE_AT", step).run();
        sh(
            &lab,
            &format!("{damage} $AMS_STATE_DIR/workspaces/*/work/new.txt"),
        );
        lab.ams("gc").run().ok();
        assert_tidy(&lab);
    };
    interrupt("unnamed", "pack-installed", "rm");
    assert_eq!(record(&lab, "unnamed")["branch"], Value::Null);

    interrupt("removed", "refs-made", "rm");
    assert_eq!(record(&lab, "removed")["branch"], "ams/removed-a1");
    assert_eq!(saved(&lab, "removed-a1", "new.txt"), "whole");

    interrupt("emptied", "refs-made", "truncate -s0");
    let earlier = "refs/ams/emptied-a1/earlier/";
    lab.ams("show emptied").run().ok().prints(earlier);
    let commit = lab.git(["for-each-ref", "--format=%(objectname)", earlier]);
    assert_eq!(lab.git(["show", &format!("{commit}:new.txt")]), "whole");
}

#[test]
fn a_killed_merge_that_the_user_makes_by_hand_leaves_no_pack_kept() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    lab.commit(&[("other", "")]);
    let killed = lab.ams("merge").env("AMS_TEST_DIE_AT", "pack-installed");
    assert_ne!(killed.run().code, 0);
    lab.git(["merge", "--no-edit", "ams/x-a1"]);
    lab.ams("merge").run().ok();
    lab.ams("gc").run().ok();
    assert_tidy(&lab);
}

#[test]
fn gc_is_killed_at_every_step_and_the_next_one_finishes() {
    let lab = lab_with_repo();
    let orphan = |run: &str| {
        lab.attempt(&format!("--run-id {run}"), &script())
            .env("AMS_TEST_DIE_AT", "ending-noted")
            .run()
    };
    orphan("first");
    for step in steps(&lab, lab.ams("gc")) {
        orphan(&step);
        assert_ne!(lab.ams("gc").env("AMS_TEST_DIE_AT", &step).run().code, 0);
        lab.ams("gc").run().ok();
        assert_edit_saved(&lab, &format!("{step}-a1"));
        assert_tidy(&lab);
    }
}

#[test]
fn a_killed_merge_leaves_nothing_and_still_checks_health_when_repeated() {
    let lab = lab_with_repo();
    lab.policy("workspace: {validate: 'true', health: 'test ! -e new.txt'}");
    work(&lab, "x", EDIT);
    lab.ams("merge")
        .env("AMS_TEST_DIE_AT", "workspace-filled")
        .run();
    lab.ams("gc").run().ok();
    assert_tidy(&lab);
    assert!(!lab.path("work/new.txt").exists());
    lab.ams("merge").env("AMS_TEST_DIE_AT", "landed").run();
    assert!(lab.path("work/new.txt").exists());
    assert_eq!(
        lab.ams("merge --json").run().exits(1).json()["outcome"],
        "reverted"
    );
    assert!(!lab.path("work/new.txt").exists());
    assert_edit_saved(&lab, "x-a1");
}

#[test]
fn a_merge_after_a_killed_revert_was_undone_by_hand_gets_its_own_health_check() {
    let lab = lab_with_repo();
    lab.policy("workspace: {health: 'test ! -e new.txt'}");
    let before = lab.git(["rev-parse", "HEAD"]);
    work(&lab, "x", EDIT);
    for step in ["landed", "checkout-updated"] {
        let killed = lab.ams("merge").env("AMS_TEST_DIE_AT", step);
        killed.run().exits(-9);
    }
    sh(
        &lab,
        &format!(
            "rm -f .git/index.lock; git reset -q --hard {before}
             git switch -q ams/x-a1; git rm -q new.txt; git commit -qm Mend; git switch -q main"
        ),
    );
    lab.ams("merge").run().ok().says("running workspace.health");
    assert_eq!(lab.read("work/README.md"), "edited\n");
}
