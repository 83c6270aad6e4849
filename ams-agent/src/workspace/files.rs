//! Copying, removing and storing, for trees that an attempt may have made awkward.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::git::pieces;
use super::{At, Result, WorkspaceError};
use crate::util::fs::{if_present, replace};
use crate::util::random::random_hex;

/// How much longer than the top's a path may get before its directory is moved up.
const DEPTH_BYTES: usize = 1024;
/// The most that is read of a file which an attempt could write. `packed-refs` can be this large.
pub const WHOLE_BYTES: u64 = 256 << 20;

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o7777))
}

/// Removes a file, a link or a tree, whatever its modes and its depth. It may be missing.
pub fn remove_tree(top: &Path) -> Result<()> {
    match if_present(fs::symlink_metadata(top)).at(top)? {
        None => Ok(()),
        Some(metadata) if metadata.is_dir() => remove_directory(top).at(top),
        Some(_) => fs::remove_file(top).at(top),
    }
}

fn remove_directory(top: &Path) -> io::Result<()> {
    let mut pending = vec![(top.to_owned(), false)];
    while let Some((directory, emptied)) = pending.pop() {
        match fs::remove_dir(&directory) {
            Ok(()) => continue,
            Err(error) if emptied => return Err(error),
            Err(_) => set_mode(&directory, 0o700)?,
        }
        pending.push((directory.clone(), true));
        for entry in fs::read_dir(&directory)? {
            let entry = entry?;
            let path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(path)?;
            } else if path.as_os_str().len() > top.as_os_str().len() + DEPTH_BYTES {
                let higher = top.join(random_hex::<8>()?);
                set_mode(&path, 0o700)?;
                fs::rename(path, &higher)?;
                pending.push((higher, false));
            } else {
                pending.push((path, false));
            }
        }
    }
    Ok(())
}

/// Gives it `mode`, and takes its extended attributes.
pub fn reset_directory(path: &Path, mode: u32) -> Result<()> {
    set_mode(path, mode).at(path)?;
    let mut names = match rustix::fs::llistxattr_query(path) {
        Err(rustix::io::Errno::NOTSUP) => return Ok(()),
        size => vec![0; size.at(path)?],
    };
    if !names.is_empty() {
        rustix::fs::llistxattr(path, &mut names[..]).at(path)?;
    }
    for name in pieces(&names, 0).filter(|name| !name.starts_with(b"security.")) {
        rustix::fs::lremovexattr(path, name).at(path)?;
    }
    Ok(())
}

/// Stops counting at `count`. It follows no link, and passes over what it cannot list.
pub fn hold_more_than(tops: &[PathBuf], count: usize) -> bool {
    let mut pending = Vec::from_iter(tops.iter().filter(|top| is_real_directory(top)).cloned());
    let mut seen = 0;
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            seen += 1;
            if seen > count {
                return true;
            }
            pending.extend(
                entry
                    .file_type()
                    .is_ok_and(|kind| kind.is_dir())
                    .then(|| entry.path()),
            );
        }
    }
    false
}

/// Copies files and links, with their modes and times, to wherever nothing is yet.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    let mut pending = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = pending.pop() {
        let source = fs::symlink_metadata(&from).at(&from)?;
        match if_present(fs::symlink_metadata(&to)).at(&to)? {
            Some(existing) if existing.is_dir() && source.is_dir() => {}
            Some(_) => continue,
            None if source.is_dir() => fs::create_dir(&to).at(&to)?,
            None if source.is_symlink() => symlink(fs::read_link(&from).at(&from)?, &to).at(&to)?,
            None if source.is_file() => copy_file(&from, &to, &source)?,
            None => {}
        }
        if source.is_dir() {
            for entry in fs::read_dir(&from).at(&from)? {
                let name = entry.at(&from)?.file_name();
                pending.push((from.join(&name), to.join(&name)));
            }
        }
    }
    Ok(())
}

fn copy_file(from: &Path, to: &Path, source: &fs::Metadata) -> Result<()> {
    let (mut reader, mut writer) = (File::open(from).at(from)?, File::create_new(to).at(to)?);
    let mode = fs::Permissions::from_mode(source.permissions().mode() & 0o777);
    writer.set_permissions(mode).at(to)?;
    io::copy(&mut reader, &mut writer).at(to)?;
    writer.set_modified(source.modified().at(to)?).at(to)
}

/// Unlike `Path::is_dir`, this follows no link.
pub fn is_real_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Whether the way from `root` to `relative` passes through nothing but directories, or ends early.
/// What cannot be looked at cannot be opened either.
pub fn is_plain_path(root: &Path, relative: &Path) -> bool {
    let mut parents = relative.ancestors().skip(1).map(|parent| root.join(parent));
    parents.all(|parent| !fs::symlink_metadata(parent).is_ok_and(|found| !found.is_dir()))
}

/// The contents of `relative`, if that is a regular file and is reached through no link. Git
/// too does without one of these that it cannot find.
pub fn read_plain(root: &Path, relative: &str) -> Result<Option<Vec<u8>>> {
    let path = root.join(relative);
    let is_file = path.symlink_metadata().is_ok_and(|found| found.is_file());
    if !is_file || !is_plain_path(root, Path::new(relative)) {
        return Ok(None);
    }
    // It may have been replaced since.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(&path);
    if_present(file.and_then(|file| read_whole(&file))).at(&path)
}

/// Fails for one of over [`WHOLE_BYTES`]: a sparse file of any size costs its maker nothing.
pub fn read_whole(file: &File) -> io::Result<Vec<u8>> {
    if file.metadata()?.len() > WHOLE_BYTES {
        return Err(rustix::io::Errno::FBIG.into());
    }
    let mut bytes = Vec::new();
    file.take(WHOLE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path).at(path)?, Vec::new());
    file.take(limit).read_to_end(&mut bytes).at(path)?;
    Ok(bytes)
}

/// Copies `relative` from beneath one root to beneath another, through no link.
pub fn copy_beneath(from: &Path, to: &Path, relative: &Path) -> Result<()> {
    if !is_plain_path(from, relative) || !is_plain_path(to, relative) {
        return Err(WorkspaceError::BeneathLink(relative.to_owned()));
    }
    copy_tree(&from.join(relative), &to.join(relative))
}

/// A rename, of something that may be missing, or closed to its owner.
pub fn move_entry(from: &Path, to: &Path) -> Result<()> {
    let moved = if_present(fs::rename(from, to)).or_else(|error| match is_real_directory(from) {
        // A directory's `..` is written when it moves.
        true => set_mode(from, 0o700).and_then(|()| fs::rename(from, to).map(Some)),
        false => Err(error),
    });
    moved.map(drop).at(from)
}

/// Where the file or directory `name` of a tree lies while it is kept in `directory`.
pub fn place_in(directory: &Path, name: &[u8]) -> PathBuf {
    directory.join(hex::encode(Sha256::digest(name)))
}

pub fn create_parent(path: &Path) -> Result<()> {
    path.parent()
        .map_or(Ok(()), |parent| fs::create_dir_all(parent).at(parent))
}

/// Writes a file that is either whole or as it was.
pub fn store(path: &Path, value: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(value)
        .map_err(io::Error::other)
        .at(path)?;
    replace(path, 0o600, |file| file.write_all(&bytes)).at(path)
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = if_present(fs::read(path)).at(path)?;
    let damaged = |error| io::Error::new(io::ErrorKind::InvalidData, error);
    let value = bytes.map(|bytes| postcard::from_bytes(&bytes).map_err(damaged));
    value.transpose().at(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_file_is_an_error_and_is_not_read() {
        let scratch = tempfile::tempdir().unwrap();
        let file = File::create(scratch.path().join("sparse")).unwrap();
        file.set_len(2).unwrap();
        assert_eq!(
            read_plain(scratch.path(), "sparse").unwrap(),
            Some(vec![0, 0])
        );
        file.set_len(WHOLE_BYTES + 1).unwrap();
        assert!(matches!(
            read_plain(scratch.path(), "sparse"),
            Err(WorkspaceError::Io { error, .. }) if error.kind() == io::ErrorKind::FileTooLarge
        ));
    }

    #[test]
    fn a_tree_deeper_than_the_longest_path_is_removed_and_links_are_not_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let [top, next, kept] = ["top", "next", "kept"].map(|name| scratch.path().join(name));
        fs::create_dir_all(kept.join("inner")).unwrap();
        fs::create_dir(&top).unwrap();
        symlink(&kept, top.join("link")).unwrap();
        for _ in 0..60 {
            fs::create_dir(&next).unwrap();
            fs::rename(&top, next.join("d".repeat(200))).unwrap();
            fs::rename(&next, &top).unwrap();
        }
        remove_tree(&top).unwrap();
        assert!(!top.exists() && kept.join("inner").exists());
    }
}
