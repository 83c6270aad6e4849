//! Debian's packages of any architecture, fetched and unpacked without installing them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::apt::APT;
use crate::shell::{command, read, run};

/// apt with this machine's sources and a state of its own, in which nothing is installed.
pub struct Archive {
    state: TempDir,
}

impl Archive {
    pub fn open(architecture: &str) -> Result<Self> {
        ensure!(APT.is_met()?, "fetching Debian's packages needs {APT}");
        let state = tempfile::tempdir()?;
        for directory in ["lists/partial", "archives/partial"] {
            fs::create_dir_all(state.path().join(directory))?;
        }
        fs::write(state.path().join("status"), "")?;
        let directory = state.path().display();
        // The hooks would work on the machine's own state.
        let settings = format!(
            r#"#clear APT::Update;
            #clear APT::Architectures;
            APT {{ Architecture "{architecture}"; Architectures {{ "{architecture}"; }}; }};
            APT::Sandbox::User "root";
            Acquire::Languages "none";
            Dir::State "{directory}";
            Dir::State::status "{directory}/status";
            Dir::Cache "{directory}";
            "#
        );
        fs::write(state.path().join("apt.conf"), settings)?;
        let archive = Self { state };
        run(&mut archive.apt("apt-get", "update -qq"))?;
        Ok(archive)
    }

    fn apt(&self, program: &str, words: &str) -> Command {
        let mut apt = command(program, "--config-file apt.conf");
        apt.args(words.split_whitespace()).current_dir(&self.state);
        apt
    }

    /// Of the packages whose names match `pattern`, the one with the highest numbers in its name.
    pub fn newest(&self, pattern: &str) -> Result<String> {
        let found = read(self.apt("apt-cache", "search --names-only").arg(pattern))?;
        let numbers = |name: &&str| -> Vec<u32> {
            name.split(|c: char| !c.is_ascii_digit())
                .flat_map(str::parse)
                .collect()
        };
        let names = found.lines().filter_map(|line| line.split(' ').next());
        (names.max_by_key(numbers).map(str::to_owned))
            .with_context(|| format!("apt has no package like {pattern}; Debian 12 has"))
    }

    /// The file of one package. It lasts as long as the archive.
    pub fn download(&self, package: &str) -> Result<PathBuf> {
        eprintln!("xtask: fetching {package}");
        let directory = self.state.path().join(package);
        fs::create_dir(&directory)?;
        let mut download = command("apt-get", "--config-file ../apt.conf download -qq");
        run(download.arg(package).current_dir(&directory))?;
        (packages_in(&directory)?.pop()).context("apt downloaded nothing")
    }

    /// Unpacks `packages` and all that they depend on into `root`, and returns their files. None of
    /// their scripts is run.
    pub fn unpack_with_dependencies(&self, packages: &[&str], root: &Path) -> Result<Vec<PathBuf>> {
        eprintln!("xtask: fetching {}", packages.join(" "));
        let mut download = self.apt(
            "apt-get",
            "install -qq --download-only --no-install-recommends",
        );
        run(download.args(packages).stdout(Stdio::null()))?;
        // Debian 12's packages still name both places, and rely on these links.
        for name in ["bin", "sbin", "lib", "lib64"] {
            fs::create_dir_all(root.join("usr").join(name))?;
            symlink(format!("usr/{name}"), root.join(name))?;
        }
        let files = packages_in(&self.state.path().join("archives"))?;
        files.iter().try_for_each(|file| unpack(file, root))?;
        Ok(files)
    }
}

fn packages_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.extension().is_some_and(|end| end == "deb") {
            files.push(path);
        }
    }
    Ok(files)
}

/// The files become the caller's, and none is setuid.
pub fn unpack(package: &Path, root: &Path) -> Result<()> {
    let mut files = command("dpkg-deb", "--fsys-tarfile");
    let mut files =
        (files.arg(package).stdout(Stdio::piped()).spawn()).context("cannot start dpkg-deb")?;
    let mut tar = command(
        "tar",
        "--extract --keep-directory-symlink --no-same-owner --no-same-permissions --directory",
    );
    let pipe = files.stdout.take().context("dpkg-deb has no output")?;
    let unpacked = run(tar.arg(root).stdin(pipe));
    // It holds the pipe, so after a failure dpkg-deb would wait for ever.
    drop(tar);
    let status = files.wait()?;
    unpacked?;
    ensure!(status.success(), "cannot read {}", package.display());
    Ok(())
}
