//! `cargo xtask kernels`: the tests named `kernel_*`, on older kernels and other processors.

mod architecture;
mod guest;
mod image;
mod programs;
mod system;
pub mod systemd;

use std::fs;

use anyhow::Result;

use architecture::Architecture;
use system::System;

const SUITES: [&str; 4] = ["egress", "boundary", "host", "machine"];

#[derive(clap::Args)]
pub struct Options {
    /// The kernel series
    #[arg(default_values = ["6.1", "6.12"])]
    series: Vec<String>,
    /// Run the tests whose names contain this
    #[arg(long, default_value = "kernel_")]
    filter: String,
    /// The guests' processor
    #[arg(long, value_enum, default_value = "amd64")]
    arch: Architecture,
}

pub fn run(options: &Options) -> Result<()> {
    let architecture = options.arch;
    guest::install_needs(architecture)?;
    let system = System::like_this_machine(architecture)?;
    let share = tempfile::tempdir()?;
    let ams = programs::ams(architecture)?;
    programs::strip(architecture, &ams, &share.path().join("ams"))?;
    programs::add_suites(architecture, SUITES, &share.path().join("suites"))?;
    fs::write(share.path().join("filter"), &options.filter)?;
    guest::test_each(&options.series, &system, share.path())
}
