//! Running tests in a guest, under QEMU's emulation.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::architecture::Architecture;
use super::image::{self, Image};
use super::system::System;
use crate::apt;
use crate::needs::{self, Need, need};
use crate::shell::command;

const NEEDS: &[Need] = &[
    needs::BINUTILS,
    needs::STATIC_BUSYBOX,
    need("cpio", "GNU cpio", "cpio --quiet -o -H newc"),
    need("xz-utils", "xz", "xz --version"),
];
/// A guest that takes longer is stopped, and fails.
const LIMIT_SECONDS: u32 = 1200;
/// The guest's last line, if every test passed. Anything else, silence too, is a failure.
const PASSED: &str = "guest: passed";

pub fn install_needs(architecture: Architecture) -> Result<()> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "the guests run this machine's programs, so it must be x86-64"
    );
    apt::install(&[needs::LAB, NEEDS, architecture.needs()])
}

/// Boots a guest on each of `series` at once. `share` holds what `init.sh` describes.
pub fn test_each(series: &[String], system: &System, share: &Path) -> Result<()> {
    let images = series.iter().map(|series| image::prepare(series, system));
    let images: Vec<_> = images.collect::<Result<_>>()?;
    let results: Vec<Result<usize>> = std::thread::scope(|scope| {
        let guests: Vec<_> = (series.iter().zip(&images))
            .map(|(series, image)| scope.spawn(|| boot(series, emulator(image, system, share))))
            .collect();
        guests
            .into_iter()
            .map(|guest| guest.join().ok().context("panicked")?)
            .collect()
    });
    let architecture = system.architecture.name();
    for (series, result) in series.iter().zip(&results) {
        match result {
            Ok(count) => println!("Linux {series} on {architecture}: {count} tests passed"),
            Err(error) => println!("Linux {series} on {architecture}: FAILED: {error:#}"),
        }
    }
    ensure!(results.iter().all(Result::is_ok), "not every kernel passed");
    Ok(())
}

fn emulator(image: &Image, system: &System, share: &Path) -> Command {
    let (program, console) = (
        system.architecture.emulator(),
        system.architecture.console(),
    );
    // No network card, and nothing of this machine's is writable.
    let mut qemu = command(
        "timeout",
        &format!(
            "--foreground {LIMIT_SECONDS} {program}
             -accel tcg -m 2048 -nodefaults -display none -serial stdio -no-reboot"
        ),
    );
    qemu.arg("-kernel").arg(&image.kernel);
    qemu.arg("-initrd").arg(image.initramfs.path());
    // On a busy machine the emulated timer is late, and the check would panic.
    qemu.arg("-append").arg(format!(
        "console={console} quiet loglevel=3 panic=-1 mitigations=off no_timer_check"
    ));
    for (tag, path) in [
        ("usr", system.usr.as_path()),
        ("etc", &system.etc),
        ("share", share),
    ] {
        let options = "security_model=none,readonly=on,multidevs=remap";
        qemu.arg("-virtfs").arg(format!(
            "local,path={},mount_tag={tag},{options}",
            path.display()
        ));
    }
    qemu
}

/// Boots one guest, shows its console, and returns how many tests passed.
fn boot(series: &str, mut qemu: Command) -> Result<usize> {
    let mut guest = qemu
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start QEMU")?;
    let (mut count, mut passed) = (0, false);
    for line in BufReader::new(guest.stdout.take().context("no console")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        println!("[{series}] {line}");
        passed |= line == PASSED;
        let summary = line.strip_prefix("test result: ok. ");
        count += summary
            .and_then(|rest| rest.split(' ').next()?.parse().ok())
            .unwrap_or(0);
    }
    let status = guest.wait()?;
    ensure!(
        status.success(),
        "QEMU failed or ran over {LIMIT_SECONDS} s ({status})"
    );
    ensure!(passed, "the guest did not report that it passed");
    ensure!(count > 0, "no test ran");
    Ok(count)
}
