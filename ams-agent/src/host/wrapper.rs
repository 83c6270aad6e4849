//! What a wrapper does: it finds the real program, and becomes `ams run --here` of it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Access, access};

use crate::enforcer::root::is_inside_attempt;
use crate::sandbox::FAILED;

/// How every wrapper begins.
pub const MARK: &str = "#!/bin/sh\n# Written by `ams shim install`. Delete it to undo that.\n";
const NOT_FOUND: u8 = 127;
const NO_SANDBOX: &str = "--sandbox=danger-full-access";

/// `options` are for `ams run`. Returns only if the program could not be started, with the exit code.
pub fn exec(name: &str, options: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    let Some(real) = first_on_path(name, |path| !is_wrapper(path)) else {
        log::error!("{name} is on PATH only as a wrapper: install it, or add its directory");
        return NOT_FOUND;
    };
    let arguments = match name {
        "codex" => without_codex_sandbox(arguments),
        _ => arguments,
    };
    // An agent may start itself, or another, from inside its attempt. When in doubt, it is confined.
    let failed = if is_inside_attempt("self").unwrap_or(false) {
        Command::new(real).args(arguments).exec()
    } else {
        let run = |ams| {
            let mut run = Command::new(ams);
            run.args(["run", "--here"]).args(options);
            run.arg("--").arg(real).args(arguments).exec()
        };
        std::env::current_exe().map_or_else(|error| error, run)
    };
    log::error!("cannot start {name}: {failed}");
    FAILED
}

pub fn first_on_path(name: &str, wanted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let directories = std::env::var_os("PATH")?;
    let mut paths = std::env::split_paths(&directories).map(|directory| directory.join(name));
    let is_program = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    std::path::absolute(paths.find(|path| is_program(path) && wanted(path))?).ok()
}

pub fn is_wrapper(path: &Path) -> bool {
    let mut start = [0; MARK.len()];
    let mut read = || File::open(path).and_then(|mut file| file.read_exact(&mut start));
    path.is_file() && read().is_ok() && start == MARK.as_bytes()
}

/// codex's sandbox needs mounts, which Landlock forbids. The preset switches it off in codex's
/// settings, but an option would win over those.
fn without_codex_sandbox(arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut rest, mut kept, mut replaced) = (arguments.into_iter(), Vec::new(), false);
    while let Some(word) = rest.next() {
        match word.to_str().unwrap_or_default() {
            "--" => kept.extend([word].into_iter().chain(&mut rest)),
            option if names_sandbox(option, &mut rest) => {
                kept.extend((!replaced).then(|| NO_SANDBOX.into()));
                replaced = true;
            }
            _ => kept.push(word),
        }
    }
    if replaced {
        log::warn!("codex gets {NO_SANDBOX}, since ams confines it instead");
    }
    kept
}

/// Takes the option's value from `rest`, if it has one there.
fn names_sandbox(option: &str, rest: &mut impl Iterator<Item = OsString>) -> bool {
    let mode = option
        .strip_prefix("--sandbox")
        .or(option.strip_prefix("-s"));
    match mode.map(|mode| mode.trim_start_matches('=')) {
        Some("") => rest.next().is_some(),
        Some("read-only" | "workspace-write") => true,
        _ => option == "--full-auto",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_sandbox_is_replaced_and_nothing_else() {
        for (given, wanted) in [
            (
                "exec --json --sandbox workspace-write hi",
                "exec --json OFF hi",
            ),
            ("exec --sandbox=read-only hi", "exec OFF hi"),
            ("-s read-only --full-auto hi", "OFF hi"),
            ("-sworkspace-write", "OFF"),
            ("exec -- --sandbox read-only", "exec -- --sandbox read-only"),
            ("exec --sandboxed -small", "exec --sandboxed -small"),
        ] {
            let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
            let wanted = words(&wanted.replace("OFF", NO_SANDBOX));
            assert_eq!(without_codex_sandbox(words(given)), wanted);
        }
    }
}
