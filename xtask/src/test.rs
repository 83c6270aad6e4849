//! `cargo xtask test`: from a fresh machine to a result.

use anyhow::{Result, anyhow};

use crate::apt::{self, Need};
use crate::{ebpf, shell};

/// The real programs that tests run inside and beside attempts.
const PROGRAMS: &[Need] = &[
    ("binutils", "readelf"),
    ("busybox-static", "busybox"),
    ("chromium", "chromium"),
    ("git-lfs", "git-lfs"),
    ("golang-go", "go"),
    ("musl-tools", "musl-gcc"),
    ("nftables", "nft"),
    ("pgbouncer", "pgbouncer"),
    ("runc", "runc"),
    ("squid", "squid"),
    ("zsh", "zsh"),
];

#[derive(clap::Args)]
pub struct Options {
    /// For `cargo test`, such as `--test egress` or part of a test's name
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    ebpf::check()?;
    // Asks for the password now, before the build's output can bury the prompt.
    shell::run(&mut shell::as_root("true"))?;
    std::thread::scope(|scope| {
        let installing = scope.spawn(install);
        shell::debug_ams()?;
        shell::run(shell::cargo("test --locked --workspace --no-run").args(&options.arguments))?;
        installing
            .join()
            .map_err(|_| anyhow!("the installation panicked"))?
    })?;
    let runner = format!(
        "target.'cfg(unix)'.runner={}",
        serde_json::json!(shell::root_prefix())
    );
    let mut test = shell::cargo("test --locked --workspace --no-fail-fast --config");
    // Tests mostly wait for other processes, so more of them than cores can run.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        let cores = std::thread::available_parallelism()?.get();
        test.env("RUST_TEST_THREADS", (cores * 2).min(16).to_string());
    }
    shell::run(test.arg(runner).args(&options.arguments))
}

fn install() -> Result<()> {
    apt::install(&[apt::LAB, apt::NODE, apt::POSTGRES, apt::PYTHON, PROGRAMS])?;
    lab::tools::FOR_TESTS
        .iter()
        .try_for_each(|tool| tool.install().map(drop))
}
