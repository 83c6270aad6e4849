//! Scripts and settings of the caller's, read so that an attempt can have copies.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::credentials::holds_credential;
use super::fs::{if_present, resolved};
use super::text::decode;

pub const MAX_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 2000;

pub enum SmallFile {
    Plain { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

impl SmallFile {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Plain {
            bytes: text.into().into_bytes(),
            mode: 0o600,
        }
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::Link(target) => symlink(target, path),
            Self::Plain { bytes, mode } => {
                let mut options = File::options();
                let options = options.write(true).create_new(true).mode(*mode);
                options.open(path)?.write_all(bytes)
            }
        }
    }
}

/// `None` if there is no regular file.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    // A pipe would wait for a writer.
    let mut options = File::options();
    let Some(file) = if_present(options.read(true).custom_flags(libc::O_NONBLOCK).open(path))?
    else {
        return Ok(None);
    };
    match file.metadata()? {
        found if !found.is_file() => Ok(None),
        found if found.len() > MAX_BYTES => Err(io::Error::other("it is over 1 MiB")),
        _ => {
            let mut bytes = Vec::new();
            file.take(MAX_BYTES).read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        }
    }
}

/// The file at `top`, or those beneath it that are `wanted`, by their names relative to it. A link
/// beneath it stays one unless it is to be `followed`. `clean` gives what a copy may hold. What is left
/// out is named in a warning.
pub fn gather(
    top: &Path,
    mut wanted: impl FnMut(&Path) -> bool,
    followed: impl Fn(&Path) -> bool,
    mut clean: impl FnMut(&Path, Vec<u8>) -> io::Result<Vec<u8>>,
    warnings: &mut Vec<String>,
) -> Vec<(PathBuf, SmallFile)> {
    let (mut files, mut pending) = (Vec::new(), vec![(top.to_owned(), PathBuf::new())]);
    let mut seen = HashSet::from([resolved(top)]);
    while let Some((path, name)) = pending.pop() {
        let mut take = || {
            // A link may lead back to a directory above it.
            let is_new = |seen: &mut HashSet<_>| path.is_file() || seen.insert(resolved(&path));
            if path != top && path.is_symlink() && !(followed(&path) && is_new(&mut seen)) {
                return Ok(Some(SmallFile::Link(fs::read_link(&path)?)));
            }
            if !path.is_dir() {
                return copy_of(&path, &mut clean);
            }
            for entry in fs::read_dir(&path)? {
                let entry = entry?;
                let inner = (entry.path(), name.join(entry.file_name()));
                pending.extend(Some(inner).filter(|(path, _)| wanted(path)));
            }
            Ok(None)
        };
        match take() {
            Ok(file) => files.extend(file.map(|file| (name, file))),
            Err(why) => warnings.push(format!(
                "the attempt does not get {}: {why}",
                path.display()
            )),
        }
        if files.len() > MAX_FILES {
            let top = top.display();
            warnings.push(format!("the attempt gets only {MAX_FILES} files of {top}"));
            break;
        }
    }
    files
}

/// For [`gather`]: a file as it is, or not at all.
pub fn whole(_: &Path, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    match holds_credential(&decode(&bytes)) {
        true => Err(io::Error::other(
            "it seems to hold a credential; have it read that from a variable",
        )),
        false => Ok(bytes),
    }
}

fn copy_of(
    path: &Path,
    clean: impl FnOnce(&Path, Vec<u8>) -> io::Result<Vec<u8>>,
) -> io::Result<Option<SmallFile>> {
    let Some(bytes) = read(path)? else {
        return Ok(None);
    };
    let bytes = clean(path, bytes)?;
    let mode = fs::metadata(path)?.permissions().mode() & 0o700 | 0o600;
    Ok(Some(SmallFile::Plain { bytes, mode }))
}
