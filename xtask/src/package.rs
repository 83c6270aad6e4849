//! `cargo xtask package`: a static binary, and a .deb that holds it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{cargo, command, project, read, run as execute};

#[derive(clap::Args)]
pub struct Options {
    /// Do not optimise, and so reuse what the tests have compiled
    #[arg(long)]
    dev: bool,
    /// Where the files go [default: target/package]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub struct Packages {
    pub ams: PathBuf,
    pub deb: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    let Packages { ams, deb } = build(options.dev, options.out.as_deref())?;
    println!("{}\n{}", ams.display(), deb.display());
    Ok(())
}

pub fn build(dev: bool, out: Option<&Path>) -> Result<Packages> {
    let metadata = read(&mut cargo("metadata --no-deps --format-version=1"))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let target = metadata["target_directory"].as_str();
    let target = Path::new(target.context("cargo names no target directory")?);
    let out = std::path::absolute(out.unwrap_or(&target.join("package")))?;
    let ams = out.join("ams");
    place(&link_statically(target, dev)?, &ams, "755")?;
    let deb = make_deb(&ams, project(), &out)?;
    Ok(Packages { ams, deb })
}

/// Against glibc, which needs no second Rust target. Only the link differs from an ordinary build,
/// so the two share what they compile, and the result goes to a directory of its own.
fn link_statically(target: &Path, dev: bool) -> Result<PathBuf> {
    let (profile, directory) = if dev {
        ("dev", "debug")
    } else {
        ("release", "release")
    };
    let mut build = cargo("rustc --locked --package ams-agent --bin ams --profile");
    build.args([
        profile,
        "--",
        "-Ctarget-feature=+crt-static",
        "-Cstrip=symbols",
    ]);
    build.env("CARGO_BUILD_BUILD_DIR", target);
    execute(build.env("CARGO_TARGET_DIR", target.join("static")))?;
    let ams = target.join("static").join(directory).join("ams");
    let headers = read(command("readelf", "--program-headers --dynamic").arg(&ams))?;
    ensure!(
        !headers.contains("INTERP") && !headers.contains("NEEDED"),
        "{} needs shared libraries",
        ams.display()
    );
    Ok(ams)
}

/// `source` is the top of the checkout that `ams` was built from.
pub fn make_deb(ams: &Path, source: &Path, out: &Path) -> Result<PathBuf> {
    let stage = tempfile::tempdir()?;
    let root = stage.path().join("root");
    place(ams, &root.join("usr/bin/ams"), "755")?;
    for (from, to, mode) in [
        (
            "packaging/ams.service",
            "usr/lib/systemd/system/ams.service",
            "644",
        ),
        ("packaging/debian/postinst", "DEBIAN/postinst", "755"),
        ("packaging/debian/prerm", "DEBIAN/prerm", "755"),
    ] {
        place(&source.join(from), &root.join(to), mode)?;
    }
    // The first release had none.
    let profile = source.join("packaging/apparmor/ams");
    if profile.try_exists()? {
        place(&profile, &root.join("usr/share/ams/apparmor/ams"), "644")?;
    }
    let write = |to: &str, text: String| {
        let draft = stage.path().join("draft");
        fs::write(&draft, text + "\n")?;
        place(&draft, &root.join(to), "644")
    };
    for (words, to) in [
        ("man", "man/man1/ams.1"),
        ("completions bash", "bash-completion/completions/ams"),
        ("completions zsh", "zsh/vendor-completions/_ams"),
        ("completions fish", "fish/vendor_completions.d/ams.fish"),
    ] {
        write(&format!("usr/share/{to}"), read(&mut command(ams, words))?)?;
    }
    let printed = read(&mut command(ams, "--version"))?;
    let version = printed.split(' ').nth(1).context("ams has no version")?;
    let architecture = read(&mut command("dpkg", "--print-architecture"))
        .context("the static binary is made, but the .deb needs dpkg")?;
    let control = fs::read_to_string(source.join("packaging/debian/control"))?;
    let size = fs::metadata(ams)?.len() >> 10;
    write(
        "DEBIAN/control",
        format!(
            "{control}Version: {version}\nArchitecture: {architecture}\nInstalled-Size: {size}"
        ),
    )?;
    let deb = out.join(format!("ams_{version}_{architecture}.deb"));
    read(command("dpkg-deb", "--root-owner-group -Zgzip --build").args([&root, &deb]))?;
    Ok(deb)
}

/// The modes of the file and of new directories do not depend on the caller's umask.
fn place(from: &Path, to: &Path, mode: &str) -> Result<()> {
    execute(command("install", "-D -m").arg(mode).args([from, to]))
}
