//! Merging as teams do: one commit, signed, beside the user's own edits.

use super::*;

const COMMITS: &str = "echo a > a; git add a; git commit -qm first; echo b > b; git add b; git commit -qm second; echo c > c";

#[test]
fn a_squash_is_one_commit_with_the_message_or_the_title_or_the_subjects() {
    for (options, merge, message) in [
        ("--title Titled", "-m Given", "Given"),
        ("--title Titled", "", "Titled"),
        ("", "", "first\n\n- second"),
    ] {
        let lab = lab_with_repo();
        lab.attempt(options, COMMITS).run().ok();
        let before = lab.commit(&[("later", "")]);
        lab.ams(&format!("merge --squash {merge}"))
            .run()
            .ok()
            .says("3 files");
        assert_eq!(
            lab.git(["log", "-1", "--format=%P %B"]),
            format!("{before} {message}")
        );
        assert_eq!(sh(&lab, "cat a b c; git status --porcelain"), "a\nb\nc");
        assert_eq!(record(&lab, "")["outcome"], "merged");
        assert_tidy(&lab);
    }
}

#[test]
fn a_squash_takes_a_subject_that_is_too_long_for_an_argument() {
    let lab = lab_with_repo();
    work(
        &lab,
        "x",
        "touch a; git add a; printf %0200000d 0 | git commit -qF -",
    );
    lab.ams("merge --squash").run().ok();
    assert_eq!(lab.git(["log", "-1", "--format=%s"]).len(), 200_000);
}

#[test]
fn a_message_makes_a_merge_commit_and_a_failed_attempt_is_named() {
    let lab = lab_with_repo();
    lab.attempt("--run-id x --title Titled", "touch new; exit 3")
        .run()
        .exits(3);
    lab.ams("merge -m ''").run().exits(2);
    lab.ams("merge -m Given")
        .run()
        .ok()
        .says("x-a1 failed with status 3");
    assert_eq!(
        lab.git(["log", "-2", "--topo-order", "--format=%s"]),
        "Given\nTitled"
    );
}

#[test]
fn what_ams_commits_is_signed_and_a_line_names_what_is_not() {
    let lab = Lab::as_user();
    lab.repo();
    sign_commits(&lab);
    let signatures = |count: &str| lab.git(["log", count, "--topo-order", "--format=%G?"]);
    work(&lab, "plain", "touch plain");
    work(&lab, "own", COMMITS);
    lab.ams("merge plain").run().ok().never("signed");
    assert_eq!(signatures("-1"), "G");
    lab.ams("merge own").run().ok().says("2 unsigned commits");
    assert_eq!(signatures("-4"), "G\nG\nN\nN");

    lab.policy("workspace: {health: 'false'}");
    work(&lab, "bad", "touch bad");
    lab.ams("merge --squash").run().exits(1);
    assert_eq!(signatures("-2"), "G\nG");

    lab.policy("");
    sh(&lab, "rm ~/.ssh/signing");
    work(&lab, "keyless", "touch keyless").says("could not be signed");
    lab.ams("merge --squash")
        .run()
        .ok()
        .says("could not be signed");
    assert!(lab.path("work/keyless").exists());
}

#[test]
fn no_program_of_the_repositorys_signs() {
    let lab = Lab::as_user();
    let root = lab.repo();
    let planted = format!("#!/bin/sh\ntouch {:?}\n", lab.path("home/ran"));
    lab.commit(&[("bin/ssh-keygen", &planted), ("tools/sign", &planted)]);
    let outside = lab.write("home/other-signer", &planted);
    sign_commits(&lab);
    lab.add_to_path(root.join("bin"));
    lab.git(["config", "gpg.ssh.program", outside.to_str().unwrap()]);
    work(&lab, "x", "touch x");
    lab.ams("merge --squash").run().ok().never("signed");
    lab.git(["config", "--unset", "gpg.ssh.program"]);
    for program in ["tools/sign".into(), root.join("bin/ssh-keygen")] {
        lab.git([
            "config",
            "--global",
            "gpg.ssh.program",
            program.to_str().unwrap(),
        ]);
        work(&lab, "y", "touch $AMS_ATTEMPT_ID").says("could not be signed");
    }
    assert!(!lab.path("home/ran").exists());
}

#[test]
fn a_signer_that_waits_for_ever_does_not_keep_the_work_from_being_saved() {
    let lab = lab_with_repo();
    sign_commits(&lab);
    let signer = lab.write("home/signer", "#!/bin/sh\nexec sleep 300\n");
    lab.git([
        "config",
        "--global",
        "gpg.ssh.program",
        signer.to_str().unwrap(),
    ]);
    work(&lab, "x", EDIT).says("did not end within");
    assert_edit_saved(&lab, "x-a1");
    assert_tidy(&lab);
}

#[test]
fn edits_that_the_merge_does_not_touch_stay_as_they_are() {
    let lab = lab_with_repo();
    lab.commit(&[("edited", "old\n"), ("staged", "old\n"), ("gone", "old\n")]);
    work(&lab, "x", EDIT);
    sh(
        &lab,
        "echo mine | tee edited staged added README.md; git add staged added README.md; rm gone; git show HEAD:README.md > README.md",
    );
    lab.ams("merge")
        .run()
        .exits(1)
        .says("overwrite your README.md");
    sh(&lab, "git reset -q README.md");
    lab.ams("merge").run().ok();
    assert_eq!(
        sh(&lab, "cat README.md edited staged; git status --porcelain"),
        "edited\nmine\nmine\nA  added\n M edited\n D gone\nM  staged"
    );
}

#[test]
fn a_dirty_attempt_takes_the_place_of_the_edits_that_it_was_given_and_of_no_newer_one() {
    let lab = lab_with_repo();
    lab.commit(&[("kept", "old\n"), ("staged", "old\n"), ("gone", "old\n")]);
    sh(
        &lab,
        "echo draft | tee README.md kept staged untracked; git add staged; rm gone; sleep 0.05",
    );
    let script = "echo done | tee README.md staged untracked";
    lab.attempt("--dirty --run-id x", script).run().ok();
    lab.ams("continue -- touch more").run().ok();
    let merged = lab.ams("merge --squash x-a2").run().ok();
    merged.says("your edits to README.md, staged, untracked");
    assert_eq!(
        sh(
            &lab,
            "cat README.md kept staged untracked; git status --porcelain"
        ),
        "done\ndraft\ndone\ndone"
    );
    assert_eq!(
        lab.read(lab.state().join("artifacts/x/x-a2/replaced/untracked")),
        "draft\n"
    );

    lab.write("work/README.md", "again\n");
    lab.attempt("--dirty", "echo later > README.md").run().ok();
    lab.write("work/README.md", "newer\n");
    lab.ams("merge")
        .run()
        .exits(1)
        .says("overwrite your README.md");
    assert_eq!(lab.read("work/README.md"), "newer\n");
}

#[test]
fn a_revert_gives_the_edits_back_and_edits_that_the_attempt_never_got_are_not_replaced() {
    let lab = lab_with_repo();
    lab.policy("workspace: {health: 'false'}");
    sh(&lab, "echo draft | tee README.md notes; sleep 0.05");
    lab.attempt("--dirty", "echo done > notes; touch new")
        .run()
        .ok();
    lab.ams("merge").run().exits(1).says("reverts");
    assert_eq!(
        sh(&lab, "cat README.md notes; git status --porcelain"),
        "draft\ndraft\n M README.md\n?? notes"
    );

    lab.policy("");
    lab.attempt("--dirty --run-id idle", "true").run().ok();
    lab.git(["commit", "--allow-empty", "-m", "moved"]);
    lab.ams("continue -- sh -c 'echo theirs > README.md'")
        .run()
        .ok()
        .says("left out");
    lab.ams("merge idle-a2")
        .run()
        .exits(1)
        .says("overwrite your README.md");
}
