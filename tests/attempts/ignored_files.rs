//! The ignored files and dependencies that a continued attempt takes over.

use lab::Lab;

use crate::continuing::go_on;
use crate::{assert_tidy, changes, entries, sh, waiting, work};

const LIST: &str =
    "find node_modules build *.log -type f -exec grep -H . {} + 2> /dev/null | sort | xargs";
const INSTALL: &str = "cd node_modules; echo new > a/index.js; rm -r b; mkdir c; echo c > c/index.js; chmod 500 c; cd ..
    mkdir build; echo out > build/out; (cd build; touch $(seq 600)); echo log > run.log; echo code > code";
const INSTALLED: &str = "build/out:out node_modules/a/index.js:new node_modules/c/index.js:c node_modules/d/index.js:d run.log:log";
const USERS: &str = "node_modules/a/index.js:a node_modules/b/index.js:b node_modules/d/index.js:d";

fn project() -> Lab {
    let lab = Lab::as_user();
    lab.repo();
    lab.commit(&[(".gitignore", "node_modules\nbuild\n*.log\n")]);
    for name in ["a", "b", "d"] {
        lab.write(format!("work/node_modules/{name}/index.js"), name);
    }
    work(&lab, "r", INSTALL);
    lab
}

#[test]
fn the_latest_attempts_are_exact_and_a_rewind_gets_the_checkouts() {
    let lab = project();
    lab.write("work/node_modules/later/index.js", "later");
    for _ in 0..2 {
        assert_eq!(go_on(&lab, "", LIST).never("checkout's").text(), INSTALLED);
    }
    sh(&lab, "rm -r node_modules/later");
    assert_eq!(
        go_on(&lab, "r-a1", LIST)
            .says("starts with your checkout's dependencies")
            .text(),
        USERS
    );
    assert_eq!(sh(&lab, LIST), USERS);
    assert_tidy(&lab);
}

#[test]
fn another_run_gets_none_of_them_and_takes_none_away() {
    let lab = project();
    for _ in 0..2 {
        for _ in 0..2 {
            assert_eq!(work(&lab, "other", LIST).text(), USERS);
        }
        assert_eq!(go_on(&lab, "r", LIST).never("checkout's").text(), INSTALLED);
    }
    assert_eq!(entries(&lab, "pool").len(), 1);

    work(&lab, "other", "true");
    lab.write("work/node_modules/d/index.js", "upgraded");
    go_on(&lab, "r", LIST)
        .says("dependencies have changed since")
        .prints("c/index.js:c")
        .never("b/index.js");
}

#[test]
fn they_are_kept_when_the_pool_is_full_and_when_the_attempt_removed_them() {
    let lab = project();
    let crowd = Vec::from_iter((0..4).map(|_| waiting(&lab, "", "true")));
    let last = waiting(&lab, "--run-id last", INSTALL);
    for running in crowd.into_iter().chain([last]) {
        running.wait();
    }
    assert_eq!(
        go_on(
            &lab,
            "last",
            &format!("{LIST}; chmod -R u+w node_modules; rm -r node_modules")
        )
        .text(),
        INSTALLED
    );
    go_on(&lab, "last", "test ! -e node_modules");
    go_on(&lab, "r", "chmod -R u+w node_modules; rm -r node_modules");
    work(&lab, "other", "test -e node_modules/b");
    go_on(&lab, "r", "test ! -e node_modules");
}

#[test]
fn one_that_is_no_longer_ignored_is_work_also_after_set_up() {
    let lab = project();
    lab.policy("workspace: {setup: 'true'}");
    go_on(&lab, "", "cat run.log");
    go_on(&lab, "", "sed -i /log/d .gitignore");
    assert_eq!(changes(&lab, "r-a3"), "A code,A run.log,M .gitignore");
}

#[test]
fn none_is_put_back_through_a_link() {
    let lab = project();
    let target = lab.mkdir("target");
    go_on(
        &lab,
        "",
        "mkdir sub; touch sub/kept; echo planted > sub/a.log",
    );
    let relink = format!(
        "git switch -q ams/r-a2; rm -r sub; ln -s {} sub; git add -A; git commit -qm link; git switch -q main",
        target.display()
    );
    sh(&lab, &relink);
    go_on(&lab, "", "test -L sub");
    assert_eq!(target.read_dir().unwrap().count(), 0);
}

#[test]
fn they_go_with_merge_discard_and_age_and_only_so_many_are_kept_without_work() {
    let lab = project();
    let kept = || {
        [
            entries(&lab, "ignored/work").len(),
            entries(&lab, "ignored/no-work").len(),
        ]
    };
    work(&lab, "second", "touch file");
    work(&lab, "third", "touch file");
    for _ in 0..18 {
        work(&lab, "idle", "touch a.log");
    }
    lab.ams("gc").run().ok();
    assert_eq!(kept(), [3, 16]);
    lab.ams("merge r").run().ok();
    lab.ams("discard second").run().ok();
    assert_eq!(kept(), [1, 16]);
    lab.ams("gc --older-than 0s").run().ok();
    assert_eq!(kept(), [0, 0]);
    go_on(&lab, "third", "test -e file").says("or were cleared");
}
