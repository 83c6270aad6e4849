//! End-to-end tests: workspaces, records, merging and reclaiming.

mod bad_input;
mod checks;
mod collecting;
mod commands;
mod comparing;
mod continuing;
mod discarding;
mod durability;
mod endings;
mod filters;
mod ignored_files;
mod kills;
mod landing;
mod live;
mod manifests;
mod merging;
mod planted;
mod pool;
mod pushing;
mod random_git;
mod remnants;
mod repositories;
mod saving;
mod shared_ledger;
mod squashing;
mod submodules;
mod unsaved;
mod untrusted;
mod upkeep;
mod workspaces;

use lab::{Lab, Running};
use serde_json::Value;

/// Edits a tracked file and adds a new one.
const EDIT: &str = "echo edited > README.md; echo new > new.txt";

fn lab_with_repo() -> Lab {
    let lab = Lab::new();
    lab.repo();
    lab
}

/// Runs a script in the caller's checkout, stopping at the first failure.
#[track_caller]
fn sh(lab: &Lab, script: &str) -> String {
    lab.sh(&format!("set -e; {script}")).run().ok().text()
}

/// Runs a script as the attempt `{run}-aN`, stopping at the first failure.
#[track_caller]
fn work(lab: &Lab, run: &str, script: &str) -> lab::Output {
    lab.attempt(&format!("--run-id {run}"), &format!("set -e; {script}"))
        .run()
        .ok()
}

/// Has the caller's git sign with a new ssh key, and returns that key's text.
fn sign_commits(lab: &Lab) -> String {
    sh(
        lab,
        r#"mkdir -p ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/signing; echo "* $(cat ~/.ssh/signing.pub)" > ~/signers
        git config --global gpg.format ssh; git config --global user.signingkey ~/.ssh/signing
        git config --global gpg.ssh.allowedSignersFile ~/signers; git config --global commit.gpgsign true
        sed -n 5p ~/.ssh/signing"#,
    )
}

/// An attempt that has run `script`, and ends when it is sent a line.
#[track_caller]
fn waiting(lab: &Lab, options: &str, script: &str) -> Running {
    let running = lab
        .attempt(options, &format!("{script}; echo ready; read line"))
        .spawn();
    running.wait_for_stdout("ready");
    running
}

#[track_caller]
fn record(lab: &Lab, id: &str) -> Value {
    lab.ams(&format!("show --json {id}")).run().ok().json()
}

/// A file on an attempt's branch.
#[track_caller]
fn saved(lab: &Lab, id: &str, file: &str) -> String {
    lab.git(["show", &format!("ams/{id}:{file}")])
}

/// What an attempt's branch changes, as `A new.txt,M README.md`.
#[track_caller]
fn changes(lab: &Lab, id: &str) -> String {
    let listed = lab.git([
        "diff",
        "--name-status",
        "--no-renames",
        &format!("HEAD...ams/{id}"),
    ]);
    let mut lines: Vec<_> = listed.lines().map(|line| line.replace('\t', " ")).collect();
    lines.sort();
    lines.join(",")
}

#[track_caller]
fn assert_edit_saved(lab: &Lab, id: &str) {
    assert_eq!(
        [saved(lab, id, "README.md"), saved(lab, id, "new.txt")],
        ["edited", "new"]
    );
    assert_eq!(record(lab, id)["branch"], format!("ams/{id}"));
}

/// Every object of the real repository, whether or not a ref reaches it.
fn all_objects(lab: &Lab) -> String {
    sh(
        lab,
        "git cat-file --batch-all-objects --batch | tr -cd '\\n[:print:]'",
    )
}

fn branches(lab: &Lab) -> usize {
    lab.git(["for-each-ref", "refs/heads/ams"]).lines().count()
}

/// The entries of a directory of the state.
fn entries(lab: &Lab, area: &str) -> Vec<String> {
    let found = std::fs::read_dir(lab.state().join(area))
        .into_iter()
        .flatten();
    found
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

/// No process, cgroup, workspace, scratch directory or lock is left.
#[track_caller]
fn assert_tidy(lab: &Lab) {
    lab.assert_clean();
    for area in ["workspaces", "live", "tmp"] {
        assert_eq!(entries(lab, area), [""; 0], "in {area}");
    }
    assert_eq!(
        sh(
            lab,
            r#"find . "$AMS_STATE_DIR" /tmp/ -name '*.lock' -o -name '*.keep' -o -name 'ams-*'"#
        ),
        ""
    );
}
