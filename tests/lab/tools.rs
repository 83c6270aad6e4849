//! Programs from npm, pip, conda-forge and cargo that tests use. Each is installed once, into a cache.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Lab, Side};

pub struct Tool {
    pub name: &'static str,
    pub source: Source,
    pub packages: &'static [&'static str],
}

pub enum Source {
    /// Installed into `node_modules`.
    Npm,
    /// Installed into a virtual environment.
    Pip,
    /// Downloaded only, for `pip install --no-index --find-links`.
    Wheels,
    /// Installed from conda-forge into `prefix`.
    Conda,
    /// Compiled into `bin`, with these arguments of `cargo install`.
    Cargo,
}

const fn tool(name: &'static str, source: Source, packages: &'static [&'static str]) -> Tool {
    Tool {
        name,
        source,
        packages,
    }
}

pub const CLAUDE: Tool = tool(
    "claude",
    Source::Npm,
    &["@anthropic-ai/claude-code@2.1.358"],
);
pub const CODEX: Tool = tool("codex", Source::Npm, &["@openai/codex@0.177.3"]);
pub const GEMINI: Tool = tool("gemini", Source::Npm, &["@google/gemini-cli@0.72.0"]);
pub const OPENCODE: Tool = tool("opencode", Source::Npm, &["opencode-ai@1.19.5"]);
pub const AIDER: Tool = tool("aider", Source::Pip, &["aider-chat==0.86.2"]);
pub const SRT: Tool = tool(
    "srt",
    Source::Npm,
    &["@anthropic-ai/sandbox-runtime@0.0.84"],
);
pub const SANDLOCK: Tool = tool(
    "sandlock",
    Source::Cargo,
    &["sandlock-cli@0.9.0", "--locked"],
);
pub const NONO: Tool = tool("nono", Source::Cargo, &["nono-cli@0.81.0"]);
/// The source of a real project with its tests, and what installs and runs them.
pub const CLICK_SOURCE: Tool = tool(
    "click-source",
    Source::Wheels,
    &[
        "click==8.3.1",
        "--no-binary=click",
        "flit_core<4",
        "pytest==8.4.2",
    ],
);
pub const CARGO_DENY: Tool = tool("cargo-deny", Source::Conda, &["cargo-deny=0.19.0"]);
pub const DRIZZLE: Tool = tool(
    "drizzle",
    Source::Npm,
    &[
        "drizzle-kit@0.31.11",
        "drizzle-orm@0.45.4",
        "pg@8.23.1",
        "@neondatabase/serverless@1.2.2",
        "ws@8.23.4",
    ],
);
pub const PRISMA: Tool = tool(
    "prisma",
    Source::Npm,
    &[
        "prisma@7.10.1",
        "@prisma/client@7.10.1",
        "@prisma/adapter-pg@7.10.1",
    ],
);
pub const POSTGRES_18: Tool = tool(
    "postgres-18",
    Source::Conda,
    &["postgresql=18.6", "pgvector=0.8.1"],
);
pub const PLAYWRIGHT: Tool = tool("playwright", Source::Npm, &["playwright-core@1.66.1"]);
pub const PNPM: Tool = tool("pnpm", Source::Npm, &["pnpm@12.31.0"]);
pub const PNPM_10: Tool = tool("pnpm-10", Source::Npm, &["pnpm@10.34.10"]);
pub const YARN: Tool = tool("yarn", Source::Npm, &["yarn@1.22.22"]);
pub const MISE: Tool = tool("mise", Source::Npm, &["mise@2026.9.15"]);
pub const UV: Tool = tool("uv", Source::Pip, &["uv==0.13.15"]);
pub const DJANGO: Tool = tool(
    "django",
    Source::Pip,
    &["django==5.2.20", "psycopg[binary]==3.3.11"],
);
pub const SCHEMATHESIS: Tool = tool(
    "schemathesis",
    Source::Pip,
    &["schemathesis==4.32.5", "hypothesis==6.179.0"],
);
pub const ACTIONLINT: Tool = tool(
    "actionlint",
    Source::Conda,
    &["actionlint=1.7.12", "shellcheck=0.11.0"],
);
/// GitHub's own renderer of Markdown, and a reader of YAML for tests.
pub const FORGE_FORMATS: Tool = tool(
    "forge-formats",
    Source::Pip,
    &["cmarkgfm==2025.10.22", "pyyaml==6.0.5"],
);
pub const PYTEST_WHEELS: Tool = tool("pytest-wheels", Source::Wheels, &["pytest==9.2.0"]);

/// What `cargo xtask test` installs before it gains root.
pub const FOR_TESTS: &[Tool] = &[
    CLAUDE,
    CODEX,
    GEMINI,
    OPENCODE,
    AIDER,
    DRIZZLE,
    PRISMA,
    POSTGRES_18,
    PLAYWRIGHT,
    PNPM,
    PNPM_10,
    YARN,
    MISE,
    UV,
    DJANGO,
    SCHEMATHESIS,
    ACTIONLINT,
    FORGE_FORMATS,
    PYTEST_WHEELS,
];

/// `AMS_TOOLS`, else `~/.cache/ams-tools`.
pub fn cache() -> PathBuf {
    std::env::var_os("AMS_TOOLS")
        .map(PathBuf::from)
        .unwrap_or_else(|| {
            std::env::home_dir()
                .expect("a home directory")
                .join(".cache/ams-tools")
        })
}

/// The directory `name` of the cache. `fill` runs under a lock, unless it last succeeded for the same
/// `parts`.
pub fn cached(
    name: &str,
    parts: &[&str],
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let directory = cache().join(name);
    fs::create_dir_all(&directory)?;
    let lock = File::open(&directory)?;
    lock.lock()?;
    let (stamp, wanted) = (directory.join("installed"), parts.join(" "));
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        fs::write(&stamp, "")?;
        fill(&directory)?;
        fs::write(stamp, wanted)?;
    }
    Ok(directory)
}

impl Tool {
    /// Conda's programs have their place compiled in, so it is one that every lab has to itself.
    fn conda_prefix(&self) -> PathBuf {
        Path::new("/run").join(self.name)
    }

    /// Installs it if the cache lacks it, and returns its directory there.
    pub fn install(&self) -> Result<PathBuf> {
        cached(self.name, self.packages, |directory| {
            self.install_in(directory)
        })
    }

    fn install_in(&self, directory: &Path) -> Result<()> {
        let wanted = self.packages.join(" ");
        eprintln!("installing {wanted}");
        let run = |program: &Path, line: &str, packages: &[&str]| {
            let mut command = Command::new(program);
            command
                .current_dir(directory)
                .args(line.split(' '))
                .args(packages);
            let output = command
                .output()
                .with_context(|| format!("cannot run {}", program.display()))?;
            ensure!(
                output.status.success(),
                "cannot install {wanted}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(())
        };
        let python = Path::new("/usr/bin/python3");
        match self.source {
            Source::Npm => run(
                "npm".as_ref(),
                "install --prefix . --no-audit --no-fund",
                self.packages,
            )?,
            Source::Wheels => run(python, "-m pip download --only-binary :all:", self.packages)?,
            Source::Cargo => run("cargo".as_ref(), "install --root .", self.packages)?,
            Source::Conda => run(
                "micromamba".as_ref(),
                &format!(
                    "create --yes --override-channels --channel conda-forge --prefix ./prefix --relocate-prefix {}",
                    self.conda_prefix().display()
                ),
                self.packages,
            )?,
            Source::Pip => {
                run(python, "-m venv .", &[])?;
                run(
                    &directory.join("bin/python3"),
                    "-m pip install",
                    self.packages,
                )?;
                make_movable(&directory.join("bin"))?;
            }
        }
        Ok(())
    }
}

/// pip's scripts name their interpreter by a path that the lab's users cannot reach.
fn make_movable(scripts: &Path) -> Result<()> {
    for entry in fs::read_dir(scripts)? {
        let path = entry?.path();
        let text = fs::read_to_string(&path).unwrap_or_default();
        if let Some((_, body)) = text
            .split_once('\n')
            .filter(|(first, _)| first.starts_with("#!"))
        {
            fs::write(path, format!("#!/usr/bin/env python3\n{body}"))?;
        }
    }
    Ok(())
}

impl Lab {
    /// Puts the toolchain that built the tests first on `PATH`.
    pub fn rust(&self) {
        let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
        let printed = Command::new(rustc).args(["--print", "sysroot"]).output();
        let sysroot = String::from_utf8(printed.unwrap().stdout).unwrap();
        self.add_to_path(self.expose(sysroot.trim(), "rust").join("bin"));
    }

    /// Shows a tool in the lab, puts its programs first on `PATH`, and returns its directory.
    pub fn tool(&self, tool: &Tool) -> PathBuf {
        let directory = self.expose(tool.install().unwrap(), tool.name);
        match tool.source {
            Source::Npm => self.add_to_path(directory.join("node_modules/.bin")),
            Source::Pip | Source::Cargo => self.add_to_path(directory.join("bin")),
            Source::Conda => {
                let prefix = tool.conda_prefix();
                self.on(Side::Client, || {
                    fs::create_dir(&prefix).unwrap();
                    rustix::mount::mount_bind(directory.join("prefix"), &prefix).unwrap();
                });
                self.add_to_path(prefix.join("bin"));
                return prefix;
            }
            Source::Wheels => {}
        }
        directory
    }
}
