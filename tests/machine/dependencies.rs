//! Installed dependencies come along, as copies that stay in the pool.

use lab::Lab;

use crate::{as_outside, changed, inside, lab, outside};

const LIST: &str = "find . -path ./.git -prune -o -type f -print | sort | xargs grep -s ''";

fn lab_with_modules() -> Lab {
    let lab = lab();
    lab.commit(&[
        (".gitignore", "node_modules/\nvendor\n.env\nbuild\n"),
        ("web/ui/package.json", "{}\n"),
    ]);
    for file in [
        "node_modules/a/index.js",
        "node_modules/b/index.js",
        "web/ui/node_modules/c/c.js",
        "vendor/bundle/d.rb",
    ] {
        lab.write(lab.work().join(file), "original\n");
    }
    lab
}

#[test]
fn they_come_at_any_depth_and_other_ignored_files_do_not() {
    let lab = lab_with_modules();
    lab.write("work/node_modules/a/cli.js", "#!/bin/sh\necho runs\n");
    outside(
        &lab,
        "mkdir node_modules/.bin; ln -s ../a/cli.js node_modules/.bin/a",
    );
    let run = as_outside(
        &lab,
        "",
        &format!("node_modules/.bin/a; git status --short; {LIST}"),
        "c.js:original",
    );
    assert!(
        !run.stderr.contains("left out") && run.stderr.contains("no changes"),
        "{run}"
    );

    for file in [
        ".env",
        "build/out",
        "node_modules/a/.env",
        "node_modules/a/.git/config",
        "vendor/auth.json",
    ] {
        lab.write(lab.work().join(file), "decoy\n");
    }
    lab.write(
        "work/node_modules/a/.npmrc",
        "fund=false\n//npm.test/:_authToken=decoy\n",
    );
    lab.write(
        "work/node_modules/.package-lock.json",
        r#"{"resolved": "https://me:decoy@npm.test/a"}"#,
    );
    inside(&lab, "", LIST)
        .prints("fund=false")
        .prints("https://npm.test/a")
        .never("decoy");

    for policy in [
        "workspace: {dependencies: false}",
        "workspace: {setup: 'true'}",
    ] {
        lab.policy(policy);
        inside(&lab, "", LIST).never("original");
    }
    lab.policy("workspace: {setup: 'true', dependencies: true}");
    assert_eq!(
        changed(&lab, &inside(&lab, "", LIST).prints("original")),
        ""
    );
}

#[test]
fn the_pool_keeps_the_copies_and_nothing_that_an_attempt_did_to_them() {
    let lab = lab_with_modules();
    let stamp = "stat -c '%i %z' web/ui/node_modules/c/c.js";
    inside(&lab, "", "true");
    let first = inside(&lab, "", stamp).text();
    let everything = format!("{LIST}; find node_modules vendor -printf '%p %y %m\n' | sort");
    for tampering in [
        "printf 'tampered\n' | dd of=node_modules/a/index.js conv=notrunc 2> /dev/null; touch -r node_modules/b/index.js node_modules/a/index.js",
        "touch node_modules/planted node_modules/a/planted; mkdir -p node_modules/x/y; chmod 0 node_modules/b",
        "echo other > node_modules/b/index.js; mv node_modules/a t; mv node_modules/b node_modules/a; mv t node_modules/b",
        "rm -r node_modules/a; ln -s ~/src/app/node_modules/b node_modules/a; mkfifo node_modules/pipe",
        "rm -r node_modules vendor; ln -s ~ vendor",
    ] {
        inside(&lab, "", tampering);
        as_outside(&lab, "", &everything, "a/index.js:original");
    }
    outside(
        &lab,
        "echo upgraded > node_modules/a/index.js; rm -r node_modules/b; mkdir node_modules/e; echo new > node_modules/e/e.js",
    );
    as_outside(&lab, "", &everything, "upgraded");
    assert_eq!(
        inside(&lab, "", stamp).text(),
        first,
        "an untouched copy is not made again"
    );
}

#[test]
fn what_git_is_told_to_take_of_them_is_work() {
    let lab = lab_with_modules();
    let run = inside(
        &lab,
        "",
        "git add -f vendor/bundle/d.rb; echo patched > vendor/bundle/d.rb; echo x > node_modules/a/index.js",
    );
    assert_eq!(changed(&lab, &run), "vendor/bundle/d.rb");
    assert_eq!(
        lab.git(["show", &format!("ams/{}:vendor/bundle/d.rb", run.id())]),
        "patched"
    );
    let run = inside(&lab, "", "sed -i /vendor/d .gitignore");
    assert_eq!(changed(&lab, &run), ".gitignore\nvendor/bundle/d.rb");
}

#[test]
fn a_large_ignored_directory_is_named_and_removed_later_and_one_with_an_exception_is_saved() {
    let lab = lab();
    lab.commit(&[(".gitignore", "build\nlogs/*\n!logs/keep\n")]);
    let script = "for place in build logs /tmp/many; do mkdir $place; (cd $place; seq 2100 | xargs touch keep); done";
    let run = inside(&lab, "--run-id r", script);
    assert!(
        lab.read(lab.state().join("artifacts/r/r-a1/ignored.txt"))
            .ends_with("\nbuild/\n")
    );
    assert_eq!(changed(&lab, &run), "logs/keep");
    assert_eq!(
        inside(&lab, "", "ls . /tmp | grep -c 'build\\|many' || true").text(),
        "0"
    );
    lab.ams("discard r").run().ok();
    lab.ams("gc").run().ok();
    assert_eq!(outside(&lab, r#"find "$AMS_STATE_DIR" -name 2100"#), "");
}

#[test]
fn a_merge_check_has_the_callers_dependencies_and_not_the_attempts() {
    let lab = lab_with_modules();
    lab.policy("workspace: {validate: 'grep original node_modules/a/index.js ../lib/x.js'}");
    lab.write("home/src/lib/x.js", "original\n");
    inside(
        &lab,
        "--run-id r --read ../lib",
        "echo forged > node_modules/a/index.js; touch work",
    );
    lab.ams("merge r").run().ok().says("original");
}

#[test]
fn a_submodules_dependencies_come_too() {
    let lab = lab();
    outside(&lab, "git init -q ../lib; cd ../lib; echo node_modules > .gitignore; git add -A; git commit -qm first
        cd ../app; git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm lib");
    lab.write("work/lib/node_modules/a.js", "original\n");
    for _ in 0..2 {
        as_outside(
            &lab,
            "",
            "cat lib/node_modules/a.js; git -C lib log --format=%s",
            "original",
        )
        .says("no changes")
        .never("left out");
    }
}

#[test]
fn sources_beside_a_virtualenv_and_the_callers_forced_files_stay_work() {
    let lab = lab();
    lab.commit(&[(".gitignore", "dist\n")]);
    for file in ["tool/pyvenv.cfg", "tool/main.py", "dist/keep"] {
        lab.write(lab.work().join(file), "original\n");
    }
    inside(&lab, "", "no ls tool");
    outside(&lab, "rm -r tool; git add -f dist/keep");
    let run = inside(
        &lab,
        "--dirty",
        "cd dist; echo edited > keep; seq 600 | xargs touch; touch ../work",
    );
    assert_eq!(changed(&lab, &run), "dist/keep\nwork");
}
