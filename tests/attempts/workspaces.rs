//! What an attempt starts with, and what it cannot touch.

use super::*;

#[test]
fn the_checkout_is_untouched_and_the_work_is_on_a_branch() {
    let lab = lab_with_repo();
    let run = work(
        &lab,
        "fix",
        &format!("{EDIT}; pwd; echo proof > $AMS_ARTIFACTS/proof"),
    );
    let run = run
        .says("fix-a1 succeeded: 2 files +2 -1 on ams/fix-a1")
        .says("ams merge fix-a1");
    assert_edit_saved(&lab, "fix-a1");
    assert_eq!(lab.git(["status", "--porcelain"]), "");
    assert_eq!(lab.path(run.text()), lab.work());
    let record = run.record();
    assert_eq!(record["base_commit"], lab.git(["rev-parse", "HEAD"]));
    assert_eq!(record["workspace_id"], "workspace-fix-a1");
    assert!(!record.to_string().contains(lab.path("").to_str().unwrap()));
    let evidence = lab.state().join("artifacts/fix/fix-a1");
    assert_eq!(lab.read(evidence.join("files/proof")), "proof\n");
    assert!(lab.read(evidence.join("changes.patch")).contains("+edited"));

    let retry = work(&lab, "fix", "true").says("no changes").record();
    assert_eq!(
        (&retry["attempt_id"], &retry["branch"]),
        (&"fix-a2".into(), &Value::Null)
    );
    assert_tidy(&lab);
}

#[test]
fn the_real_refs_objects_config_and_hooks_are_out_of_reach() {
    let lab = lab_with_repo();
    sh(
        &lab,
        "git tag v1; git remote add origin https://me:hunter2@git.test/a.git",
    );
    let fingerprint = "find .git -type f | sort | xargs sha256sum";
    let (before, real) = (
        sh(&lab, fingerprint),
        lab.work().join(".git").display().to_string(),
    );
    let script = format!(
        "git describe --tags; git remote get-url origin; git tag -d v1; git branch -D main
         git config user.name Other; git gc -q --prune=now
         for file in config hooks/pre-commit refs/heads/main objects/new; do
             echo x >> {real}/$file || true
         done
         cat {real}/config || true"
    );
    work(&lab, "x", &script)
        .prints("v1\nhttps://git.test/a.git")
        .never("hunter2");
    assert_eq!(sh(&lab, fingerprint), before);
}

#[test]
fn base_chooses_the_commit_and_dirty_brings_the_edits() {
    let lab = lab_with_repo();
    let first = lab.git(["rev-parse", "HEAD"]);
    lab.commit(&[("README.md", "second\n"), ("gone", ""), ("turns", "")]);
    let old = lab
        .attempt("--base HEAD~1", "cat README.md")
        .run()
        .ok()
        .prints("hello");
    assert_eq!(old.record()["base_commit"], first);

    sh(
        &lab,
        "echo mine > README.md; rm gone turns; mkdir turns; echo new > turns/file",
    );
    let status = lab.git(["status", "--porcelain"]);
    lab.attempt("", "cat README.md").run().ok().prints("second");
    let looked = lab
        .attempt("--dirty", "cat README.md turns/file && test ! -e gone")
        .run();
    assert_eq!(
        looked.ok().prints("mine\nnew").record()["branch"],
        Value::Null
    );
    lab.attempt("--dirty --run-id d", "touch more").run().ok();
    assert_eq!(
        changes(&lab, "d-a1"),
        "A more,A turns/file,D gone,D turns,M README.md"
    );
    assert_eq!(lab.git(["status", "--porcelain"]), status);
    lab.attempt("--dirty --base HEAD~1", "echo ran")
        .run()
        .exits(125)
        .says("leave out --base")
        .never("ran\n");
    assert_tidy(&lab);
}

#[test]
fn what_copy_and_setup_bring_is_there_and_is_not_the_attempts_work() {
    let lab = lab_with_repo();
    lab.commit(&[(".gitignore", "modules\n")]);
    lab.write("work/modules/a/tool", "#!/bin/sh\necho tool\n");
    lab.write("work/.env.test", "not ignored\n");
    lab.policy("workspace: {copy: [modules, .env.test, absent], setup: 'echo made > generated'}");
    let idle = work(
        &lab,
        "x",
        "modules/a/tool; cat .env.test generated; echo > modules/a/tool",
    );
    assert_eq!(
        idle.prints("tool\nnot ignored\nmade").record()["branch"],
        Value::Null
    );
    work(&lab, "x", "modules/a/tool; touch work").prints("tool");
    assert_eq!(changes(&lab, "x-a2"), "A work");
}

#[test]
fn here_works_in_place_and_warns_of_changed_hooks_and_config() {
    let lab = lab_with_repo();
    let plain = lab
        .attempt("--here", &format!("{EDIT}; git commit -qam work"))
        .run();
    assert_eq!(plain.ok().never("warning").record()["branch"], Value::Null);
    assert_eq!(lab.git(["show", "HEAD:README.md"]), "edited");
    for (script, file) in [
        (
            "mkdir -p .git/hooks; echo true > .git/hooks/pre-push",
            ".git/hooks/pre-push",
        ),
        ("git config alias.st '!true'", ".git/config"),
    ] {
        let run = lab.attempt("--here --quiet", script).run().ok();
        run.says("changed git hooks or config").says(file);
    }
    let outside = lab
        .attempt("", "git init -q")
        .dir(lab.mkdir("plain"))
        .run()
        .ok();
    assert_eq!(
        outside.says("changed git hooks or config").record()["base_commit"],
        Value::Null
    );
}

#[test]
fn here_can_commit_in_a_linked_worktree_but_not_plant_a_hook() {
    let lab = lab_with_repo();
    sh(&lab, "git worktree add -q ../linked");
    let script = "echo x > x; git add x; git commit -qm x && ! echo x > $(git rev-parse --git-common-dir)/hooks/pre-push";
    lab.attempt("--here", script)
        .dir(lab.path("linked"))
        .run()
        .ok();
    assert_eq!(lab.git(["show", "linked:x"]), "x");
    assert!(!lab.path("work/.git/hooks/pre-push").exists());
}

#[test]
fn a_forged_git_file_opens_no_other_repository() {
    let lab = lab_with_repo();
    sh(
        &lab,
        "git worktree add -q ../linked; git config my.word hunter2",
    );
    let (real, forged) = (
        lab.work().join(".git").display().to_string(),
        lab.mkdir("forged"),
    );
    let script = format!("cat {real}/config; touch {real}/refs/planted; true");
    lab.write("forged/.git", format!("gitdir: {real}\n"));
    lab.attempt("--here", &script)
        .dir(&forged)
        .run()
        .never("hunter2");
    lab.write("forged/.git", lab.read("linked/.git"));
    lab.attempt("--here", &script)
        .dir(&forged)
        .run()
        .exits(125)
        .says("git worktree repair");
    assert!(!lab.path("work/.git/refs/planted").exists());
    lab.attempt("--here", &script)
        .dir(lab.path("linked"))
        .run()
        .ok()
        .prints("hunter2");
}

#[test]
fn no_temporary_file_or_cache_lands_on_the_branch() {
    let lab = lab_with_repo();
    let script = "mktemp; echo log > /tmp/build.log; mkdir -p ~/.cache/tool ~/.npm
                  touch ~/.cache/tool/lock ~/.npm/index work";
    let temporary = work(&lab, "x", script).text();
    assert_eq!(changes(&lab, "x-a1"), "A work");
    lab.cmd("test").args(["!", "-e", &temporary]).run().ok();
    assert_tidy(&lab);
}

#[test]
fn a_socket_in_tmpdir_works_with_a_long_run_id_and_a_deep_state_directory() {
    let lab = lab_with_repo();
    let run = "r".repeat(128);
    lab.set_env(
        "AMS_STATE_DIR",
        lab.path("deep/".repeat(40)).to_str().unwrap(),
    );
    let script = r#"python3 -c "
import os, socket
path = os.environ['TMPDIR'] + '/' + 's' * 55
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind(path); server.listen(); client.connect(path)"; touch work"#;
    work(&lab, &run, script);
    assert_eq!(changes(&lab, &format!("{run}-a1")), "A work");
    assert_tidy(&lab);
}
