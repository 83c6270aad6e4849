//! No work is lost, however it was left.

use super::*;

#[test]
fn commits_are_kept_and_uncommitted_work_goes_on_top() {
    let lab = lab_with_repo();
    lab.commit(&[
        (".gitignore", "*.log\n"),
        ("undone", "old\n"),
        ("gone", ""),
        ("dir/file", ""),
    ]);
    let script = "echo new > undone; touch forced.log; git add -f .; git commit -qm Mine
                  echo old > undone; echo more > forced.log; touch noise.log staged.log
                  git add -f staged.log; rm -r gone dir; ln -s README.md dir; chmod +x README.md";
    work(&lab, "x", script);
    assert_eq!(
        changes(&lab, "x-a1"),
        "A dir,A forced.log,A staged.log,D dir/file,D gone,M README.md"
    );
    assert_eq!(saved(&lab, "x-a1", "forced.log"), "more");
    assert_eq!(
        lab.git(["log", "--format=%s", "main..ams/x-a1"]),
        "Uncommitted work of attempt x-a1\nMine"
    );
    work(
        &lab,
        "x",
        "touch only; git add .; git commit -qm Only; touch noise.log",
    );
    assert_eq!(lab.git(["log", "--format=%s", "main..ams/x-a2"]), "Only");
    lab.git(["fsck", "--strict"]);
}

#[test]
fn thousands_of_new_files_are_saved_whether_equal_or_not() {
    let lab = lab_with_repo();
    for (id, contents, last) in [("x-a1", "same", "same"), ("x-a2", "$n", "2500")] {
        let script = format!("mkdir new; for n in $(seq 2500); do echo {contents} > new/$n; done");
        let record = work(&lab, "x", &script).record();
        assert_eq!(record["changes"]["files"], 2500);
        assert_eq!(record["changes"]["insertions"], 2500);
        assert_eq!(saved(&lab, id, "new/2500"), last);
    }
    assert_eq!(saved(&lab, "x-a2", "new/999"), "999");
    lab.git(["fsck", "--strict"]);
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    let lab = lab_with_repo();
    work(
        &lab,
        "x",
        "cp -p README.md $TMPDIR/old; echo jello > README.md; touch -r $TMPDIR/old README.md",
    );
    assert_eq!(saved(&lab, "x-a1", "README.md"), "jello");
    assert_eq!(
        work(&lab, "x", "touch README.md").record()["branch"],
        Value::Null
    );
}

#[test]
fn other_branches_and_stashes_get_refs_of_their_own() {
    let lab = lab_with_repo();
    let side =
        "git switch -qc side; echo side > file; git add .; git commit -qm side; git switch -q -";
    let stashes = "for n in one two; do echo $n > README.md; git stash -q; done";
    work(
        &lab,
        "x",
        &format!("{side}; {stashes}; git branch empty; touch work"),
    )
    .says("refs/ams/x-a1/heads/side");
    for (object, text) in [
        ("heads/side:file", "side"),
        ("stash:README.md", "two"),
        ("stash-1:README.md", "one"),
    ] {
        assert_eq!(lab.git(["show", &format!("refs/ams/x-a1/{object}")]), text);
    }
    assert_eq!(lab.git(["for-each-ref", "refs/ams"]).lines().count(), 3);
    work(&lab, "only", side);
    assert_eq!(saved(&lab, "only-a1", "file"), "side");
    lab.ams("discard x-a1").run().ok();
    assert_eq!(lab.git(["for-each-ref", "refs/ams"]), "");
}

#[test]
fn a_nested_repository_leaves_its_files_and_its_history() {
    let lab = lab_with_repo();
    let nest =
        "git init -q inner; cd inner; echo in > file; git add .; git commit -qm Inner; cd ..";
    for (run, then) in [
        ("loose", "true"),
        ("linked", "git add . 2>/dev/null; git commit -qm link"),
    ] {
        work(&lab, run, &format!("{nest}; {then}")).says("/aside");
        assert_eq!(changes(&lab, &format!("{run}-a1")), "A inner/file");
        let aside = lab
            .state()
            .join(format!("artifacts/{run}/{run}-a1/aside/inner"));
        lab.sh("git log --format=%s")
            .dir(&aside)
            .run()
            .ok()
            .prints("Inner");
        assert!(!aside.join(".git/config").exists());
    }
}

#[test]
fn the_files_are_saved_whatever_became_of_the_git_directory() {
    let lab = lab_with_repo();
    for (run, damage) in [
        ("removed", "rm -rf .git"),
        (
            "remade",
            "rm -rf .git; git init -q; git add .; git commit -qm root",
        ),
        ("emptied", "git commit -qam work; rm -rf .git/objects/??"),
        ("bloated", "truncate -s 1G $(seq -f .git/refs/%g 8)"),
        (
            "garbled",
            "echo junk | tee .git/HEAD .git/index .git/packed-refs; touch .git/index.lock",
        ),
    ] {
        work(&lab, run, &format!("{EDIT}; {damage}"));
        assert_eq!(
            changes(&lab, &format!("{run}-a1")),
            "A new.txt,M README.md",
            "{run}"
        );
    }
    lab.git(["fsck", "--strict"]);
}

#[test]
fn odd_names_and_unreadable_files_are_saved() {
    let lab = Lab::as_user();
    lab.repo();
    let script = r#"for name in '-rf' ':(top)x' '*' 'a b' "$(printf 'line\nbreak')" "$(printf '\377')"; do
            echo odd > "./$name"
        done
        mkdir shut .GIT; echo in > shut/file; echo refused > .GIT/file; chmod 0 shut/file shut
        mkfifo pipe .gitignore
        python3 -c "
import os
for _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)
open('deep', 'w')"
        chmod 0 ."#;
    work(&lab, "x", script).says("/aside");
    assert_eq!(
        changes(&lab, "x-a1"),
        r#"A "\377",A "line\nbreak",A *,A -rf,A :(top)x,A a b,A shut/file"#
    );
    assert_eq!(saved(&lab, "x-a1", "shut/file"), "in");
    let aside = lab.state().join("artifacts/x/x-a1/aside");
    assert_eq!(lab.read(aside.join(".GIT/file")), "refused\n");
    lab.sh("find . -name deep -printf %f")
        .dir(aside)
        .run()
        .ok()
        .prints("deep");
    assert_tidy(&lab);
}

#[test]
fn work_is_saved_where_git_knows_no_author() {
    let lab = lab_with_repo();
    sh(
        &lab,
        "git config --global --remove-section user; git config --global user.useConfigOnly true",
    );
    work(
        &lab,
        "x",
        &format!("git commit -q --allow-empty -m inside; {EDIT}"),
    );
    assert_edit_saved(&lab, "x-a1");
}

#[test]
fn if_saving_fails_the_workspace_stays_until_gc_can_save_it() {
    let lab = lab_with_repo();
    let lock = lab.write("work/.git/refs/heads/ams/x-a1.lock", "");
    let place = lab.state().join("workspaces/workspace-x-a1");
    lab.attempt("--run-id x", EDIT)
        .run()
        .exits(125)
        .says(&format!("stays in {}", place.display()));
    lab.ams("gc").run().exits(1).prints("could not be saved");
    assert_eq!(lab.read(place.join("work/new.txt")), "new\n");
    std::fs::remove_file(lock).unwrap();
    lab.ams("gc").run().ok();
    assert_edit_saved(&lab, "x-a1");
    assert_eq!(record(&lab, "x-a1")["status"], "succeeded");
    assert_tidy(&lab);
}

#[test]
fn a_file_that_git_cannot_convert_is_saved_as_it_is() {
    let lab = lab_with_repo();
    lab.commit(&[(
        ".gitattributes",
        "*.ps1 working-tree-encoding=UTF-16\n*.txt text\n",
    )]);
    work(
        &lab,
        "x",
        r"echo plain > a.ps1; printf 'new\r\n' > new.txt; echo edited > README.md",
    );
    assert_eq!(saved(&lab, "x-a1", "a.ps1"), "plain");
    assert_eq!(lab.git(["cat-file", "-s", "ams/x-a1:new.txt"]), "4");
    assert_edit_saved(&lab, "x-a1");
}

#[test]
fn a_history_that_cannot_be_used_is_set_aside_with_the_cause() {
    let lab = lab_with_repo();
    for (run, damage, cause) in [
        ("emptied", "rm -rf .git/objects/??", "bad revision"),
        (
            "filed",
            "rm -rf .git/objects; touch .git/objects",
            "objects is a file",
        ),
        ("foreign", "mkdir .git/reftable", "reftable"),
    ] {
        work(
            &lab,
            run,
            &format!("{EDIT}; git commit -qam work; {damage}"),
        )
        .says("warning: the attempt's commits cannot be used")
        .says(cause)
        .says("/aside");
        assert_edit_saved(&lab, &format!("{run}-a1"));
    }
    work(&lab, "index", &format!("{EDIT}; echo junk > .git/index")).says("index cannot be read");
}

#[test]
fn commits_are_not_squashed_because_git_was_killed_or_the_disk_was_full() {
    let lab = lab_with_repo();
    let (git, fault) = (sh(&lab, "command -v git"), lab.path("fault"));
    let shim = format!(
        "#!/bin/sh\n[ \"$1\" != pack-objects ] || . {}\nexec {git} \"$@\"\n",
        fault.display()
    );
    lab.write("shim/git", shim);
    lab.add_to_path(lab.path("shim"));
    for (run, failure, cause) in [
        ("killed", "kill -KILL $$", "SIGKILL"),
        ("full", "exec > /dev/full", "disk is full"),
    ] {
        lab.write("fault", failure);
        let script = format!("{EDIT}; git add .; git commit -qm Mine");
        lab.attempt(&format!("--run-id {run}"), &script)
            .run()
            .exits(125)
            .says("could not be saved")
            .says(cause);
        lab.write("fault", "");
        lab.ams("gc").run().ok();
        assert_eq!(
            lab.git(["log", "--format=%s", &format!("main..ams/{run}-a1")]),
            "Mine"
        );
    }
    assert_tidy(&lab);
}
