//! Installing Debian's packages.

use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::needs::{self, Need, need};
use crate::shell::{as_root, run};

pub const APT: Need = need("apt", "apt-get", "apt-get --version");

/// Installs the packages for whichever of `wanted` this machine does not meet.
pub fn install(wanted: &[&[Need]]) -> Result<()> {
    let unmet = needs::unmet(wanted.iter().copied().flatten())?;
    if unmet.is_empty() {
        return Ok(());
    }
    ensure!(APT.is_met()?, "install these first:{}", needs::list(&unmet));
    eprintln!("xtask: installing{}", needs::list(&unmet));
    run(&mut as_root("apt-get update -qq"))?;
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
