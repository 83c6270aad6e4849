//! Workspaces are reused, and nothing of one attempt shows in the next.

use super::*;

const LOOK: &str = r#"find . -path ./.git -prune -o -printf '%p %m %y\n' | sort; cat README.md dir/*
    git status --porcelain; git log --all --format=%s; git stash list; git config my.key || true
    ls -A ~ $TMPDIR $AMS_ARTIFACTS | grep -c trace || true
    python3 -c "import os; print([os.listxattr(p) for p in ('.', 'dir', 'README.md')])""#;

#[test]
fn a_reused_workspace_is_as_good_as_new() {
    let lab = lab_with_repo();
    lab.commit(&[
        (".gitignore", "*.log\n"),
        ("dir/file", "file\n"),
        ("steady", ""),
    ]);
    let fresh = work(&lab, "x", LOOK).text();
    let identity = "stat -c '%i %z' steady";
    let mess = r#"echo x > dir/file; git commit -qam trace; git config my.key trace; echo y > README.md
        git stash -q; mkdir -p empty/er; touch a.log dir/b.log ~/trace $TMPDIR/trace $AMS_ARTIFACTS/trace
        python3 -c "import os; [os.setxattr(p, 'user.trace', b'x') for p in ('.', 'dir', 'README.md')]"
        chmod 700 dir ."#;
    let first = work(&lab, "x", &format!("{identity}; {mess}")).text();
    assert_eq!(work(&lab, "x", LOOK).text(), fresh);
    assert_eq!(
        work(&lab, "x", identity).text(),
        first,
        "the file was written anew"
    );
    assert_eq!(entries(&lab, "pool").len(), 1);
}

#[test]
fn a_reused_workspace_follows_the_base_and_its_attributes() {
    let lab = lab_with_repo();
    lab.commit(&[("old", "")]);
    work(&lab, "x", "true");
    sh(&lab, "git rm -q old");
    lab.commit(&[("new", "")]);
    assert_eq!(
        work(&lab, "x", "ls; git status --porcelain").text(),
        "README.md\nnew"
    );
    lab.commit(&[(".gitattributes", "README.md eol=crlf\n")]);
    assert_eq!(work(&lab, "x", "cat README.md").stdout, "hello\r\n");
    assert_eq!(branches(&lab), 0);
}

#[test]
fn damage_in_the_pool_is_repaired_and_not_taken_for_work() {
    let lab = lab_with_repo();
    lab.commit(&[("other", "other\n")]);
    work(&lab, "x", "true");
    for damage in [
        "rm work/other; : > work/README.md; touch work/stray",
        "rm -r work",
        "rm -r .ams-*",
    ] {
        sh(&lab, &format!(r#"cd "$AMS_STATE_DIR"/pool/*; {damage}"#));
        assert_eq!(
            work(&lab, "x", "ls; cat *").text(),
            "README.md\nother\nhello\nother"
        );
    }
    assert_eq!(branches(&lab), 0);
}

#[test]
fn a_pooled_start_and_an_idle_end_run_no_git() {
    let lab = lab_with_repo();
    work(&lab, "x", "true");
    lab.write("broken/git", "#!/bin/sh\necho broken git >&2; exit 1\n");
    lab.add_to_path(lab.path("broken"));
    work(&lab, "x", "cat README.md").prints("hello");
    lab.attempt("", EDIT)
        .run()
        .exits(125)
        .says("could not be saved");
}

#[test]
fn a_reused_workspace_gets_the_lfs_contents_that_have_arrived() {
    let lab = lab_with_repo();
    sh(&lab, "git lfs install --local; git lfs track '*.bin'");
    lab.commit(&[("late.bin", "contents\n")]);
    sh(&lab, "mv .git/lfs/objects ../objects");
    work(&lab, "x", "cat late.bin").prints("oid sha256:");
    sh(
        &lab,
        "rm -rf .git/lfs/objects; mv ../objects .git/lfs/objects",
    );
    work(&lab, "x", "cat late.bin").prints("contents");
}
