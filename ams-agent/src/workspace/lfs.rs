//! Git LFS: the one filter that runs in a workspace, and only against the local store.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::files::{create_parent, read_at_most};
use super::git::{Git, split, text};
use super::listing::{Listing, path_of};
use super::{At, Repository, Result};
use crate::util::fs::{replace, sha256};

/// No pointer is longer.
const POINTER_BYTES: u64 = 1024;

pub fn is_used(repository: &Repository) -> bool {
    let keys = ["filter.lfs.process", "filter.lfs.clean"];
    keys.iter().any(|key| repository.setting(key).is_some())
}

pub fn store(repository: &Repository) -> PathBuf {
    let storage = repository.setting("lfs.storage").unwrap_or("lfs");
    repository.common_dir.join(storage).join("objects")
}

fn place(repository: &Repository, id: &str) -> Option<PathBuf> {
    let directory = store(repository).join(id.get(..2)?).join(id.get(2..4)?);
    Some(directory.join(id))
}

/// The contents that a freshly written tree lacks, by their ids.
pub fn lacking(git: Git, tree: &Path, listing: &Listing) -> Result<Vec<String>> {
    let names = git.words("ls-files -z :(attr:filter=lfs)").fields()?;
    let mut ids = Vec::new();
    for name in names.iter().filter(|name| listing.is_file(name)) {
        let start = read_at_most(&path_of(tree, name), POINTER_BYTES)?;
        ids.extend(pointed_to(&String::from_utf8_lossy(&start)));
    }
    Ok(ids)
}

/// Those of `blobs` that are pointers.
pub fn pointers(repository: &Repository, blobs: Vec<&str>) -> Result<HashSet<String>> {
    let mut found = HashSet::new();
    if blobs.is_empty() {
        return Ok(found);
    }
    let mut sizes = repository.sizes(blobs)?;
    sizes.retain(|(_, size)| *size <= POINTER_BYTES);
    let read = repository.git().offline().words("cat-file --batch");
    let printed = read
        .items(sizes.iter().map(|(id, _)| id), b'\n')
        .output(&[0])?;
    // For each, a line about it, its contents and a line break.
    let mut rest = &printed.stdout[..];
    for (id, size) in sizes {
        let after_header = split(rest, b'\n').map_or(&[][..], |(_, after)| after);
        let (contents, after) = after_header.split_at(after_header.len().min(size as usize + 1));
        found.extend(pointed_to(&text(contents)).map(|_| id));
        rest = after;
    }
    Ok(found)
}

fn pointed_to(text: &str) -> Option<String> {
    let (_, rest) = text.strip_prefix("version ")?.split_once("\noid sha256:")?;
    let id = rest.get(..64)?;
    id.bytes()
        .all(|byte| byte.is_ascii_hexdigit())
        .then(|| id.to_owned())
}

/// Whether the store has any of these contents.
pub fn has_any(repository: &Repository, ids: &[String]) -> bool {
    let mut places = ids.iter().filter_map(|id| place(repository, id));
    places.any(|place| place.exists())
}

/// Keeps git-lfs away from the work tree's `.lfsconfig`, and from any server that it names. A file
/// that the store lacks stays a pointer.
pub fn offline(git: Git) -> Git {
    let filter = r#"cd "$GIT_DIR" && unset GIT_WORK_TREE && exec git-lfs filter-process"#;
    git.set("filter.lfs.process", filter)
        .set("filter.lfs.required", "true")
        .set("lfs.url", "file:///dev/null")
        .set("lfs.skipdownloaderrors", "true")
        .set("lfs.transfer.maxretries", "1")
}

/// Copies the contents that the attempt committed into the real store, each under its true hash.
pub fn import(git_dir: &Path, listing: &Listing, repository: &Repository) -> Result<()> {
    for name in listing.files_beneath(b"lfs/objects") {
        let source = path_of(git_dir, name);
        let id = sha256(&source).at(&source)?;
        let Some(target) = place(repository, &id).filter(|target| !target.exists()) else {
            continue;
        };
        create_parent(&target)?;
        let copy = |file: &mut File| io::copy(&mut File::open(&source)?, file).map(drop);
        replace(&target, 0o666, copy).at(&target)?;
    }
    Ok(())
}
