//! `cargo xtask fuzz`: runs the targets of `fuzz/`, one after another.

use std::fs;

use anyhow::{Result, ensure};
use lab::tools::{Source, Tool};

use crate::apt;
use crate::needs::{Need, need};
use crate::shell::{self, command, project};

const CARGO_FUZZ: Tool = Tool {
    name: "cargo-fuzz",
    source: Source::Cargo,
    packages: &["cargo-fuzz@0.13.2", "--locked", "--debug"],
};
/// The parsers are safe Rust, so a sanitizer would add only the need for a nightly compiler.
const BUILD: &str = "--dev --sanitizer none";
/// An input that takes 10 s is a finding. The largest input is past the largest parser's limit.
const LIMITS: &str = "-timeout=10 -max_len=70000 -verbosity=0 -print_final_stats=1";

/// libFuzzer is built from source.
const COMPILER: Need = need(
    "g++",
    "a C++17 compiler with its library",
    "echo '#include <optional>\nint main() { std::optional<int> none; }' > main.cc; c++ -std=c++17 main.cc",
);

#[derive(clap::Args)]
pub struct Options {
    /// The targets to run; by default, all
    targets: Vec<String>,
    /// How long to run each
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    apt::install(&[&[COMPILER]])?;
    let program = CARGO_FUZZ.install()?.join("bin/cargo-fuzz");
    let mut targets = options.targets.clone();
    if targets.is_empty() {
        let all = shell::read(&mut command(&program, "list"))?;
        targets.extend(all.lines().map(str::to_owned));
    }
    shell::run(&mut command(&program, &format!("build {BUILD}")))?;
    let mut failed = Vec::new();
    for target in targets {
        eprintln!("xtask: fuzzing {target} for {} s", options.seconds);
        // libFuzzer adds to the first directory, which git ignores.
        let [corpus, seeds] = ["corpus", "seeds"].map(|kind| format!("fuzz/{kind}/{target}"));
        fs::create_dir_all(project().join(&corpus))?;
        let time = format!("-max_total_time={}", options.seconds);
        let words = format!("run {BUILD} {target} {corpus} {seeds} -- {LIMITS} {time}");
        if !command(&program, &words).status()?.success() {
            failed.push(target);
        }
    }
    ensure!(
        failed.is_empty(),
        "{} failed: see the inputs under fuzz/artifacts/, and keep each as a test of its parser",
        failed.join(", ")
    );
    Ok(())
}
