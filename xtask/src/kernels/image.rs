//! A guest's kernel, from Debian's package, and the initramfs that starts its tests.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::shell::{self, command};
use crate::{apt, needs};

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
    pub initramfs: PathBuf,
}

pub fn prepare(series: &str) -> Result<Image> {
    let directory = lab::tools::cache().join(format!("linux-{series}"));
    let (kernel, tree) = (directory.join("vmlinuz"), directory.join("initramfs"));
    if !kernel.exists() {
        fetch(series, &kernel, &tree.join("modules"))?;
    }
    fs::copy(needs::locate("busybox")?, tree.join("busybox"))?;
    fs::write(tree.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(tree.join("init"), fs::Permissions::from_mode(0o755))?;
    let pack = "find . | cpio --quiet -o -H newc > ../initramfs.cpio";
    shell::run(command("sh", "-c").arg(pack).current_dir(&tree))?;
    Ok(Image {
        kernel,
        initramfs: directory.join("initramfs.cpio"),
    })
}

fn fetch(series: &str, kernel: &Path, modules: &Path) -> Result<()> {
    fs::create_dir_all(modules)?;
    let package = tempfile::tempdir_in(lab::tools::cache())?;
    // The general kernel: the smaller one for clouds lacks 9p, by which the guest sees /usr.
    let pattern = format!(
        r"^linux-image-{}\.[0-9]+(-[0-9]+|\+deb[0-9]+|\+bpo)-amd64-unsigned$",
        series.replace('.', r"\.")
    );
    apt::update()?;
    apt::unpack_newest(&pattern, package.path())?;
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
        add_module(module, &by_name, modules, &mut loaded)?;
    }
    let image = files.lines().find(|path| path.contains("/vmlinuz-"));
    // Last, since its presence marks the cache as whole.
    Ok(fs::rename(
        image.context("the package holds no kernel")?,
        kernel,
    )?)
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
    let module = command("xz", "--decompress --force --stdout")
        .arg(file)
        .output()?
        .stdout;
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
