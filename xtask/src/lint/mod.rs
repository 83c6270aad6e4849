//! `cargo xtask lint`: the rules of docs/internals/architecture.md, `deny.toml`, and then rustfmt
//! and clippy on all three workspaces, with warnings denied.

mod cycles;
mod guarantees;
mod links;
mod printing;
mod privileged;
mod references;
mod scopes;
mod source;
#[cfg(test)]
mod test_support;
mod tree;
mod unsafe_code;

use anyhow::{Result, ensure};
use lab::tools::CARGO_DENY;

use self::tree::Tree;
use crate::ebpf;
use crate::shell::{self, cargo, project};

#[derive(clap::Args)]
pub struct Options {
    /// Check only the code's structure and the manual, which compiles nothing of ams
    #[arg(long)]
    structure: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let violations = violations(&Tree::at(project()))?;
    for violation in &violations {
        println!("{violation}");
    }
    if !options.structure {
        ebpf::check()?;
        dependencies()?;
        rustfmt_and_clippy()?;
    }
    ensure!(
        violations.is_empty(),
        "the structure checks found {} violations",
        violations.len()
    );
    Ok(())
}

fn violations(tree: &Tree) -> Result<Vec<String>> {
    let files = source::parse(tree)?;
    let references = references::find(&files);
    Ok([
        cycles::between_modules(&references),
        cycles::between_files(&references),
        unsafe_code::check(&files),
        printing::check(&references),
        privileged::check_imports(&references),
        privileged::check_size(tree, &files)?,
        links::check(tree)?,
        guarantees::check(tree)?,
    ]
    .concat())
}

fn dependencies() -> Result<()> {
    let deny = CARGO_DENY.install()?.join("prefix/bin/cargo-deny");
    let check = "--locked check --deny warnings licenses bans sources";
    shell::run(&mut shell::command(deny, check))
}

fn rustfmt_and_clippy() -> Result<()> {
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
