//! A guest's kernel, from Debian's package, and the initramfs that starts its tests.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::system::System;
use crate::archive::{self, Archive};
use crate::cache;
use crate::shell::{self, command};

/// The guest cannot load modules on demand, so it loads these at boot, unless they are built in.
const MODULES: &[&str] = &[
    "virtio_pci",
    "9pnet_virtio",
    "9p",
    "overlay",
    "veth",
    "tcp_diag",
    "udp_diag",
    "unix_diag",
];

pub struct Image {
    pub kernel: PathBuf,
    pub initramfs: NamedTempFile,
}

pub fn prepare(series: &str, system: &System) -> Result<Image> {
    let architecture = system.architecture.name();
    let name = format!("linux-{series}-{architecture}");
    let cached = cache::directory(&name, MODULES, |into| fetch(series, architecture, into))?;
    let tree = tempfile::tempdir()?;
    let init = tree.path().join("init");
    shell::run(command("cp", "-r").args([&cached.join("modules"), tree.path()]))?;
    fs::copy(&system.busybox, tree.path().join("busybox"))?;
    fs::write(&init, include_str!("init.sh"))?;
    fs::set_permissions(&init, fs::Permissions::from_mode(0o755))?;
    let initramfs = NamedTempFile::new()?;
    let mut pack = command("sh", "-c");
    pack.arg("find . | cpio --quiet -o -H newc");
    shell::run(pack.current_dir(&tree).stdout(initramfs.reopen()?))?;
    Ok(Image {
        kernel: cached.join("vmlinuz"),
        initramfs,
    })
}

fn fetch(series: &str, architecture: &str, into: &Path) -> Result<()> {
    let modules = into.join("modules");
    fs::create_dir(&modules)?;
    let package = tempfile::tempdir_in(into)?;
    // The general kernel: the smaller one for clouds lacks 9p, by which the guest sees /usr.
    let pattern = format!(
        r"^linux-image-{}\.[0-9]+(-[0-9]+|\+deb[0-9]+|\+bpo)-{architecture}-unsigned$",
        series.replace('.', r"\.")
    );
    let archive = Archive::open(architecture)?;
    let download = archive.download(&archive.newest(&pattern)?)?;
    archive::unpack(&download, package.path())?;
    let files = shell::read(command("find", "").arg(package.path()).args(["-type", "f"]))?;
    let by_name: HashMap<String, &Path> = files
        .lines()
        .map(Path::new)
        .filter_map(|path| {
            Some((
                path.file_name()?
                    .to_str()?
                    .split_once(".ko")?
                    .0
                    .replace('-', "_"),
                path,
            ))
        })
        .collect();
    let mut loaded = Vec::new();
    for module in MODULES {
        add_module(module, &by_name, &modules, &mut loaded)?;
    }
    let image = files.lines().find(|path| path.contains("/vmlinuz-"));
    let image = image.context("the package holds no kernel")?;
    Ok(fs::rename(image, into.join("vmlinuz"))?)
}

/// Copies a module after those that it depends on, numbered in the order of loading.
fn add_module(
    name: &str,
    files: &HashMap<String, &Path>,
    to: &Path,
    loaded: &mut Vec<String>,
) -> Result<()> {
    let name = name.replace('-', "_");
    let Some(file) = files.get(&name).filter(|_| !loaded.contains(&name)) else {
        return Ok(());
    };
    let unpacked = command("xz", "--decompress --force --stdout")
        .arg(file)
        .output()?;
    ensure!(
        unpacked.status.success(),
        "xz cannot read {}",
        file.display()
    );
    let module = unpacked.stdout;
    let depends = module
        .split(|byte| *byte == 0)
        .find_map(|field| field.strip_prefix(b"depends="));
    for other in String::from_utf8_lossy(depends.unwrap_or_default()).split(',') {
        add_module(other, files, to, loaded)?;
    }
    fs::write(to.join(format!("{:02}-{name}.ko", loaded.len())), &module)?;
    loaded.push(name);
    Ok(())
}
