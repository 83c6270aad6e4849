//! The Debian packages that the tasks need.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::shell::{as_root, command, run};

/// A package, and a file that shows that it, or its like on another system, is installed. A bare
/// name is a program on the lab's `PATH`; `*` stands for any one directory.
pub type Need = (&'static str, &'static str);

/// What every lab runs.
pub const LAB: &[Need] = &[
    ("curl", "curl"),
    ("dnsmasq-base", "dnsmasq"),
    ("fcgiwrap", "fcgiwrap"),
    ("git", "/usr/lib/git-core/git-http-backend"),
    ("iproute2", "ip"),
    ("nginx-light", "nginx"),
    ("openssh-client", "ssh"),
    ("openssh-server", "sshd"),
    ("python3", "/usr/bin/python3"),
    ("sudo", "sudo"),
];

pub const NODE: &[Need] = &[("nodejs", "node"), ("npm", "npm")];

pub const POSTGRES: &[Need] = &[("postgresql", "/usr/lib/postgresql/*/bin/pgbench")];

pub const PYTHON: &[Need] = &[
    ("python3-pip", "/usr/lib/python3/dist-packages/pip"),
    ("python3-venv", "/usr/lib/*/ensurepip/__main__.py"),
];

fn is_present(file: &str) -> bool {
    if let Some((above, below)) = file.split_once("/*/") {
        let mut entries = std::fs::read_dir(above).into_iter().flatten().flatten();
        return entries.any(|entry| entry.path().join(below).exists());
    }
    lab::SYSTEM_PATH
        .split(':')
        .any(|directory| Path::new(directory).join(file).exists())
}

/// Installs whichever of `needs` this machine lacks.
pub fn install(needs: &[&[Need]]) -> Result<()> {
    let missing = needs
        .iter()
        .copied()
        .flatten()
        .filter(|(_, file)| !is_present(file));
    let missing = missing
        .map(|(package, _)| *package)
        .collect::<Vec<_>>()
        .join(" ");
    if missing.is_empty() {
        return Ok(());
    }
    ensure!(
        is_present("apt-get"),
        "install this system's equivalents of Debian's {missing}"
    );
    eprintln!("xtask: installing {missing}");
    update()?;
    let install = "DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends";
    run(as_root(install)
        .args(["-o", "DPkg::Lock::Timeout=300"])
        .args(missing.split(' '))
        .stdout(Stdio::null()))
}

pub fn update() -> Result<()> {
    run(&mut as_root("apt-get update -qq"))
}

/// Unpacks the newest package whose name matches `pattern` into `directory`, installing nothing.
pub fn unpack_newest(pattern: &str, directory: &Path) -> Result<()> {
    let found = crate::shell::read(command("apt-cache", "search --names-only").arg(pattern))?;
    let numbers = |name: &&str| -> Vec<u32> {
        name.split(|c: char| !c.is_ascii_digit())
            .flat_map(str::parse)
            .collect()
    };
    let newest = found
        .lines()
        .filter_map(|line| line.split(' ').next())
        .max_by_key(numbers);
    let package =
        newest.with_context(|| format!("apt has no package like {pattern}; Debian 12 has"))?;
    eprintln!("xtask: fetching {package}");
    let download = tempfile::tempdir()?;
    run(
        command("apt-get", "download -qq -o APT::Sandbox::User=root")
            .arg(package)
            .current_dir(&download),
    )?;
    let archive = std::fs::read_dir(&download)?
        .next()
        .context("apt downloaded nothing")??;
    run(command("dpkg-deb", "--extract")
        .arg(archive.path())
        .arg(directory))
}
