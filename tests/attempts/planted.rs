//! What an attempt that works in place puts into `.git` opens nothing to later attempts.

use super::*;

#[test]
fn a_planted_link_or_pointer_opens_no_other_directory() {
    let lab = lab_with_repo();
    let secret = lab.write("private/objects/secret", "hunter2\n");
    let (private, store) = (lab.path("private"), lab.mkdir("private/objects/pack"));
    let (private, store) = (private.display(), store.parent().unwrap().display());
    let look = format!("cat README.md {} .git/info/exclude; true", secret.display());
    for (file, plant) in [
        (
            "lfs/objects",
            format!("mkdir lfs; ln -s {store} lfs/objects"),
        ),
        ("lfs", format!("rm -r lfs; ln -s {private} lfs")),
        ("config", format!("git config lfs.storage {private}")),
        (
            "objects/info/alternates",
            format!("echo {store} > objects/info/alternates"),
        ),
        (
            "info/exclude",
            format!("mkdir -p info; ln -sf {store}/secret info/exclude"),
        ),
    ] {
        let planted = lab.attempt("--here", &format!("cd .git; {plant}")).run();
        planted.ok().says(&format!(".git/{file}"));
        for options in ["", "--here"] {
            let later = lab.attempt(options, &look).run();
            later.ok().prints("hello").never("hunter2");
        }
    }
    sh(&lab, "git worktree add -q ../linked");
    let write = lab.attempt("--here", &format!("touch own {private}/written; true"));
    write.dir(lab.path("linked")).run().ok();
    assert!(lab.path("linked/own").exists() && !lab.path("private/written").exists());

    sh(&lab, "rm .git/info/exclude; mkfifo .git/info/exclude");
    lab.attempt("", "true").run().exits(125).says("is a pipe");
    sh(&lab, "rm .git/info/exclude; echo mine > .git/info/exclude");
    work(&lab, "x", "cat .git/info/exclude").prints("mine");
}

#[test]
fn a_planted_submodule_opens_no_other_repository() {
    let lab = lab_with_repo();
    sh(
        &lab,
        "git init -q ../private; mkdir sub; echo gitdir: $PWD/../private/.git > sub/.git
              git config -f .gitmodules submodule.sub.path sub",
    );
    let secret = lab.write("private/.git/objects/secret", "hunter2\n");
    let look = format!("cat README.md {} || true", secret.display());
    work(&lab, "x", &look).prints("hello").never("hunter2");
}

#[test]
fn a_hook_in_a_directory_that_cannot_be_listed_is_reported() {
    let lab = Lab::as_user();
    lab.repo();
    let script = "mkdir -p .git/hooks; touch .git/hooks/pre-commit; chmod 111 .git/hooks";
    lab.attempt("--here", script)
        .run()
        .ok()
        .says("changed git hooks");
}

#[test]
fn a_hook_is_reported_among_any_number_of_git_directories_and_so_is_a_link() {
    let lab = lab_with_repo();
    sh(
        &lab,
        "mkdir .git/modules; cd .git/modules; mkdir $(seq 1500); touch $(seq -f %g/HEAD 1500)",
    );
    let flood =
        "cd .git/modules; mkdir $(seq -f %g/hooks 1500); touch $(seq -f %g/hooks/pre-push 1500)";
    lab.attempt("--here", flood)
        .run()
        .ok()
        .says("and 1495 more");
    let circle = "cd .git/modules; ln -s .. one; ln -s .. two";
    lab.attempt("--here", circle)
        .run()
        .ok()
        .says(".git/modules/one");
}

#[test]
fn a_pipe_in_place_of_the_index_lock_does_not_hang_a_merge() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    lab.attempt("--here", "mkfifo .git/index.lock").run().ok();
    lab.ams("merge x-a1")
        .run()
        .exits(1)
        .says("index.lock exists");
}
