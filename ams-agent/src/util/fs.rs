//! Files and directories.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::parallel;
use super::random::random_hex;

const SYNC_THREADS: usize = 16;
const SYNCS_A_THREAD: usize = 8;

/// Makes a directory and its missing parents, for the owner alone.
pub fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether `path` was last modified at least `age` ago, or is missing.
pub fn is_older(path: &Path, age: Duration) -> bool {
    let modified = path.symlink_metadata().and_then(|found| found.modified());
    modified.map_or(true, |time| time.elapsed().unwrap_or_default() >= age)
}

/// `None` for a file that is not there.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// The path without links, or as it is if it cannot be followed to its end.
pub fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The paths in `directory`, which may be missing.
pub fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = if_present(fs::read_dir(directory))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.path())).collect()
}

/// Of the contents, in hex.
pub fn sha256(path: &Path) -> io::Result<String> {
    let (mut reader, mut hasher) = (
        BufReader::with_capacity(1 << 16, File::open(path)?),
        Sha256::new(),
    );
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// One that never reaches a disk.
pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC)?.into())
}

/// Puts a file at `path` that is whole, or leaves what was there. The umask applies to `mode`.
pub fn replace(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut draft = draft_beside(path, mode)?;
    write(draft.as_file_mut())?;
    Ok(draft.into_temp_path().persist(path)?)
}

/// Puts files and directories on disk. One that is missing is passed over.
pub fn sync<P: AsRef<Path> + Sync>(paths: &[P]) -> io::Result<()> {
    let each = |share: &&[P]| {
        share.iter().try_for_each(|path| {
            if_present(File::open(path))?.map_or(Ok(()), |file| file.sync_all())
        })
    };
    // Syncs that wait together share a flush. `syncfs` would also write out every workspace.
    let shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS).max(SYNCS_A_THREAD));
    parallel::map(&Vec::from_iter(shares), each)
        .into_iter()
        .collect()
}

/// Like [`sync`], with the directories that lead to each path from `top`, without which a new file
/// has no name after a power cut.
pub fn sync_beneath(top: &Path, paths: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
    let mut all = BTreeSet::new();
    for path in paths {
        let way = path.ancestors().take_while(|step| step.starts_with(top));
        all.extend(way.map(Path::to_owned));
    }
    sync(&Vec::from_iter(all.into_iter().rev()))
}

/// Makes a private file that is whole and on disk, and fails if one is there already.
pub fn create_new(path: &Path, contents: &str) -> io::Result<()> {
    let mut draft = draft_beside(path, 0o600)?;
    draft.write_all(contents.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist_noclobber(path).map(drop)?)
}

/// Like [`create_new`], but leaves a file that is there already.
pub fn create_once(path: &Path, contents: &str) -> io::Result<()> {
    match create_new(path, contents) {
        Err(raced) if raced.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

/// The random name in the file at `path`, made on first use. Of processes that race, one wins.
pub fn stored_name<const BYTES: usize>(path: &Path) -> io::Result<String> {
    if !path.exists() {
        create_once(path, &random_hex::<BYTES>()?)?;
    }
    Ok(fs::read_to_string(path)?.trim().to_owned())
}

fn draft_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".draft-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(path))
}

/// The path without links on the way to its last part, which may still be one.
pub fn in_real_directory(path: &Path) -> PathBuf {
    let parts = path.parent().zip(path.file_name());
    parts.map_or_else(
        || path.to_owned(),
        |(parent, name)| resolved(parent).join(name),
    )
}
