//! `cargo xtask systemd`: `tests/host/systemd.rs`, in a guest that boots systemd.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use lab::release::Release;

use super::architecture::Architecture::Amd64;
use super::system::System;
use super::{guest, programs};
use crate::shell::{self, command};
use crate::{freeze, package};

#[derive(clap::Args)]
pub struct Options {
    /// The kernel series
    #[arg(default_values = ["6.1"])]
    series: Vec<String>,
    /// Upgrade to the unoptimised package, which reuses what the tests have compiled
    #[arg(long)]
    dev: bool,
}

pub fn run(options: &Options) -> Result<()> {
    guest::install_needs(Amd64)?;
    let system = System::with_systemd()?;
    let directory = tempfile::tempdir()?;
    let share = directory.path();
    package_first_release(&share.join("first.deb"))?;
    let present = package::build(options.dev, None)?;
    fs::copy(present.deb, share.join("present.deb"))?;
    fs::copy(present.ams, share.join("ams"))?;
    programs::add_suites(Amd64, ["host"], &share.join("suites"))?;
    fs::write(share.join("filter"), "systemd::")?;
    fs::write(share.join("tests.service"), include_str!("tests.service"))?;
    guest::test_each(&options.series, &system, share)
}

/// From the binary that the compatibility tests use, and that commit's unit and scripts.
fn package_first_release(to: &Path) -> Result<()> {
    let releases = Release::all();
    let commit = releases.first().context("no release is frozen")?.commit();
    let directory = tempfile::tempdir()?;
    let source = directory.path();
    let (ams, archive) = (source.join("ams"), source.join("packaging.tar"));
    programs::strip(Amd64, &freeze::binary::build(&commit)?, &ams)?;
    let mut export = command("git", "archive -o");
    shell::run(export.arg(&archive).args([&commit, "packaging"]))?;
    shell::run(command("tar", "-xf").arg(&archive).current_dir(source))?;
    fs::copy(package::make_deb(&ams, source, source)?, to)?;
    Ok(())
}
