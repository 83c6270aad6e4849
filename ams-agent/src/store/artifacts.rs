//! The files that an attempt leaves in `AMS_ARTIFACTS`.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, openat};
use schemars::JsonSchema;
use serde::Serialize;

/// The most files and directories that a listing looks at.
const MAX_LISTED: usize = 10_000;

#[derive(Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Artifact {
    pub name: String,
    /// In bytes.
    pub size: u64,
}

/// The attempt wrote what lies beneath `root`, and may still be changing it. So no link is followed.
pub fn open_beneath(root: &Path, name: &Path, last: OFlags) -> io::Result<File> {
    let mut parts = name.components().peekable();
    let mut opened = File::open(root)?;
    while let Some(part) = parts.next() {
        let std::path::Component::Normal(part) = part else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let kind = parts.peek().map_or(last, |_| OFlags::DIRECTORY);
        let flags = kind | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        opened = openat(&opened, part, flags, Mode::empty())?.into();
    }
    Ok(opened)
}

pub fn list(root: &Path) -> Vec<Artifact> {
    let (mut found, mut directories, mut seen) = (Vec::new(), vec![PathBuf::new()], 0);
    while let Some(directory) = directories.pop() {
        let Ok(opened) = open_beneath(root, &directory, OFlags::DIRECTORY) else {
            continue;
        };
        let entries = fs::read_dir(format!("/proc/self/fd/{}", opened.as_raw_fd()));
        let entries = entries.into_iter().flatten().flatten();
        for entry in entries.take(MAX_LISTED - seen) {
            seen += 1;
            let name = directory.join(entry.file_name());
            match (entry.metadata(), name.to_str()) {
                (Ok(kind), Some(_)) if kind.is_dir() => directories.push(name),
                (Ok(kind), Some(name)) if kind.is_file() => found.push(Artifact {
                    name: name.to_owned(),
                    size: kind.len(),
                }),
                _ => {}
            }
        }
    }
    found.sort();
    found
}
