//! `cargo xtask test`: from a fresh machine to a result.

use anyhow::{Result, anyhow};

use crate::needs::{self, Need, need};
use crate::{apt, ebpf, shell};

/// The real programs that tests run inside and beside attempts.
const PROGRAMS: &[Need] = &[
    needs::BINUTILS,
    needs::STATIC_BUSYBOX,
    need("chromium", "Chromium", "chromium --version"),
    need(
        "gcc",
        "a C compiler that makes shared libraries",
        "echo 'int n;' > n.c; cc -shared -fPIC n.c",
    ),
    need("git-lfs", "git-lfs", "git lfs version"),
    need(
        "golang-go",
        "Go with its compiler and library",
        r#"go tool compile -V; test -d "$(go env GOROOT)/src/net""#,
    ),
    need(
        "libc6-dev",
        "a static glibc to link against",
        "echo 'int main(void) {}' > main.c; cc -static main.c",
    ),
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
    // The first with full support for cgroup v2.
    need("runc", "runc", "runc --version").at_least(&[1, 0]),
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
    crate::freeze::install_releases()?;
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
    let lacking = needs::unmet(NEWER_PROGRAMS)?;
    let result = shell::run(test.arg(runner).args(&options.arguments));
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
        needs::NODE,
        needs::POSTGRES,
        needs::PYTHON,
        PROGRAMS,
    ])?;
    lab::tools::FOR_TESTS
        .iter()
        .try_for_each(|tool| tool.install().map(drop))
}
