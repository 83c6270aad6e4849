//! `ams merge` and its gates.

use super::*;

const STATE: &str =
    "git rev-parse HEAD; git status --porcelain; git diff; ls .git | grep MERGE || true";

/// The merge says `reason`, and changes nothing.
#[track_caller]
fn assert_refused(lab: &Lab, arguments: &str, reason: &str) {
    let before = sh(lab, STATE);
    let refused = lab
        .ams(&format!("merge --json {arguments}"))
        .run()
        .exits(1)
        .says(reason);
    assert_eq!(refused.json()["outcome"], Value::Null);
    assert_eq!(sh(lab, STATE), before);
}

#[test]
fn validate_sees_the_merged_result_and_only_a_pass_lands() {
    let lab = lab_with_repo();
    lab.policy(
        "workspace: {setup: 'touch $TMPDIR/set-up', validate: 'cat $TMPDIR/set-up new.txt later'}",
    );
    work(&lab, "x", EDIT);
    assert_refused(&lab, "", "workspace.validate failed with status 1");
    lab.commit(&[("later", "")]);
    lab.ams("merge")
        .run()
        .ok()
        .says("merged ams/x-a1 into main");
    assert_eq!(sh(&lab, "cat README.md; git status --porcelain"), "edited");
    assert_eq!(record(&lab, "x-a1")["outcome"], "merged");
    assert_eq!(
        lab.ams("discard --json").run().ok().json()["outcome"],
        "merged"
    );
    assert_eq!(branches(&lab), 0);
    assert_tidy(&lab);
}

#[test]
fn a_failed_health_check_adds_a_revert_commit() {
    let lab = lab_with_repo();
    lab.policy("workspace: {health: 'test ! -e new.txt'}");
    work(&lab, "bad", EDIT);
    work(&lab, "good", "touch fine");
    lab.ams("merge good").run().ok();
    lab.ams("merge bad")
        .run()
        .exits(1)
        .says("workspace.health failed");
    assert_eq!(record(&lab, "bad")["outcome"], "reverted");
    assert_eq!(
        lab.git(["log", "-2", "--format=%s"]),
        "Revert ams/bad-a1\nMerge branch 'ams/bad-a1'"
    );
    assert_eq!(
        sh(&lab, "ls; cat README.md; git status --porcelain"),
        "README.md\nfine\nhello"
    );
    assert_tidy(&lab);
}

#[test]
fn gates_are_confined_and_merging_runs_no_hook() {
    let lab = lab_with_repo();
    let [open, shut] =
        ["198.51.100.13:7", "198.51.100.14:7"].map(|address| lab.tcp(lab::Side::Server, address));
    let mark = lab.path("mark");
    for hook in [
        "pre-merge-commit",
        "post-merge",
        "post-checkout",
        "reference-transaction",
        "post-index-change",
    ] {
        lab.write(
            format!("work/.git/hooks/{hook}"),
            format!("#!/bin/sh\necho $0 >> {}\n", mark.display()),
        );
    }
    lab.policy(
        "network: {allow: ['198.51.100.13:7']}
workspace: {setup: 'test ! -e check || bash check', validate: bash check, health: bash check}",
    );
    let check = format!(
        "echo > /dev/tcp/198.51.100.13/7; echo > /dev/tcp/198.51.100.14/7; touch {} {}/escaped; true",
        mark.display(),
        lab.work().display()
    );
    work(&lab, "x", &format!("echo '{check}' > check"));
    lab.ams("merge").run().ok();
    lab::wait_until("the allowed connections", || open.arrivals() == 4);
    assert_eq!(
        (
            shut.arrivals(),
            mark.exists(),
            lab.path("work/escaped").exists()
        ),
        (0, false, false)
    );
    lab.git(["checkout", "-q", "main"]);
    assert!(
        mark.exists(),
        "the same hooks do run for the caller's own git"
    );
}

#[test]
fn a_conflict_or_a_dirty_checkout_changes_nothing() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    lab.write("work/README.md", "mine\n");
    assert_refused(&lab, "", "commit or stash");
    lab.commit(&[]);
    assert_refused(&lab, "", "conflicts in README.md");
    sh(
        &lab,
        "git switch -q ams/x-a1; git merge -q -X ours --no-edit main; git switch -q main",
    );
    lab.write("work/new.txt", "untracked\n");
    assert_refused(&lab, "", "new.txt");
    lab.write("work/.git/info/exclude", "new.txt\n");
    assert_refused(&lab, "", "new.txt");
    assert_eq!(sh(&lab, "cat new.txt; rm new.txt"), "untracked");
    lab.ams("merge").run().ok();
    assert_eq!(lab.read("work/README.md"), "edited\n");
    work(&lab, "idle", "true");
    assert_refused(&lab, "idle", "nothing to merge");
}

#[test]
fn the_gates_of_both_the_recorded_and_the_present_policy_hold() {
    let lab = lab_with_repo();
    lab.policy("workspace: {validate: 'test -e then'}");
    work(&lab, "x", EDIT);
    lab.policy("");
    assert_refused(&lab, "", "test -e then");
    lab.commit(&[("then", "")]);
    lab.policy("workspace: {validate: 'test -e now'}");
    assert_refused(&lab, "", "test -e now");
    lab.commit(&[("now", "")]);
    lab.ams("merge").run().ok();
}

#[test]
fn schema_changes_pass_only_the_stricter_of_both_gates() {
    let lab = lab_with_repo();
    lab.postgres().sql(
        "shop",
        "CREATE TABLE orders (id int); ALTER TABLE orders OWNER TO app",
    );
    lab.set_env("PARENT", lab::postgres::url("app", "db.test"));
    let gate = |gate| {
        lab.policy(&format!(
            "database: {{provider: postgres, url_env: PARENT, schema_changes: {gate}}}"
        ))
    };
    for run in ["allow", "review", "deny"] {
        gate(run);
        work(
            &lab,
            run,
            &format!("touch {run}; psql -qc 'DROP TABLE orders'"),
        )
        .says("destructive");
    }
    assert_refused(&lab, "allow --approve-schema", "`deny`");
    gate("allow");
    assert_refused(&lab, "deny --approve-schema", "`deny`");
    // A record that was emptied relaxes nothing.
    let ledger = rusqlite::Connection::open(lab.state().join("ledger.sqlite")).unwrap();
    ledger
        .execute_batch(
            "UPDATE run_attempts SET record = json_set(record, '$.schema_changes', json('[]'))",
        )
        .unwrap();
    assert_refused(&lab, "review", "orders");
    assert_refused(&lab, "review", "--approve-schema");
    lab.ams("merge review --approve-schema").run().ok();
    lab.ams("merge allow").run().ok();
}

#[test]
fn a_health_check_that_cannot_run_reverts_nothing() {
    let lab = lab_with_repo();
    work(&lab, "x", "mkdir real; touch real/local; ln -s real config");
    lab.policy("workspace: {health: 'true', copy: [config/local]}");
    lab.ams("merge")
        .run()
        .exits(2)
        .says("not known to be healthy");
    assert_eq!(record(&lab, "x-a1")["outcome"], Value::Null);
    assert!(lab.path("work/real/local").exists());
    lab.policy("workspace: {health: 'true'}");
    lab.ams("merge").run().ok().says("running workspace.health");
    assert_tidy(&lab);
}

#[test]
fn a_reset_to_an_ancestor_is_merged_as_its_undoing() {
    let lab = lab_with_repo();
    lab.commit(&[("mistake", "")]);
    let unchanged = work(&lab, "x", "git reset -q HEAD~1");
    assert_eq!(unchanged.record()["branch"], Value::Null);
    work(&lab, "x", "git reset -q --hard HEAD~1");
    lab.ams("merge").run().ok();
    assert_eq!(sh(&lab, "ls"), "README.md");
}

#[test]
fn a_merge_says_that_it_waits_for_another() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    let holder = lab.sh("flock .git sh -c 'echo held; read line'");
    let mut holder = holder.spawn();
    holder.wait_for_stdout("held");
    let merge = lab.ams("merge").spawn();
    merge.wait_for_stderr("waiting for another merge");
    holder.send("\n");
    merge.wait().ok().says("merged");
}
