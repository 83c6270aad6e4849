//! Building an earlier commit's `ams` into the cache of tools.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lab::release::cached_binary;

use crate::shell::{self, command};

/// The full id of a commit or tag.
pub fn resolve(name: &str) -> Result<String> {
    let mut parse = command("git", "rev-parse --quiet --verify --end-of-options");
    shell::read(parse.arg(format!("{name}^{{commit}}"))).with_context(|| {
        format!(
            "the history of this checkout lacks the release {name}: use a full clone, or \
             `git fetch --unshallow`"
        )
    })
}

/// It is a debug build, since only that can be killed at a named step.
pub fn build(commit: &str) -> Result<PathBuf> {
    let binary = cached_binary(commit);
    let directory = binary.parent().context("the cache has no name")?;
    fs::create_dir_all(directory)?;
    let lock = File::open(directory)?;
    lock.lock()?;
    if binary.exists() {
        return Ok(binary);
    }
    resolve(commit)?;
    eprintln!("building the release {commit}");
    let source = directory.join("source");
    // An interrupted build may have left it.
    if source.exists() {
        fs::remove_dir_all(&source)?;
    }
    let target = source.join("target");
    fs::create_dir_all(&target)?;
    let archive = source.join("source.tar");
    shell::run(command("git", "archive -o").arg(&archive).arg(commit))?;
    shell::run(command("tar", "-xf source.tar").current_dir(&source))?;
    copy_dependencies(&target.join("debug"))?;
    // As in `shell::debug_ams`, the whole workspace is named so that dependencies get the same features.
    let mut build = shell::cargo("build --locked --workspace --bin ams --target-dir");
    build.arg(&target).env("CARGO_INCREMENTAL", "0");
    shell::run(build.current_dir(&source))?;
    fs::rename(target.join("debug/ams"), &binary)?;
    fs::remove_dir_all(&source)?;
    Ok(binary)
}

/// Gives the build what today's build has compiled. They are copies, since cargo rewrites some of
/// its files in place.
fn copy_dependencies(into: &Path) -> Result<()> {
    let today = shell::debug_ams()?;
    for part in [".fingerprint", "build", "deps"] {
        let (from, to) = (today.with_file_name(part), into.join(part));
        fs::create_dir_all(&to)?;
        let mut names = Vec::new();
        for entry in fs::read_dir(&from).into_iter().flatten() {
            let name = entry?.file_name().to_string_lossy().into_owned();
            // Cargo judges the project's own crates by time, and would take today's for the release's.
            let is_own = name.trim_start_matches("lib").starts_with("ams");
            let is_program = part == "deps" && !name.contains('.');
            if !is_own && !is_program {
                names.push(name);
            }
        }
        if !names.is_empty() {
            let mut copy = command("cp", "-a --reflink=auto -t");
            shell::run(copy.arg(&to).args(names).current_dir(&from))?;
        }
    }
    Ok(())
}
