//! `cargo xtask test`: from a fresh machine to a result.

use std::process::Command;

use anyhow::{Result, anyhow};

use crate::needs::{self, Need, need};
use crate::{apt, docker, ebpf, shell};

/// The real programs that tests run inside and beside attempts.
const PROGRAMS: &[Need] = &[
    needs::BINUTILS,
    needs::STATIC_BUSYBOX,
    need("apparmor", "apparmor_parser", "apparmor_parser --version"),
    need("ccache", "ccache", "ccache --version").at_least(&[4]),
    need("chromium", "Chromium", "chromium --version"),
    need(
        "gcc",
        "a C compiler that makes shared libraries",
        "echo 'int n;' > n.c; cc -shared -fPIC n.c",
    ),
    need("git-crypt", "git-crypt", "git-crypt --version"),
    need("git-lfs", "git-lfs", "git lfs version"),
    need(
        "golang-go",
        "Go with its compiler and library",
        r#"go tool compile -V; test -d "$(go env GOROOT)/src/net""#,
    ),
    need("gradle", "Gradle", "command -v gradle"),
    need(
        "libc6-dev",
        "a static glibc to link against",
        "echo 'int main(void) {}' > main.c; cc -static main.c",
    ),
    need("maven", "Maven", "command -v mvn"),
    need(
        "musl-tools",
        "musl-gcc with a static musl",
        "echo 'int main(void) {}' > main.c; musl-gcc -static main.c",
    ),
    // The first whose rules can say `th dport`.
    need("nftables", "nft", "nft --version").at_least(&[0, 9, 2]),
    need("openssl", "the openssl program", "openssl version"),
    need(
        "perl-base",
        "Perl with unix sockets",
        "perl -MIO::Socket::UNIX -e 1",
    ),
    // The first that logs in to a server with SCRAM.
    need("pgbouncer", "PgBouncer", "pgbouncer --version").at_least(&[1, 11]),
    need("ruby-bundler", "Ruby with Bundler", "bundle --version"),
    // The first with full support for cgroup v2.
    need("runc", "runc", "runc --version").at_least(&[1, 0]),
    need("sccache", "sccache", "sccache --version"),
    need(
        "squid",
        "squid with basic authentication",
        "squid -v > built; test -z \"$(grep -E \"disable-auth(-basic)?'\" built)\"",
    ),
    need("zsh", "zsh", "zsh -fc true"),
];

/// Debian 12 has neither, and few tests need them. So the others run without them, and those fail.
const NEWER_PROGRAMS: &[Need] = &[
    need(
        "git",
        "git 2.45 or later, for the test of reftable repositories",
        "PATH=/usr/local/bin:$PATH git init --ref-format=reftable",
    ),
    need(
        "nodejs",
        "Node.js, for the browser tests of the report",
        "node --version",
    )
    .at_least(&[20]),
];

/// The unit tests, and the suites, which cargo builds only when they are named. Not `--tests`:
/// it overrides `--test`, and would leave every suite out.
const EVERY_TARGET: &[&str] = &["--lib", "--bins", "--test", "*"];

/// ams-agent ignores the unit tests that need PostgreSQL or root, so that anyone can run a plain
/// `cargo test`. This runs them. The suites' ignored tests need a guest or a live account, and stay out.
const WITH_IGNORED_UNIT_TESTS: &str =
    r#"if [ "$CARGO_PKG_NAME" = ams-agent ]; then set -- "$@" --include-ignored; fi; exec "$@""#;

#[derive(clap::Args)]
pub struct Options {
    /// For `cargo test`, such as `--test egress` or part of a test's name
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

impl Options {
    /// `cargo test`, with `words` and then the caller's arguments.
    fn cargo_test(&self, words: &[&str]) -> Command {
        let mut test = shell::cargo("test --locked --workspace");
        if !self.names_targets() {
            test.args(EVERY_TARGET);
        }
        test.args(words).args(&self.arguments);
        test
    }

    fn names_targets(&self) -> bool {
        let selectors = [
            "--test",
            "--tests",
            "--lib",
            "--bin",
            "--bins",
            "--doc",
            "--all-targets",
        ];
        (self.arguments.iter().take_while(|word| *word != "--"))
            .filter_map(|word| word.split('=').next())
            .any(|flag| selectors.contains(&flag))
    }

    /// What cargo puts before each test program.
    fn runner(&self) -> Vec<String> {
        let mut words = Vec::new();
        // The harness refuses a second flag about ignored tests.
        let is_about_ignored = |word: &String| word == "--ignored" || word == "--include-ignored";
        if !self.arguments.iter().any(is_about_ignored) {
            words.extend(["sh", "-c", WITH_IGNORED_UNIT_TESTS, "sh"].map(String::from));
        }
        words.extend(shell::root_prefix());
        words
    }
}

pub fn run(options: &Options) -> Result<()> {
    ebpf::check()?;
    // Asks for the password now, before the build's output can bury the prompt.
    shell::run(&mut shell::as_root("true"))?;
    std::thread::scope(|scope| {
        let installing = scope.spawn(install);
        shell::debug_ams()?;
        shell::run(&mut options.cargo_test(&["--no-run"]))?;
        installing
            .join()
            .map_err(|_| anyhow!("the installation panicked"))?
    })?;
    crate::freeze::install_releases()?;
    let runner = format!(
        "target.'cfg(unix)'.runner={}",
        serde_json::json!(options.runner())
    );
    let mut test = options.cargo_test(&["--no-fail-fast", "--config", &runner]);
    // Tests mostly wait for other processes, so more of them than cores can run.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        let cores = std::thread::available_parallelism()?.get();
        test.env("RUST_TEST_THREADS", (cores * 2).min(16).to_string());
    }
    let lacking = needs::unmet(NEWER_PROGRAMS)?;
    let result = shell::run(&mut test);
    if result.is_err() && !lacking.is_empty() {
        eprintln!(
            "xtask: some tests cannot pass without newer programs:{}",
            needs::list(&lacking)
        );
    }
    result
}

fn install() -> Result<()> {
    apt::install(&[
        needs::LAB,
        needs::DISK,
        needs::NODE,
        needs::POSTGRES,
        needs::PYTHON,
        PROGRAMS,
    ])?;
    docker::unpack()?;
    lab::tools::FOR_TESTS
        .iter()
        .try_for_each(|tool| tool.install().map(drop))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(line: &str) -> Options {
        let arguments = line.split_whitespace().map(String::from).collect();
        Options { arguments }
    }

    #[test]
    fn every_suite_runs_unless_the_caller_names_targets() {
        for (line, is_everything) in [
            ("", true),
            ("quic -- --test-threads 1", true),
            ("--test egress quic", false),
            ("--test=egress", false),
            ("ledger --lib", false),
        ] {
            let test = options(line).cargo_test(&[]);
            assert_eq!(
                test.get_args().any(|word| word == "*"),
                is_everything,
                "{line}"
            );
        }
    }

    #[test]
    fn only_the_agents_ignored_tests_are_included() {
        for (package, expected) in [
            ("ams-agent", "name --include-ignored"),
            ("ams-tests", "name"),
        ] {
            let mut sh = shell::command("sh", "-c");
            sh.args([WITH_IGNORED_UNIT_TESTS, "sh", "echo", "name"]);
            assert_eq!(
                shell::read(sh.env("CARGO_PKG_NAME", package)).unwrap(),
                expected
            );
        }
    }
}
