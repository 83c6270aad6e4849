//! The programs and settings that a guest sees as its `/usr` and `/etc`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::architecture::Architecture;
use crate::archive::Archive;
use crate::shell::{self, as_root, command};
use crate::{cache, needs};

/// What a system of Debian's packages has beside the lab's needs. The first is a pattern of apt's.
const BASE: &[&str] = &["?essential", needs::STATIC_BUSYBOX.package, "mawk"];
/// The links in `/usr/bin` that the packages' scripts would make.
const ALTERNATIVES: &[(&str, &str)] = &[("awk", "mawk"), ("which", "which.debianutils")];

pub struct System {
    pub architecture: Architecture,
    pub usr: PathBuf,
    pub etc: PathBuf,
    pub busybox: PathBuf,
}

impl System {
    /// This machine's settings, which suit any processor, and programs for `architecture`.
    pub fn like_this_machine(architecture: Architecture) -> Result<Self> {
        let (usr, busybox) = if architecture == Architecture::Amd64 {
            ("/usr".into(), needs::locate("busybox")?)
        } else {
            let root = foreign_programs(architecture)?;
            (root.join("usr"), root.join("usr/bin/busybox"))
        };
        Ok(Self {
            architecture,
            usr,
            etc: "/etc".into(),
            busybox,
        })
    }

    /// A Debian that boots systemd. This machine's `/etc` would start this machine's services.
    pub fn with_systemd() -> Result<Self> {
        let (architecture, packages) = (Architecture::Amd64, packages(&["systemd"]));
        let root = cache::directory("debian-systemd", &packages, |root| {
            let archive = Archive::open(architecture.name())?;
            let files = unpack(&archive, &packages, root)?;
            // dpkg checks the dependencies of ams's package against this list.
            let mut status = String::new();
            for file in files {
                status += &shell::read(command("dpkg-deb", "--field").arg(file))?;
                status += "\nStatus: install ok installed\n\n";
            }
            fs::write(root.join("usr/share/dpkg/status"), status)?;
            give_to_root(root)
        })?;
        Ok(Self {
            architecture,
            usr: root.join("usr"),
            etc: root.join("etc"),
            busybox: root.join("usr/bin/busybox"),
        })
    }
}

fn packages(more: &[&'static str]) -> Vec<&'static str> {
    let lab = needs::LAB.iter().map(|need| need.package);
    BASE.iter().chain(more).copied().chain(lab).collect()
}

fn foreign_programs(architecture: Architecture) -> Result<PathBuf> {
    let packages = packages(&[]);
    let name = format!("debian-{}", architecture.name());
    cache::directory(&name, &packages, |root| {
        unpack(&Archive::open(architecture.name())?, &packages, root)?;
        // Or the guest would compile each module at each start of Python.
        let mut compile = command("/usr/bin/python3", "-m compileall -qq");
        shell::run(compile.arg(root.join("usr/lib")))?;
        give_to_root(root)?;
        shell::run(as_root("chmod u+s").arg(root.join("usr/bin/sudo")))
    })
}

fn unpack(archive: &Archive, packages: &[&str], root: &Path) -> Result<Vec<PathBuf>> {
    let files = archive.unpack_with_dependencies(packages, root)?;
    for (name, program) in ALTERNATIVES {
        symlink(program, root.join("usr/bin").join(name))?;
    }
    Ok(files)
}

/// A guest sees the real owners, and sudo and systemd check them. QEMU reads as the caller.
fn give_to_root(root: &Path) -> Result<()> {
    shell::run(command("chmod", "-R a+rX").arg(root))?;
    shell::run(as_root("chown -R 0:0").arg(root))
}
