//! The difference between two commits or trees, as a patch and as counts.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;
use std::process::Stdio;

use super::git::{Git, os};
use super::index::Difference;
use super::listing::{Name, parents, shown};
use super::{At, Repository, Result, index};
use crate::types::record::Changes;
use crate::util::fs::replace;

/// A larger patch is not stored; the branch has the work.
pub const PATCH_BYTES: u64 = 64 << 20;
/// A larger file gets a line in a patch, and is never read for one.
const FILE_BYTES: u64 = 50 << 20;
/// The same, for a stored patch that would otherwise be too large.
const LEAN_FILE_BYTES: u64 = 256 << 10;
/// Git may read a smaller file just to say that it is binary.
const READ_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub struct Patch {
    repository: Repository,
    sides: [String; 2],
    /// The changed files, each with the size of its larger version.
    sizes: Vec<(Difference, u64)>,
    /// The directories of the changed files.
    directories: HashSet<Name>,
    limit: u64,
}

impl Patch {
    pub fn between(repository: &Repository, old: &str, new: &str) -> Result<Self> {
        let files = index::differences(repository.git().offline().args(["diff-tree", old, new]))?;
        let versions = || files.iter().map(|file| file.old.iter().chain(&file.new));
        let blobs = versions().flatten().filter(|entry| !entry.is_gitlink());
        let mut large = repository.sizes(blobs.map(|entry| &entry.id))?;
        large.retain(|(_, size)| *size > LEAN_FILE_BYTES);
        let large: HashMap<_, _> = large.into_iter().collect();
        let sizes = files.iter().zip(versions()).filter_map(|(file, versions)| {
            let size = versions.filter_map(|entry| large.get(&entry.id)).max()?;
            Some((file.clone(), *size))
        });
        Ok(Self {
            repository: repository.clone(),
            sides: [old, new].map(str::to_owned),
            sizes: sizes.collect(),
            directories: files
                .iter()
                .flat_map(|file| parents(&file.name))
                .map(Vec::from)
                .collect(),
            limit: FILE_BYTES,
        })
    }

    /// The files whose contents it leaves out, each with its size.
    pub fn left_out(&self) -> Vec<String> {
        let large = self.sizes.iter().filter(|(_, size)| *size > self.limit);
        large
            .map(|(file, size)| format!("{} ({} MiB)", shown(&file.name), size.div_ceil(1 << 20)))
            .collect()
    }

    fn git(&self) -> Git {
        let git = self
            .repository
            .git()
            .offline()
            .frugal()
            .stdin(Stdio::null());
        let git = git.set("core.bigFileThreshold", self.limit.to_string());
        let git = git.words("diff-tree -r --no-ext-diff --no-textconv --ignore-submodules=none");
        // Git reads two files of like size to see whether one was renamed to the other.
        let renames = if self.left_out().len() > 1 {
            "--find-renames=100%"
        } else {
            "--find-renames"
        };
        git.words(renames).args(&self.sides)
    }

    /// Hands the patch to `read`. `git apply` takes a file that is left out from the repository, by
    /// its id, and fails where that lacks it.
    pub fn stream<T>(
        &self,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<io::Result<T>> {
        let binaries = if self.left_out().is_empty() && self.limit == FILE_BYTES {
            "--binary"
        } else {
            "--full-index"
        };
        let unread = self.unread();
        let excluded = unread
            .iter()
            .map(|file| os(&[b":(exclude,literal)", &file.name[..]].concat()));
        let git = self
            .git()
            .words("--patch")
            .words(binaries)
            .args(["--"])
            .args(excluded);
        let rest = String::from_iter(unread.into_iter().filter_map(without_contents));
        git.stream(|stdout| {
            read(&mut BufReader::with_capacity(
                1 << 16,
                stdout.chain(rest.as_bytes()),
            ))
        })
    }

    /// The large files that are added or deleted. Git would read each whole, unless it is a rename.
    fn unread(&self) -> Vec<&Difference> {
        let large = self
            .sizes
            .iter()
            .filter(|(_, size)| *size > self.limit.max(READ_BYTES));
        // Excluding a name would also hide a directory that had it, or has it now.
        let large = large
            .map(|(file, _)| file)
            .filter(|file| !self.directories.contains(&file.name));
        let one_sided =
            Vec::from_iter(large.filter(|file| file.old.is_none() != file.new.is_none()));
        let is_renamed = |file: &&Difference| {
            one_sided
                .iter()
                .any(|other| (&other.old, &other.new) == (&file.new, &file.old))
        };
        one_sided
            .iter()
            .copied()
            .filter(|file| !is_renamed(file))
            .collect()
    }

    pub fn changes(&self) -> Result<Changes> {
        let mut changes = Changes::default();
        for line in self.git().words("--numstat").text()?.lines() {
            // A binary file has dashes for its counts.
            let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
            changes.files += 1;
            changes.insertions += counts.next().unwrap_or(0);
            changes.deletions += counts.next().unwrap_or(0);
        }
        Ok(changes)
    }

    /// Writes no more than [`PATCH_BYTES`], by leaving out more files if it must.
    pub fn write_bounded(&mut self, file: &mut File) -> io::Result<()> {
        for limit in [FILE_BYTES, LEAN_FILE_BYTES] {
            self.limit = limit;
            file.set_len(0).and_then(|()| file.rewind())?;
            let copy =
                |patch: &mut dyn BufRead| match io::copy(&mut patch.take(PATCH_BYTES + 1), file)? {
                    0..=PATCH_BYTES => Ok(()),
                    _ => Err(io::ErrorKind::FileTooLarge.into()),
                };
            match self.stream(copy).map_err(io::Error::other)? {
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {}
                written => return written,
            }
        }
        let cause = format!("it is over {} MiB", PATCH_BYTES >> 20);
        Err(io::Error::new(io::ErrorKind::FileTooLarge, cause))
    }

    /// Leaves either a whole patch at `path`, on disk, or what was there.
    pub fn store(&mut self, path: &Path) -> Result<()> {
        let write = |file: &mut File| self.write_bounded(file).and_then(|()| file.sync_data());
        replace(path, 0o666, write).at(path)
    }
}

/// A line for each file of a patch, and the sums.
pub fn statistics(patch: Vec<u8>) -> Result<String> {
    let git = Git::new("/".as_ref()).words("apply --stat");
    match patch.is_empty() {
        true => Ok(String::new()),
        false => Ok(String::from_utf8_lossy(&git.input(patch).output(&[0])?.stdout).into_owned()),
    }
}

/// What git prints for a binary file that is added or deleted.
fn without_contents(Difference { name, old, new, .. }: &Difference) -> Option<String> {
    let [a, b] = ["a/", "b/"].map(|side| quoted(&[side.as_bytes(), name].concat()));
    let entry = old.as_ref().or(new.as_ref())?;
    let (mode, id, none) = (entry.mode, &entry.id, "0".repeat(entry.id.len()));
    let (change, ids, sides) = match old {
        None => ("new", format!("{none}..{id}"), format!("/dev/null and {b}")),
        Some(_) => (
            "deleted",
            format!("{id}..{none}"),
            format!("{a} and /dev/null"),
        ),
    };
    Some(format!(
        "diff --git {a} {b}\n{change} file mode {mode:o}\nindex {ids}\nBinary files {sides} differ\n"
    ))
}

fn quoted(name: &[u8]) -> String {
    let escaped = String::from_iter(name.iter().map(|byte| match byte {
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        plain => char::from(*plain).to_string(),
    }));
    match escaped.len() == name.len() {
        true => escaped,
        false => format!("\"{escaped}\""),
    }
}
