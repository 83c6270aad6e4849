//! What the reviewer is shown is what lands, and it lands whole.

use super::*;

/// Merges `id`, and checks every view from before against what the checkout's branch gained.
#[track_caller]
fn assert_lands_as_shown(lab: &Lab, id: &str, files: &[&str]) {
    let view = |command: &str| lab.ams(&format!("{command} {id}")).run().ok();
    let (before, objects) = (lab.git(["rev-parse", "HEAD"]), all_objects(lab));
    let (patch, page) = (view("diff").text(), view("report").text());
    let sizes = [
        view("diff --json").json()["changes"].clone(),
        record(lab, id)["changes"].clone(),
        view("report --json").json()["record"]["changes"].clone(),
    ];
    assert_eq!(all_objects(lab), objects, "looking changes nothing");

    let merged = view("merge --json").json();
    assert_eq!(patch, lab.git(["diff", &before, "HEAD"]));
    assert_eq!(
        Vec::from_iter(lab.git(["diff", "--name-only", &before, "HEAD"]).lines()),
        files
    );
    for file in files {
        assert!(page.contains(&format!("<code>{file}</code>")), "{file}");
    }
    assert_eq!(merged["changes"]["files"], files.len());
    assert_eq!(sizes, [(); 3].map(|()| merged["changes"].clone()));
    assert_eq!(view("diff").text(), patch, "what landed stays on record");
    assert_eq!(entries(lab, "scratch"), [""; 0]);
}

#[test]
fn a_chain_of_attempts_is_shown_whole() {
    let lab = lab_with_repo();
    work(&lab, "x", "echo 1 > one");
    for (base, script) in [("x-a1", "echo 2 > two"), ("x-a2", "echo 3 > three")] {
        lab.attempt(&format!("--run-id x --base ams/{base}"), script)
            .run()
            .ok();
    }
    let note = "also lands 2 commits that the attempt started from and main lacks";
    lab.ams("diff").run().ok().says(note);
    lab.ams("show").run().ok().prints(note);
    lab.ams("report").run().ok().prints(note);
    assert_lands_as_shown(&lab, "x-a3", &["one", "three", "two"]);
    lab.ams("diff x-a1")
        .run()
        .ok()
        .says("main already has all of ams/x-a1");
}

#[test]
fn a_commit_added_by_hand_is_shown_and_what_the_target_has_is_not() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    sh(
        &lab,
        "git switch -q ams/x-a1; echo hand > hand; git add .; git commit -qm Hand; git switch -q main",
    );
    lab.commit(&[("new.txt", "new\n"), ("other", "other\n")]);
    lab.ams("diff")
        .run()
        .ok()
        .says("1 commit added to ams/x-a1 after the attempt");
    assert_lands_as_shown(&lab, "x-a1", &["README.md", "hand"]);
}

#[test]
fn a_conflict_or_a_missing_branch_is_told_with_the_patch() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    lab.commit(&[("README.md", "mine\n")]);
    let diff = || lab.ams("diff").run().ok().prints("+edited").never("<<<<");
    diff().says("conflicts with main in README.md");
    lab.git(["branch", "-D", "ams/x-a1"]);
    diff().says("what a merge would land is not known: the branch ams/x-a1 is gone");
}

#[test]
fn the_lines_for_large_files_that_come_go_and_move_apply() {
    let lab = lab_with_repo();
    sh(&lab, "truncate -s 51M gone was-file; truncate -s 52M moved");
    lab.commit(&[]);
    work(
        &lab,
        "x",
        r#"rm gone was-file; mkdir was-file; echo y > was-file/y; mv moved there; truncate -s 53M 'né "w'; echo x > small"#,
    );
    let patch = lab.ams("diff").run().ok().prints("rename to there").stdout;
    lab.cmd("git")
        .words("apply --cached")
        .stdin(patch)
        .run()
        .ok();
    assert_eq!(
        lab.git(["write-tree"]),
        lab.git(["rev-parse", "ams/x-a1^{tree}"])
    );
}

#[test]
fn a_large_file_gets_a_line_and_the_edit_beside_it_its_diff() {
    let lab = lab_with_repo();
    work(
        &lab,
        "x",
        "head -c 100M /dev/urandom > large; echo edited > README.md",
    )
    .never("patch");
    let diff = || {
        lab.ams("diff")
            .run()
            .ok()
            .prints("+edited")
            .prints("b/large differ")
    };
    diff().says("too large to show, though a merge lands it: large (100 MiB)");
    lab.ams("report")
        .run()
        .ok()
        .prints("+edited")
        .prints("large (100 MiB)");
    lab.ams("merge").run().ok();
    assert_eq!(lab.path("work/large").metadata().unwrap().len(), 100 << 20);
    diff();
}

/// Changes a file into a directory and the reverse, among other things.
const RESHAPE: &str =
    "rm -r dir file gone; mkdir file; echo a > file/a; echo b > dir; ln -s dir link
                       echo edited > README.md; chmod +x README.md";

fn lab_to_reshape() -> (Lab, String) {
    let lab = lab_with_repo();
    lab.commit(&[("dir/inner", "old\n"), ("file", "old\n"), ("gone", "old\n")]);
    work(&lab, "x", RESHAPE);
    let before = lab.commit(&[("mine", "mine\n")]);
    (lab, before)
}

#[track_caller]
fn assert_reshaped(lab: &Lab, before: &str) {
    assert_eq!(
        sh(
            lab,
            "git status --porcelain --ignored; cat file/a link README.md mine"
        ),
        "a\nb\nedited\nmine"
    );
    assert_eq!(lab.git(["rev-parse", "HEAD^"]), before);
    assert_eq!(lab.git(["for-each-ref", "refs/ams"]), "");
    lab.git(["fsck", "--strict"]);
    assert_tidy(lab);
}

#[test]
fn a_merge_that_is_killed_at_any_step_finishes_when_repeated() {
    let (lab, _) = lab_to_reshape();
    let steps = std::collections::BTreeSet::from_iter(crate::kills::steps(&lab, lab.ams("merge")));
    assert!(steps.contains("file-moved"));
    for step in steps {
        let (lab, before) = lab_to_reshape();
        lab.ams("merge")
            .env("AMS_TEST_DIE_AT", step)
            .run()
            .exits(-9);
        if lab.git(["rev-parse", "HEAD"]) == before
            && !lab.git(["status", "--porcelain"]).is_empty()
        {
            lab.sh("git commit -qam Half")
                .run()
                .fails()
                .says("index.lock");
        }
        lab.ams("merge").run().ok();
        assert_reshaped(&lab, &before);
    }
}

#[test]
fn a_merge_in_which_any_git_is_killed_changes_nothing_or_finishes_when_repeated() {
    // Kills the git whose turn it is, after it has run or before.
    let git = r#"#!/bin/sh
        PATH=${PATH#*:}; echo >> $COUNT; test $(wc -l < $COUNT) = $((TURN / 2)) || exec git "$@"
        test $((TURN % 2)) = 0 || git "$@"; kill -9 $$"#;
    for turn in 2..200 {
        let (lab, before) = lab_to_reshape();
        let path = format!(
            "{}:{}",
            lab.write("bin/git", git).parent().unwrap().display(),
            sh(&lab, "echo $PATH")
        );
        let count = lab.write("count", "");
        let first = lab
            .ams("merge")
            .env("PATH", path)
            .env("COUNT", &count)
            .env("TURN", turn.to_string())
            .run();
        if lab.read(&count).len() < turn / 2 {
            return drop(first.ok());
        }
        if !lab.git(["status", "--porcelain"]).is_empty() {
            first.says("the same `ams merge` finishes it");
        }
        lab.ams("merge").run().ok();
        lab.sh("git update-ref -d refs/ams/merging").run().ok();
        assert_reshaped(&lab, &before);
    }
    panic!("a merge runs git a hundred times");
}

#[test]
fn an_edit_made_after_a_killed_merge_is_not_overwritten() {
    let (lab, _) = lab_to_reshape();
    lab.ams("merge")
        .env("AMS_TEST_DIE_AT", "file-moved")
        .run()
        .exits(-9);
    lab.write("work/README.md", "by hand\n");
    lab.ams("merge")
        .run()
        .exits(1)
        .says("would overwrite your README.md");
    assert_eq!(lab.read("work/README.md"), "by hand\n");
}

#[test]
fn a_merge_waits_for_no_lock_of_gits_and_removes_none() {
    let (lab, before) = lab_to_reshape();
    let lock = lab.write("work/.git/index.lock", "");
    lab.ams("merge")
        .run()
        .exits(1)
        .says("index.lock exists, so nothing was changed");
    std::fs::remove_file(lock).unwrap();
    lab.ams("merge").run().ok();
    assert_reshaped(&lab, &before);
}

#[test]
fn a_revert_that_was_killed_is_finished_without_a_second_verdict() {
    let lab = lab_with_repo();
    lab.policy("workspace: {health: 'false'}");
    work(&lab, "x", EDIT);
    lab.ams("merge")
        .env("AMS_TEST_DIE_AT", "landed")
        .run()
        .exits(-9);
    lab.ams("merge")
        .env("AMS_TEST_DIE_AT", "file-moved")
        .run()
        .exits(-9);
    lab.ams("merge")
        .run()
        .exits(1)
        .says("reverts ams/x-a1")
        .never("running workspace.health");
    assert_eq!(
        sh(
            &lab,
            "git status --porcelain; ls; git rev-list --count HEAD"
        ),
        "README.md\n3"
    );
}
