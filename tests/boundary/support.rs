//! What these tests share.

use std::path::{Path, PathBuf};

use lab::Lab;
pub use lab::{failing_unshare, without_namespaces};

/// Shell functions: each ends the script unless the command has the outcome that it names.
pub const CHECKS: &str = r#"
    can() { sh -c "$1" > /dev/null || { echo "could not: $1"; exit 1; }; }
    cannot() { if sh -c "$1" > /dev/null 2>&1; then echo "could: $1"; exit 1; fi; }
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mounts {
    Private,
    /// As in most containers: no namespace can be had.
    Shared,
}

/// Runs `test` for root and for an ordinary user, each with and without namespaces. Under
/// emulation, which is slow, the user has them and root does not.
pub fn in_every_setting(test: impl Fn(&Lab, Mounts) + Sync) {
    let callers = [Lab::as_user as fn() -> Lab, Lab::new];
    let pairs = if std::env::var_os("AMS_GUEST").is_some() {
        1
    } else {
        2
    };
    for first in 0..pairs {
        test(&callers[first](), Mounts::Private);
        let lab = callers[1 - first]();
        without_namespaces(|| test(&lab, Mounts::Shared));
    }
}

#[allow(unsafe_code)]
pub fn landlock_abi() -> i64 {
    // SAFETY: with this flag the call takes no attributes.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, 1) }
}

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The files with this extension anywhere beneath one of the project's directories.
pub fn files_in(directory: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(project().join(directory)).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files_in(path, extension));
        } else if path.extension().is_some_and(|end| end == extension) {
            found.push(path);
        }
    }
    found
}
