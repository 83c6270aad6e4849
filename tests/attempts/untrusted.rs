//! Nothing that an attempt leaves in its workspace runs, or is followed, outside the confinement.

use super::*;

#[test]
fn no_hook_filter_or_monitor_of_the_attempts_making_runs() {
    let lab = lab_with_repo();
    let mark = lab.path("mark");
    // The caller's own filter, whose script lies in the work tree.
    sh(
        &lab,
        "git config filter.local.clean ./planted; git config filter.local.smudge ./planted",
    );
    lab.write("work/planted", "#!/bin/sh\ncat\n");
    lab.commit(&[]);
    lab.policy("workspace: {validate: 'true'}");
    let script = format!(
        r#"printf '#!/bin/sh\necho $0 >> {}\ncat\n' > planted; chmod +x planted; cp planted git
        git init -q inner; touch inner/file; git -C inner add .; git -C inner commit -qm inner
        git add . 2>/dev/null; git commit -qm work
        for dir in .git inner/.git; do
            mkdir -p $dir/hooks
            for hook in pre-commit post-commit post-index-change reference-transaction; do
                cp planted $dir/hooks/$hook
            done
            for key in core.fsmonitor filter.own.clean diff.own.textconv diff.external; do
                git config -f $dir/config $key $PWD/planted
            done
        done
        printf 'a filter=own diff=own\nb filter=local\n' > .gitattributes; echo a > a; echo b > b"#,
        mark.display()
    );
    let path = format!(".:{}", sh(&lab, "echo $PATH"));
    lab.attempt("--run-id x", &script)
        .env("PATH", &path)
        .run()
        .ok();
    assert_eq!(
        [saved(&lab, "x-a1", "a"), saved(&lab, "x-a1", "b")],
        ["a", "b"]
    );
    lab.attempt("--base ams/x-a1", "cat b")
        .env("PATH", &path)
        .run()
        .ok()
        .prints("b");
    lab.ams("diff x-a1").run().ok();
    lab.ams("merge x-a1").env("PATH", &path).run().ok();
    assert!(!mark.exists(), "{}", lab.read(&mark));

    sh(&lab, "git hash-object b");
    assert!(
        mark.exists(),
        "the same filter does run for the caller's own git"
    );
}

#[test]
fn no_program_is_taken_from_the_repositorys_part_of_the_path() {
    let lab = Lab::as_user();
    lab.repo();
    let mark = lab.path("home/ran");
    let planted = format!("#!/bin/sh\necho $0 >> {mark:?}; exit 1\n");
    lab.commit(&[
        (".gitattributes", "new.txt filter=upper\n"),
        ("bin/git", &planted),
        ("bin/sudo", &planted),
        ("bin/tr", &planted),
    ]);
    lab.git(["config", "filter.upper.clean", "tr a-z A-Z"]);
    let path = sh(&lab, "echo $PWD/bin:$PATH");
    for start in ["work", "home"] {
        let run = lab.attempt("--run-id x --repo ../work", EDIT);
        let id = run.dir(start).env("PATH", &path).run().ok().id();
        assert_eq!(saved(&lab, &id, "new.txt"), "NEW");
    }
    lab.ams("merge x-a2").env("PATH", &path).run().ok();
    assert!(!mark.exists(), "{}", lab.read(&mark));

    lab.sh("git status").env("PATH", &path).run().exits(1);
    assert!(mark.exists(), "the caller's own shell does find it");
}

#[test]
fn links_are_saved_as_links_and_never_followed() {
    let lab = lab_with_repo();
    lab.commit(&[("dir/file", "")]);
    sh(
        &lab,
        "git init -q ../private; cd ../private; echo secret > file; git add .; git commit -qm secret",
    );
    let private = lab.path("private").display().to_string();
    let commit = sh(&lab, "git -C ../private rev-parse HEAD");
    let fingerprint = "cd ../private; find . -printf '%p %m %C@\n' | sort";
    let before = sh(&lab, fingerprint);
    let point = format!("echo {commit} > .git/HEAD");
    for script in [
        format!("rm -r dir; ln -s {private} dir; ln -s {private}/file link"),
        format!("rm -rf .git; ln -s {private}/.git .git"),
        format!("rm -rf .git; echo gitdir: {private}/.git > .git"),
        format!("rm -rf .git/objects; ln -s {private}/.git/objects .git/objects; {point}"),
        format!("echo {private}/.git/objects >> .git/objects/info/alternates; {point}"),
        format!("echo {private}/.git > .git/commondir; {point}"),
        format!("mkdir inner; ln -s {private}/.git inner/.git"),
    ] {
        let id = work(&lab, "x", &format!("touch work; {script}")).id();
        assert!(changes(&lab, &id).contains("A work"), "{script}");
    }
    assert_eq!(saved(&lab, "x-a1", "dir"), private);
    let objects = lab
        .sh("git cat-file --batch-all-objects --batch")
        .run()
        .ok();
    objects.never("secret");
    lab.sh(r#"grep -rx secret "$AMS_STATE_DIR""#).run().exits(1);
    assert_eq!(sh(&lab, fingerprint), before);
}

#[test]
fn copy_writes_through_no_link_of_the_base() {
    let lab = lab_with_repo();
    let outside = lab.mkdir("outside");
    work(&lab, "x", &format!("ln -s {} config", outside.display()));
    lab.write("work/config/local", "mine");
    lab.policy("workspace: {copy: [config/local]}");
    lab.attempt("", "cat config/local")
        .run()
        .ok()
        .prints("mine");
    lab.attempt("--base ams/x-a1", "true")
        .run()
        .exits(125)
        .says("symbolic link");
    assert!(!outside.join("local").exists());
}
