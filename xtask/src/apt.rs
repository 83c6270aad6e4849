//! Installing and unpacking Debian's packages.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::needs::{self, Need, need};
use crate::shell::{as_root, command, run};

const APT: Need = need("apt", "apt-get", "apt-get --version");

/// Installs the packages for whichever of `wanted` this machine does not meet.
pub fn install(wanted: &[&[Need]]) -> Result<()> {
    let unmet = needs::unmet(wanted.iter().copied().flatten())?;
    if unmet.is_empty() {
        return Ok(());
    }
    ensure!(APT.is_met()?, "install these first:{}", needs::list(&unmet));
    eprintln!("xtask: installing{}", needs::list(&unmet));
    update()?;
    let install = "DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends";
    run(as_root(install)
        .args(["-o", "DPkg::Lock::Timeout=300"])
        .args(unmet.iter().map(|need| need.package))
        .stdout(Stdio::null()))?;
    let unmet = needs::unmet(unmet)?;
    ensure!(
        unmet.is_empty(),
        "apt's packages are too old, or hidden by other programs in {}, so this machine still lacks:{}",
        lab::SYSTEM_PATH,
        needs::list(&unmet)
    );
    Ok(())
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
