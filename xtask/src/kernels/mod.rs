//! `cargo xtask kernels`: the tests named `kernel_*`, on older kernels under QEMU's emulation.

mod image;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};

use crate::apt;
use crate::needs::{self, Need, need};
use crate::shell::{self, command};

const EMULATOR: &[Need] = &[
    needs::BINUTILS,
    needs::STATIC_BUSYBOX,
    need("cpio", "GNU cpio", "cpio --quiet -o -H newc"),
    need(
        "qemu-system-x86",
        "qemu-system-x86_64 with 9p",
        "qemu-system-x86_64 -device help | grep virtio-9p-pci",
    ),
    need("xz-utils", "xz", "xz --version"),
];
/// A guest that takes longer is stopped, and fails.
const LIMIT_SECONDS: u32 = 1200;
/// The guest's last line, if every test passed. Anything else, silence too, is a failure.
const PASSED: &str = "guest: passed";

#[derive(clap::Args)]
pub struct Options {
    /// The kernel series
    #[arg(default_values = ["6.1", "6.12"])]
    series: Vec<String>,
    /// Run the tests whose names contain this
    #[arg(long, default_value = "kernel_")]
    filter: String,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "the guests run this machine's programs, so it must be x86-64"
    );
    apt::install(&[needs::LAB, EMULATOR])?;
    let share = tempfile::tempdir()?;
    let ams = shell::debug_ams()?;
    let suites = ["egress", "boundary", "host", "machine"];
    let programs = shell::build(
        "test --locked --workspace --no-run --test egress --test boundary --test host --test machine",
        suites,
    )?;
    fs::create_dir(share.path().join("suites"))?;
    // Stripped, because the guest reads every page through emulated I/O.
    shell::run(
        command("strip", "-o")
            .arg(share.path().join("ams"))
            .arg(ams),
    )?;
    for (suite, program) in suites.iter().zip(programs) {
        fs::copy(program, share.path().join("suites").join(suite))?;
    }
    fs::write(share.path().join("filter"), &options.filter)?;

    let images: Vec<_> = options
        .series
        .iter()
        .map(|series| image::prepare(series))
        .collect::<Result<_>>()?;
    let results: Vec<Result<usize>> = std::thread::scope(|scope| {
        let share = share.path();
        let boot = |(series, image)| scope.spawn(move || boot(series, image, share));
        let guests: Vec<_> = options
            .series
            .iter()
            .map(String::as_str)
            .zip(&images)
            .map(boot)
            .collect();
        guests
            .into_iter()
            .map(|guest| guest.join().map_err(|_| anyhow!("panicked"))?)
            .collect()
    });
    for (series, result) in options.series.iter().zip(&results) {
        match result {
            Ok(count) => println!("Linux {series}: {count} tests passed"),
            Err(error) => println!("Linux {series}: FAILED: {error:#}"),
        }
    }
    ensure!(results.iter().all(Result::is_ok), "not every kernel passed");
    Ok(())
}

/// Boots one guest, shows its console, and returns how many tests passed.
fn boot(series: &str, image: &image::Image, share: &Path) -> Result<usize> {
    let mut qemu = command(
        "timeout",
        &format!("--foreground {LIMIT_SECONDS} qemu-system-x86_64"),
    );
    // No network card, and nothing of this machine's is writable.
    qemu.args(
        "-accel tcg -cpu qemu64 -m 2048 -nodefaults -display none -serial stdio -no-reboot"
            .split(' '),
    );
    qemu.arg("-kernel")
        .arg(&image.kernel)
        .arg("-initrd")
        .arg(&image.initramfs);
    qemu.args([
        "-append",
        // On a busy machine the emulated timer is late, and the check would panic.
        "console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off no_timer_check",
    ]);
    for (tag, path) in [
        ("usr", PathBuf::from("/usr")),
        ("etc", "/etc".into()),
        ("share", share.into()),
    ] {
        let options = "security_model=none,readonly=on,multidevs=remap";
        qemu.arg("-virtfs").arg(format!(
            "local,path={},mount_tag={tag},{options}",
            path.display()
        ));
    }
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
