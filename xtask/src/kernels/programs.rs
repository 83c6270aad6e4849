//! Building ams and the test suites for a guest.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::architecture::Architecture;
use crate::ebpf;
use crate::shell::{self, command, project};

pub fn ams(architecture: Architecture) -> Result<PathBuf> {
    let mut build = cargo(architecture, shell::BUILD_AMS)?;
    shell::programs_of(&mut build, ["ams"]).map(|[ams]| ams)
}

/// Puts each suite into `directory`, under its name.
pub fn add_suites<const N: usize>(
    architecture: Architecture,
    suites: [&str; N],
    directory: &Path,
) -> Result<()> {
    let mut build = cargo(architecture, "test --locked --workspace --no-run")?;
    build.args(suites.map(|suite| format!("--test={suite}")));
    std::fs::create_dir(directory)?;
    for (suite, program) in suites.iter().zip(shell::programs_of(&mut build, suites)?) {
        std::fs::copy(program, directory.join(suite))?;
    }
    Ok(())
}

/// A guest reads every page through emulated I/O.
pub fn strip(architecture: Architecture, from: &Path, to: &Path) -> Result<()> {
    let strip = match architecture {
        Architecture::Amd64 => "strip",
        Architecture::Arm64 => "aarch64-linux-gnu-strip",
    };
    shell::run(command(strip, "-o").args([to, from]))
}

fn cargo(architecture: Architecture, words: &str) -> Result<Command> {
    let mut cargo = shell::cargo(words);
    if architecture == Architecture::Arm64 {
        // The library is built from its source, which needs no rustup. Build scripts watch
        // RUSTC_BOOTSTRAP, so in the usual directory they would run again at every change of it.
        cargo
            .args(["--target=aarch64-unknown-linux-gnu", "-Zbuild-std"])
            .env("CARGO_TARGET_DIR", project().join("target/arm64"))
            .env(
                "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
                "aarch64-linux-gnu-gcc",
            )
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", ebpf::library_source()?);
    }
    Ok(cargo)
}
