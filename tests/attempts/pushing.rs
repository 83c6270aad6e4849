//! `ams push`.

use std::path::{Path, PathBuf};

use lab::DUMP_EVERYTHING;

use super::*;

fn lab_with_origin() -> (Lab, PathBuf) {
    let lab = Lab::as_user();
    let bare = lab.forge("acme/shop.git");
    sh(
        &lab,
        "git remote add origin git@git.test:acme/shop.git; git config --global --add safe.directory '*'",
    );
    (lab, bare)
}

fn on_forge(lab: &Lab, bare: &Path, arguments: &str) -> String {
    sh(lab, &format!("git -C {bare:?} {arguments}"))
}

#[test]
fn an_attempt_becomes_a_signed_squashed_commit_on_the_forge_with_no_credential_inside() {
    let (lab, bare) = lab_with_origin();
    let keys = [sign_commits(&lab), sh(&lab, "sed -n 5p ~/.ssh/id_ed25519")];
    lab.write("work/.git/hooks/pre-push", "#!/bin/sh\nexit 1\n");
    let script = format!(
        "touch a; git add a; git commit -qm wip; touch b; git push -q origin HEAD:leak; cat ~/.ssh/*; {DUMP_EVERYTHING}"
    );
    let run = lab
        .attempt("--run-id x --title \"Fix Ann's login\"", &script)
        .run()
        .ok();
    run.never(&keys[0]).never(&keys[1]);
    let state = "git rev-parse HEAD; git status --porcelain";
    let before = sh(&lab, state);

    let pushed = lab.ams("push --squash --branch fix --json").run().ok();
    assert_eq!(pushed.json()["pushed_to"], "origin/fix");
    assert_eq!(
        on_forge(&lab, &bare, "log --format='%G? %s' main..fix"),
        "G Fix Ann's login"
    );
    assert_eq!(
        on_forge(&lab, &bare, "for-each-ref --format='%(refname:short)'"),
        "fix\nmain"
    );
    assert_eq!(sh(&lab, state), before);

    let (_, command) = pushed.stderr.trim_end().split_once("next: ").unwrap();
    lab.write("home/bin/gh", "#!/bin/sh\nprintf '%s|' \"$@\"; cat\n");
    lab.add_to_path(lab.path("home/bin"));
    lab.sh(command).run().ok().prints(
        "pr|create|--head|fix|--base|main|--title|Fix Ann's login|--body-file|-|## Succeeded",
    );

    // The answer to a review goes on top, and a repeated push changes nothing.
    lab.ams("continue -- touch c").run().ok();
    for _ in 0..2 {
        lab.ams("push --squash --branch fix -m Reviewed").run().ok();
        assert_eq!(
            on_forge(&lab, &bare, "log --format='%G? %s' main..fix"),
            "G Reviewed\nG Fix Ann's login"
        );
    }
    lab.ams("push").run().ok().says("1 unsigned commit");
    lab.ams("push --squash")
        .run()
        .ok()
        .says("has this work already")
        .says("1 unsigned commit");
    assert_eq!(
        on_forge(&lab, &bare, "rev-parse ams/x-a2"),
        lab.git(["rev-parse", "ams/x-a2"])
    );
    assert_tidy(&lab);
}

#[test]
fn a_failed_gate_a_conflict_or_a_rejection_changes_nothing_here_or_there() {
    let (lab, bare) = lab_with_origin();
    work(&lab, "x", EDIT);
    work(&lab, "other", "touch other");
    lab.ams("push other --branch taken").run().ok();
    let refused = |options: &str, code, why: &str| {
        let state = || {
            (
                on_forge(&lab, &bare, "for-each-ref"),
                sh(&lab, "git for-each-ref; git status --porcelain"),
                record(&lab, "x"),
            )
        };
        let before = state();
        lab.ams(&format!("push x {options}"))
            .run()
            .exits(code)
            .says(why);
        assert_eq!(state(), before);
    };
    refused("--squash --branch taken", 1, "never forces");
    refused("--branch 'a b'", 2, "cannot be the name");
    refused("--branch +main:main", 2, "cannot be the name");
    for check in ["validate", "health"] {
        lab.policy(&format!("workspace: {{{check}: 'test ! -e new.txt'}}"));
        refused("", 1, "is not pushed");
    }
    lab.policy("");
    lab.write(
        bare.join("hooks/pre-receive"),
        "#!/bin/sh\necho protected; exit 1\n",
    );
    refused("", 1, "protected");
    lab.commit(&[("README.md", "mine\n")]);
    refused("", 1, "conflicts in README.md");
}

#[test]
fn it_goes_only_where_it_went_at_first_sight_until_the_operator_accepts_another_place() {
    for change in [
        "remote.origin.url ../other.git",
        "remote.origin.pushurl ../other.git",
        "url.$PWD/../other.git.pushInsteadOf ../origin.git",
    ] {
        let lab = lab_with_repo();
        work(&lab, "none", "touch a");
        lab.ams("push").run().exits(2).says("no origin");
        sh(
            &lab,
            r#"git init -q --bare ../other.git; git clone -q --bare . ../origin.git; git remote add origin ../origin.git; rm -r "$AMS_STATE_DIR/remotes""#,
        );
        work(&lab, "x", EDIT);
        lab.ams("push").run().ok();
        lab.attempt("--here", &format!("git config {change}"))
            .run()
            .ok();
        lab.ams("push x")
            .run()
            .exits(1)
            .says("../other.git, which is not the origin")
            .says("ams approve r1");
        assert_eq!(sh(&lab, "git -C ../other.git for-each-ref"), "");
        lab.ams("approve r1").run().ok();
        lab.ams("check localhost").run().exits(1);
        lab.ams("push x").run().ok();
        assert_eq!(sh(&lab, "git -C ../other.git show ams/x-a1:new.txt"), "new");
    }
}

#[test]
fn no_ssh_of_the_repositorys_is_run_and_large_files_go_along() {
    let (lab, bare) = lab_with_origin();
    lab.commit(&[(
        "bin/ssh",
        &format!("#!/bin/sh\ntouch {:?}\n", lab.path("home/ran")),
    )]);
    work(&lab, "x", EDIT);
    let path = format!(
        "{}:{}",
        lab.work().join("bin").display(),
        sh(&lab, "echo $PATH")
    );
    lab.ams("push").env("PATH", path).run().ok();
    on_forge(&lab, &bare, "rev-parse ams/x-a1");
    sh(&lab, "git config core.sshCommand $PWD/bin/ssh");
    lab.ams("push").run().exits(1).says("ams approve r1");
    lab.ams("approve r1").run().ok();
    lab.ams("push")
        .run()
        .exits(2)
        .says("core.sshcommand names a file in the repository");
    assert!(!lab.path("home/ran").exists());

    let lab = lab_with_repo();
    sh(
        &lab,
        "git lfs install; git lfs track '*.bin'; git add .; git commit -qm lfs; git clone -q --bare . ../origin.git; git remote add origin file://$PWD/../origin.git",
    );
    work(&lab, "x", "echo large > new.bin");
    lab.ams("push").run().ok();
    assert_eq!(
        sh(
            &lab,
            "git clone -q -b ams/x-a1 file://$PWD/../origin.git ../fresh; cat ../fresh/new.bin"
        ),
        "large"
    );
    lab.commit(&[(".lfsconfig", "[lfs]\nurl = https://other.test/\n")]);
    lab.ams("push").run().exits(1).says("look at .lfsconfig");
}

#[test]
fn settings_that_steer_a_push_count_only_as_they_were_at_first_sight_or_were_approved() {
    let (lab, _) = lab_with_origin();
    sh(
        &lab,
        "git config core.sshCommand 'ssh -4'; cp .git/config ~/config",
    );
    work(&lab, "x", EDIT);
    lab.ams("push").run().ok();
    for (change, named) in [
        (
            "core.sshCommand 'touch ~/ran; ssh'",
            "look at core.sshcommand",
        ),
        ("credential.helper '!touch ~/ran'", "credential.helper"),
        ("http.proxy other.test:80", "http.proxy"),
        ("lfs.url https://other.test", "lfs.url"),
        (
            "remote.origin.url http://git.test:9999/acme/shop.git",
            "is not the origin",
        ),
    ] {
        lab.attempt("--here", &format!("git config {change}"))
            .run()
            .ok();
        lab.ams("push x").run().exits(1).says(named);
        sh(&lab, "cp ~/config .git/config");
    }
    assert!(!lab.path("home/ran").exists());
    sh(&lab, "git config core.sshCommand 'touch ~/ran; ssh'");
    lab.ams("approve r1").run().ok();
    lab.ams("push x").run().ok();
    assert!(lab.path("home/ran").exists());
}

#[test]
fn a_line_names_the_users_own_work_that_goes_along() {
    let lab = lab_with_repo();
    sh(
        &lab,
        "git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q; git commit -q --allow-empty -m mine; touch notes",
    );
    lab.attempt("--dirty", EDIT).run().ok();
    lab.ams("push --squash")
        .run()
        .ok()
        .says("went along: notes")
        .says("1 commit of yours");
}
