//! Running cargo and other programs, and gaining root.

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Tells the copy of this program that runs as root that the set-up is done.
const PREPARED: &str = "AMS_XTASK_PREPARED";

/// The top of the checkout.
pub fn project() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.parent().unwrap_or(manifest)
}

/// `program` with the space-separated `words`, at the top of the checkout.
pub fn command(program: impl AsRef<OsStr>, words: &str) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(project())
        .args(words.split_whitespace());
    command
}

pub fn cargo(words: &str) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or("cargo".into()), words);
    // `cargo run` sets these for us. Build scripts watch them, and would all run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {}", line(command)))?;
    ensure!(status.success(), "{} failed ({status})", line(command));
    Ok(())
}

/// Runs a command that must succeed, and returns its trimmed output.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {}", line(command)))?;
    ensure!(
        output.status.success(),
        "{} failed ({})",
        line(command),
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    format!("`{}`", words.join(" "))
}

/// Runs `cargo` and returns the program that it built for each of the named targets.
pub fn programs_of<const N: usize>(
    cargo: &mut Command,
    targets: [&str; N],
) -> Result<[PathBuf; N]> {
    let messages = read(cargo.arg("--message-format=json-render-diagnostics"))?;
    let messages: Vec<Value> = messages.lines().flat_map(serde_json::from_str).collect();
    let mut programs = [const { PathBuf::new() }; N];
    for (program, target) in programs.iter_mut().zip(targets) {
        // A library and a binary may share a name, and a library's tests are a program too.
        let found = messages
            .iter()
            .filter(|message| {
                message["target"]["name"] == target && message["target"]["kind"][0] != "lib"
            })
            .find_map(|message| message["executable"].as_str());
        *program = found
            .with_context(|| format!("cargo built no {target}"))?
            .into();
    }
    Ok(programs)
}

/// The whole workspace is named so that the tests can share the build.
pub const BUILD_AMS: &str = "build --locked --workspace --bin ams";

/// The unoptimised `ams`.
pub fn debug_ams() -> Result<PathBuf> {
    programs_of(&mut cargo(BUILD_AMS), ["ams"]).map(|[ams]| ams)
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// The words that make what follows them run as root, with the caller's variables.
pub fn root_prefix() -> Vec<String> {
    let mut words = Vec::new();
    if !is_root() {
        words.extend(["sudo".into(), "--preserve-env".into()]);
    }
    let path = env::var("PATH").unwrap_or_default();
    let tools = lab::tools::cache();
    words.extend([
        "env".into(),
        format!("PATH={path}"),
        format!("AMS_TOOLS={}", tools.display()),
    ]);
    words
}

pub fn as_root(words: &str) -> Command {
    let prefix = root_prefix();
    let mut root = command(&prefix[0], "");
    root.args(&prefix[1..]).args(words.split_whitespace());
    root
}

/// Runs `prepare` as the caller, so that root owns nothing that it builds, and then starts this
/// task again as root, where this call returns at once. `prepare` gives the `ams` for the lab.
pub fn become_root(prepare: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
    if env::var_os(PREPARED).is_some() {
        return Ok(());
    }
    // Asked first: once a build has replaced the file, the kernel reports it as deleted.
    let this = env::current_exe()?;
    let ams = prepare()?;
    let mut again = as_root(&format!("{PREPARED}=1"));
    again
        .arg(format!("AMS_BIN={}", ams.display()))
        .arg(this)
        .args(env::args_os().skip(1));
    Err(again.exec()).context("the lab needs root, and sudo cannot be started")
}
