//! Debian's Docker engine, for `tests/host/docker.rs`. Installing it would replace the machine's
//! own client and start a service, so it is only unpacked.

use anyhow::Result;

use crate::archive::Archive;
use crate::cache;
use crate::shell::{command, read};

const PACKAGES: &[&str] = &["docker.io"];

pub fn unpack() -> Result<()> {
    cache::directory("docker", PACKAGES, |root| {
        let architecture = read(&mut command("dpkg", "--print-architecture"))?;
        Archive::open(&architecture)?.unpack_with_dependencies(PACKAGES, root)?;
        Ok(())
    })?;
    Ok(())
}
