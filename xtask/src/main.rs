//! Builds, tests, demonstrates and measures ams: `cargo xtask --help`.

mod apt;
mod archive;
mod bench;
mod cache;
mod demo;
mod docker;
mod ebpf;
mod freeze;
mod fuzz;
mod kernels;
mod lint;
mod needs;
mod package;
mod shell;
mod stress;
mod test;

use std::process::ExitCode;

use clap::Parser;

/// Builds, tests, demonstrates and measures ams.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Show ams at work in a lab of its own; needs no internet
    Demo,
    /// Install what the tests lack, gain root and run them
    Test(test::Options),
    /// Check the code's structure, the manual, formatting, clippy and the committed kernel programs
    Lint(lint::Options),
    /// Compile the kernel programs into the committed object
    BuildEbpf(ebpf::Options),
    /// Run the enforcement tests on Debian's older kernels under QEMU
    Kernels(kernels::Options),
    /// Install, upgrade and remove the .deb under a running systemd, in a guest
    Systemd(kernels::systemd::Options),
    /// Measure ams beside a bare process and four other sandboxes
    Bench(bench::Options),
    /// The benchmark's instruments, which it runs inside its labs
    #[command(hide = true, subcommand)]
    Probe(bench::Probe),
    /// Run many attempts while things break around them
    Stress(stress::Options),
    /// Fuzz the parsers
    Fuzz(fuzz::Options),
    /// Build the static binary and the .deb
    Package(package::Options),
    /// Keep what a release stores and promises, for the compatibility tests
    Freeze(freeze::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test(options) => test::run(&options),
        Task::Lint(options) => lint::run(&options),
        Task::BuildEbpf(options) => ebpf::run(&options),
        Task::Kernels(options) => kernels::run(&options),
        Task::Systemd(options) => kernels::systemd::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Probe(probe) => probe.run(),
        Task::Stress(options) => stress::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Package(options) => package::run(&options),
        Task::Freeze(options) => freeze::run(&options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
