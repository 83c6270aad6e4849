//! `cargo xtask lint`: rustfmt and clippy on all three workspaces, with warnings denied.

use anyhow::Result;

use crate::ebpf;
use crate::shell::{self, cargo, project};

pub fn run() -> Result<()> {
    ebpf::check()?;
    // The kernel programs are checked for this machine, which takes no tool beyond clippy.
    let workspaces = [
        (".", "--workspace --all-targets"),
        ("ams-ebpf", "--release"),
        ("fuzz", "--all-targets"),
    ];
    for (directory, selection) in workspaces {
        let directory = project().join(directory);
        shell::run(cargo("fmt --all --check").current_dir(&directory))?;
        let mut clippy = cargo("clippy --locked --target-dir");
        clippy
            .arg(project().join("target"))
            .args(selection.split(' '));
        shell::run(
            clippy
                .args(["--", "-D", "warnings"])
                .current_dir(&directory),
        )?;
    }
    Ok(())
}
