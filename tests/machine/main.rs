//! An attempt is the user's own machine: the same paths, tools and settings, and no credential.
//! The caller is an ordinary user, and the control is the same script outside ams.

mod caches;
mod credentials;
mod dependencies;
mod git;
mod javascript;
mod jvm;
mod languages;
mod paths;
mod refusals;

use lab::{Lab, Output};

/// A user with a repository at `~/src/app`, which `work` leads to.
fn lab() -> Lab {
    let lab = Lab::as_user();
    let checkout = lab.mkdir("home/src/app");
    std::fs::remove_dir(lab.work()).unwrap();
    std::os::unix::fs::symlink(checkout, lab.work()).unwrap();
    lab.repo();
    lab
}

#[track_caller]
fn outside(lab: &Lab, script: &str) -> String {
    lab.sh(&format!("set -e; {script}")).run().ok().text()
}

/// `no COMMAND` ends the script if the command succeeds, which `!` would not.
const STRICT: &str = r#"set -e; no() { if "$@"; then echo "could: $*"; exit 1; fi; }; "#;

#[track_caller]
fn inside(lab: &Lab, options: &str, script: &str) -> Output {
    lab.attempt(options, &format!("{STRICT}{script}"))
        .run()
        .ok()
}

/// The script prints the same in an attempt as it then does outside, and that holds `expected`.
#[track_caller]
fn as_outside(lab: &Lab, options: &str, script: &str, expected: &str) -> Output {
    let run = inside(lab, options, script)
        .prints(expected)
        .nothing_denied();
    assert_eq!(run.text(), outside(lab, script), "{run}");
    run
}

/// The files that an attempt's branch changes.
#[track_caller]
fn changed(lab: &Lab, run: &Output) -> String {
    match run.record()["branch"].as_str() {
        Some(branch) => lab.git(["diff", "--name-only", &format!("HEAD...{branch}")]),
        None => String::new(),
    }
}

fn downloads(lab: &Lab, host: &str, ending: &str) -> usize {
    let hits = lab.hits(host).into_iter();
    hits.filter(|hit| hit.method == "GET" && hit.status == 200 && hit.uri.ends_with(ending))
        .count()
}

/// Runs the script in two attempts that are both at work before either goes on to it.
#[track_caller]
fn side_by_side(lab: &Lab, options: &str, script: &str) -> [Output; 2] {
    let script = format!("set -e; echo ready; read go; {script}");
    let mut both = [(); 2].map(|()| lab.attempt(options, &script).spawn());
    both.iter()
        .for_each(|running| drop(running.wait_for_stdout("ready")));
    both.iter_mut().for_each(|running| running.send("go\n"));
    both.map(|running| running.wait().ok())
}
