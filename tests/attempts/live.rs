//! Looking at an attempt while it runs.

use lab::Lab;

use crate::{EDIT, all_objects, record, sh, waiting};

#[test]
fn diff_show_and_list_have_the_changes_so_far_and_the_diff_is_the_final_one() {
    for lab in [Lab::new(), Lab::as_user()] {
        lab.repo();
        lab.commit(&[
            (".gitignore", "built/\n*.log\n"),
            ("gone.txt", "gone\n"),
            ("src/kept.txt", "kept\n"),
        ]);
        let script = format!(
            "{EDIT}; git add new.txt; git commit -qm one; rm gone.txt; mkdir built sub; touch built/a a.log sub/b.tmp sub/c; echo '*.tmp' > sub/.gitignore
             ln -s README.md link; chmod +x src/kept.txt; curl -s https://other.test"
        );
        let mut run = waiting(&lab, "--run-id x", &script);
        let shown = record(&lab, "x");
        let git_state = || {
            sh(
                &lab,
                &format!(
                    "cd {}; find .git -printf '%p %s %T@\\n' | sort",
                    shown["live"]["workspace"]
                ),
            )
        };
        let before = (git_state(), all_objects(&lab));
        let so_far = lab
            .ams("diff")
            .run()
            .ok()
            .says("still running")
            .prints("+edited")
            .never("b.tmp")
            .stdout;
        lab.ams("diff --stat x")
            .run()
            .ok()
            .prints("7 files changed");
        lab.ams("show")
            .run()
            .ok()
            .prints("7 files")
            .prints("other.test")
            .prints(shown["live"]["workspace"].as_str().unwrap());
        assert_eq!(
            lab.ams("list --json").run().ok().json()[0]["changes"],
            shown["changes"]
        );
        assert_eq!((git_state(), all_objects(&lab)), before);
        run.send("\n");
        assert_eq!(run.wait().ok().record()["changes"], shown["changes"]);
        assert_eq!(lab.ams("diff").run().ok().stdout, so_far);
    }
}

#[test]
fn a_live_diff_runs_nothing_and_follows_no_link_that_the_attempt_made() {
    let lab = Lab::as_user();
    lab.repo();
    lab.commit(&[("dir/credentials", "tracked\n")]);
    let (secret, ran) = (
        lab.write("home/.aws/credentials", "real-secret"),
        lab.path("home/ran"),
    );
    let script = format!(
        r#"echo '* filter=x diff=x' > .gitattributes; echo edited > README.md
           for key in core.fsmonitor filter.x.clean diff.x.textconv diff.external; do git config $key 'touch {ran}; cat'; done
           git init -q nested; git -C nested config core.fsmonitor 'touch {ran}'; touch nested/file
           rm -r dir; ln -s {directory} dir; ln -s {secret} link; mkfifo pipe; mkdir sub; mkfifo sub/.gitignore; touch sub/file; truncate -s 100G large"#,
        ran = ran.display(),
        secret = secret.display(),
        directory = secret.parent().unwrap().display(),
    );
    let _run = waiting(&lab, "", &script);
    lab.ams("diff")
        .run()
        .ok()
        .prints("+edited")
        .prints("-tracked")
        .never("real-secret")
        .says("large");
    lab.ams("list").run().ok();
    assert!(!ran.exists());
}

#[test]
fn an_attempt_that_works_in_place_has_no_diff() {
    let lab = Lab::new();
    lab.repo();
    let _run = waiting(&lab, "--here", "true");
    lab.ams("diff").run().fails().says("in place");
}
