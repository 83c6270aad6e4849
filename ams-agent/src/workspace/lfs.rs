//! Git LFS: the one filter that runs on a workspace, and only against the local store.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::files::create_parent;
use super::git::Git;
use super::listing::{Listing, is_beneath, path_of};
use super::{At, Repository, Result};

pub fn is_used(repository: &Repository) -> bool {
    let keys = ["filter.lfs.process", "filter.lfs.clean"];
    keys.iter().any(|key| repository.setting(key).is_some())
}

pub fn store(repository: &Repository) -> PathBuf {
    let storage = repository.setting("lfs.storage").unwrap_or("lfs");
    repository.common_dir.join(storage).join("objects")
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
    let place = |id: &str| {
        Some(
            store(repository)
                .join(id.get(..2)?)
                .join(id.get(2..4)?)
                .join(id),
        )
    };
    for name in listing
        .files()
        .filter(|name| is_beneath(name, b"lfs/objects"))
    {
        let source = path_of(git_dir, name);
        let id = hash(&source).at(&source)?;
        let Some(target) = place(&id).filter(|target| !target.exists()) else {
            continue;
        };
        create_parent(&target)?;
        let draft = target.with_extension("draft");
        let copy = || io::copy(&mut File::open(&source)?, &mut File::create(&draft)?);
        copy()
            .and_then(|_| fs::rename(&draft, &target))
            .at(&target)?;
    }
    Ok(())
}

fn hash(path: &Path) -> io::Result<String> {
    let (mut reader, mut hasher) = (BufReader::new(File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}
