//! `cargo xtask build-ebpf`: compiles the kernel programs into the committed object.
//!
//! The object is committed so that `cargo install` needs only stable Rust. A list of checksums
//! beside the sources ties it to them, so checking for a stale object needs no compiler.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lab::tools::{Source, Tool};
use sha2::{Digest, Sha256};

use crate::apt;
use crate::needs::need;
use crate::shell::{self, cargo, command, project};

const OBJECT: &str = "ams-agent/src/enforcer/root/programs.bpf.o";
const CHECKSUMS: &str = "ams-ebpf/checksums.sha256";
const SOURCES: &[&str] = &[
    "ams-ebpf/Cargo.toml",
    "ams-ebpf/Cargo.lock",
    "ams-ebpf/src",
    "ams-ebpf-common/Cargo.toml",
    "ams-ebpf-common/src",
];
/// Later versions need a system LLVM.
const LINKER: Tool = Tool {
    name: "bpf-linker",
    source: Source::Cargo,
    packages: &["bpf-linker@0.10.3", "--locked"],
};
const TARGET: &str = "bpfel-unknown-none";

#[derive(clap::Args)]
pub struct Options {
    /// Build nothing; fail if the sources have changed since the object was built
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.check {
        return check();
    }
    // The linker makes BTF out of DWARF, which is then dead weight for every start of ams.
    apt::install(&[&[need("elfutils", "eu-strip", "eu-strip --version")]])?;
    shell::run(
        command("eu-strip", "--strip-debug -o")
            .arg(OBJECT)
            .arg(compile()?),
    )?;
    fs::write(project().join(CHECKSUMS), checksums()?)?;
    eprintln!("xtask: wrote {OBJECT} and {CHECKSUMS}");
    Ok(())
}

pub fn check() -> Result<()> {
    let recorded = fs::read_to_string(project().join(CHECKSUMS)).unwrap_or_default();
    ensure!(
        recorded == checksums()?,
        "{OBJECT} is stale: run `cargo xtask build-ebpf`, and commit it with {CHECKSUMS}"
    );
    Ok(())
}

/// In the form that `sha256sum --check` reads.
fn checksums() -> Result<String> {
    let mut text = String::new();
    for file in sources()?
        .iter()
        .map(PathBuf::as_path)
        .chain([Path::new(OBJECT)])
    {
        let bytes = fs::read(project().join(file)).with_context(|| file.display().to_string())?;
        text += &format!(
            "{}  {}\n",
            hex::encode(Sha256::digest(bytes)),
            file.display()
        );
    }
    Ok(text)
}

fn sources() -> Result<Vec<PathBuf>> {
    let mut pending: Vec<PathBuf> = SOURCES.iter().map(PathBuf::from).collect();
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if project().join(&path).is_dir() {
            for entry in fs::read_dir(project().join(&path))? {
                pending.push(path.join(entry?.file_name()));
            }
        } else if path
            .extension()
            .is_some_and(|end| end == "rs" || end == "toml" || end == "lock")
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn compile() -> Result<PathBuf> {
    let (library, linker) = (library_source()?, LINKER.install()?.join("bin/bpf-linker"));
    let home = std::env::home_dir().unwrap_or_default().join(".cargo");
    let home = std::env::var_os("CARGO_HOME").map_or(home, PathBuf::from);
    let mut flags = vec![
        r#"--cfg=bpf_target_arch="x86_64""#.to_owned(),
        "-Cdebuginfo=2".into(),
        "-Clink-arg=--btf".into(),
        // 32-bit instructions, which Linux has had since 5.1, leave less to verify.
        "-Ctarget-cpu=v3".into(),
        format!("-Clinker={}", linker.display()),
    ];
    // The object keeps file names for the verifier's log; they must not be this machine's.
    let mut remap =
        |from: &Path, to| flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    remap(project(), "/ams");
    remap(&library, "/library");
    shell::run(cargo("fetch --quiet --locked").current_dir(project().join("ams-ebpf")))?;
    for registry in fs::read_dir(home.join("registry/src"))? {
        remap(&registry?.path(), "/crates");
    }
    let output = project().join("target/ebpf");
    let mut build = cargo(&format!(
        "build --locked --release --target {TARGET} -Z build-std=core"
    ));
    build
        .current_dir(project().join("ams-ebpf"))
        .env("CARGO_TARGET_DIR", &output)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &library);
    shell::run(&mut build)?;
    Ok(output.join(TARGET).join("release/ams-ebpf"))
}

/// The source of Rust's library, for targets that have no prebuilt copy here.
pub fn library_source() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let sysroot = PathBuf::from(shell::read(&mut command("rustc", "--print sysroot"))?);
    let cached = lab::tools::cache().join("rust-src");
    let find = || {
        [&sysroot, &cached]
            .map(|root| root.join(LIBRARY))
            .into_iter()
            .find(|path| path.is_dir())
    };
    if find().is_none() && shell::run(&mut command("rustup", "component add rust-src")).is_err() {
        let version = shell::read(&mut command("rustc", "--version"))?;
        let version = version.split(' ').nth(1).unwrap_or_default();
        let mut create = command(
            "micromamba",
            &format!("create -y -c conda-forge rust-src={version} -p"),
        );
        shell::run(create.arg(&cached)).context("neither rustup nor micromamba has rust-src")?;
    }
    find().context("rust-src is missing: run `rustup component add rust-src`")
}
