//! Every ordinary repository works, as does every ordinary way of starting in one.

use super::*;

/// Commits and edits inside an attempt, then merges it into a checkout that has moved on.
#[track_caller]
fn round_trip(lab: &Lab) {
    let script = "test -z \"$(git status --porcelain)\"; echo one > committed; git add .
                  git commit -qm inside; git log --oneline >/dev/null; echo two > uncommitted";
    let run = work(lab, "trip", script).never("aside");
    assert_eq!(changes(lab, &run.id()), "A committed,A uncommitted");
    sh(
        lab,
        "echo > meanwhile; git add meanwhile; git commit -qm meanwhile",
    );
    lab.ams("merge").run().ok();
    assert_eq!(
        sh(
            lab,
            "cat committed uncommitted; git status --porcelain; git fsck --no-dangling"
        ),
        "one\ntwo"
    );
    assert_tidy(lab);
}

/// A clone, made with `options`, of a repository with some history and two directories.
fn cloned(options: &str) -> Lab {
    let lab = lab_with_repo();
    lab.commit(&[("in/file", "old\n"), ("out/file", "out\n")]);
    lab.commit(&[("in/file", "new\n")]);
    sh(&lab, &format!(
        "git clone -q --bare . ../origin.git; git -C ../origin.git config uploadpack.allowFilter true
         rm -rf .git *; git clone -q {options} file://$PWD/../origin.git ."
    ));
    lab
}

#[test]
fn reftable_and_sha256_repositories() {
    for options in ["--object-format=sha256", "--ref-format=reftable"] {
        let lab = Lab::new();
        // Reftable needs git 2.45, and the distribution's may be older than one built by hand.
        lab.add_to_path("/usr/local/bin");
        sh(&lab, &format!("git init -q {options}"));
        lab.commit(&[("README.md", "hello\n")]);
        round_trip(&lab);
    }
}

#[test]
fn a_shallow_clone() {
    round_trip(&cloned("--depth 1"));
}

#[test]
fn a_clone_that_borrows_its_objects() {
    round_trip(&cloned("--reference ../origin.git"));
}

#[test]
fn a_partial_clone_fetches_what_the_base_needs() {
    let lab = cloned("--filter=blob:none");
    lab.attempt("--base HEAD~1", "cat in/file")
        .run()
        .ok()
        .prints("old");
    round_trip(&lab);
}

#[test]
fn a_sparse_partial_checkout_stays_sparse_and_loses_no_file() {
    let lab = cloned("--filter=blob:none --sparse");
    sh(&lab, "git sparse-checkout set --sparse-index in");
    assert_eq!(
        work(&lab, "x", "ls; mkdir beyond; touch beyond/cone").text(),
        "README.md\nin"
    );
    assert_eq!(changes(&lab, "x-a1"), "A beyond/cone");
    work(
        &lab,
        "x",
        "git sparse-checkout set none; test ! -e in; touch work",
    );
    assert_eq!(changes(&lab, "x-a2"), "A work");
    round_trip(&lab);
}

#[test]
fn a_detached_head_and_a_linked_worktree() {
    let lab = Lab::new();
    sh(
        &lab,
        "git init -q ../main; cd ../main; git commit -q --allow-empty -m first
              git worktree add -q --detach ../work",
    );
    lab.commit(&[("README.md", "only here\n")]);
    work(&lab, "x", "cat README.md").prints("only here");
    round_trip(&lab);
}

#[test]
fn the_command_starts_in_the_same_subdirectory() {
    let lab = lab_with_repo();
    lab.commit(&[("src/deep/file", "")]);
    for (run, directory) in [("tracked", "src/deep"), ("untracked", "notes")] {
        let start = lab.mkdir(lab.work().join(directory));
        lab.attempt(&format!("--run-id {run}"), "touch new")
            .dir(start)
            .run()
            .ok();
        assert_eq!(
            changes(&lab, &format!("{run}-a1")),
            format!("A {directory}/new")
        );
    }
}

#[test]
fn a_bare_repository_and_the_variables_of_a_hook() {
    let lab = lab_with_repo();
    sh(&lab, "git clone -q --bare . ../bare.git");
    let run = lab.attempt("--run-id x --repo ../bare.git", EDIT);
    run.env("GIT_DIR", ".git")
        .env("GIT_INDEX_FILE", ".git/index")
        .run()
        .ok();
    lab.ams("merge x-a1").run().ok();
    assert_eq!(
        sh(
            &lab,
            "git -C ../bare.git show HEAD:new.txt; git status --porcelain"
        ),
        "new"
    );
    assert_eq!(branches(&lab), 0);
}

#[test]
fn an_attempt_can_fetch_and_build_on_what_it_fetched() {
    let lab = lab_with_repo();
    let forge = lab.forge("acme/shop.git");
    lab.git(["remote", "add", "origin", "https://git.test/acme/shop.git"]);
    sh(
        &lab,
        &format!(
            "git clone -q {} ../other; cd ../other; echo up > stream; git add .; git commit -qm up
         git tag v2; git push -q https://git.test/acme/shop.git main v2",
            forge.display()
        ),
    );
    work(
        &lab,
        "x",
        "git fetch -q origin; git merge -q origin/main; touch work",
    )
    .never("refs/ams");
    assert_eq!(changes(&lab, "x-a1"), "A stream,A work");
    assert_eq!(lab.git(["for-each-ref", "refs/remotes", "refs/tags"]), "");
}

#[test]
fn lfs_files_come_whole_and_go_back_as_pointers() {
    let lab = lab_with_repo();
    sh(&lab, "git lfs install --local; git lfs track '*.bin'");
    lab.commit(&[("old.bin", "old contents\n"), ("absent.bin", "absent\n")]);
    let server = lab.tcp(lab::Side::Server, "198.51.100.13:80");
    lab.commit(&[(".lfsconfig", "[lfs]\nurl = http://198.51.100.13/\n")]);
    sh(&lab, "rm $(grep -rl absent .git/lfs/objects)");
    let script = "cat old.bin absent.bin; echo one > one.bin; git add one.bin; git commit -qm one
                  echo two > one.bin; echo three > new.bin";
    work(&lab, "x", script).prints("old contents\nversion https");
    assert_eq!(changes(&lab, "x-a1"), "A new.bin,A one.bin");
    assert!(saved(&lab, "x-a1", "new.bin").contains("oid sha256:"));
    assert_eq!(server.arrivals(), 0);
    lab.ams("merge").run().ok();
    assert_eq!(
        sh(
            &lab,
            "cat one.bin new.bin; git checkout -q HEAD~1; cat one.bin"
        ),
        "two\nthree\none"
    );
}

#[test]
fn submodules_are_checked_out_and_their_work_is_saved() {
    let lab = lab_with_repo();
    sh(&lab, "git init -q ../lib; cd ../lib; echo lib > file; git add .; git commit -qm lib; cd ../work
              for path in deps/lib unused; do git -c protocol.file.allow=always submodule -q add ../lib $path; done
              git commit -qm submodules; git submodule -q deinit unused");
    let idle = work(
        &lab,
        "x",
        "cat deps/lib/file; git -C deps/lib log --format=%s; git status --porcelain",
    );
    assert_eq!(
        (idle.text().as_str(), &idle.record()["branch"]),
        ("lib\nlib", &Value::Null)
    );
    work(
        &lab,
        "x",
        "echo changed > deps/lib/file; echo stray > unused/file",
    )
    .says("/aside");
    assert_eq!(changes(&lab, "x-a2"), "M deps/lib");
    let commit = lab.git(["rev-parse", "ams/x-a2:deps/lib"]);
    assert_eq!(
        sh(
            &lab,
            &format!("cd deps/lib; git show {commit}:file; cat file")
        ),
        "changed\nlib"
    );
    assert_eq!(
        lab.read(lab.state().join("artifacts/x/x-a2/aside/unused/file")),
        "stray\n"
    );
    work(&lab, "x", "rm -rf deps");
    assert_eq!(changes(&lab, "x-a3"), "D deps/lib");
    lab.ams("discard x-a2").run().ok();
    assert_eq!(sh(&lab, "git -C deps/lib for-each-ref refs/heads/ams"), "");
    round_trip(&lab);
}

#[test]
fn a_remote_is_given_as_instead_of_rewrites_it() {
    let lab = lab_with_repo();
    lab.forge("acme/shop.git");
    sh(
        &lab,
        "git remote add origin forge:shop.git; git config url.https://other.test/.insteadOf forge
              git config url.https://me:hunter2@git.test/acme/.insteadOf forge:",
    );
    work(&lab, "x", "git fetch -q origin; cat .git/config")
        .prints("https://git.test/acme/shop.git")
        .never("hunter2");
}
