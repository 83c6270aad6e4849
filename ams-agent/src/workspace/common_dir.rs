//! The main git directory, as an attempt in a linked worktree has it.
//!
//! To delete any ref, git makes a lock file beside `packed-refs`. The real directory must not be
//! writable, since its config and hooks are obeyed outside. So the attempt gets one of its own, of
//! links to the real entries.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::read_plain;
use super::history::is_ref_name;
use super::repository::Refs;
use super::{At, Repository, Result};
use crate::util::fs::{entries, if_present};
use crate::util::small_files::SmallFile;

const PACKED: &str = "packed-refs";
/// Git follows five links to the file that it locks and replaces, and the kernel follows a sixth to
/// the real one. So the attempt reads the real refs until it rewrites them.
const CHAIN: [&str; 6] = [
    PACKED, "packed-1", "packed-2", "packed-3", "packed-4", "packed-5",
];

impl Repository {
    pub fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    /// The entries of the attempt's directory, but for its config.
    pub fn links_to_common_dir(&self) -> Result<Vec<(PathBuf, SmallFile)>> {
        let mut links = Vec::new();
        for path in entries(&self.common_dir).at(&self.common_dir)? {
            let is_own = path.ends_with(PACKED)
                || path.ends_with("config")
                || path.extension() == Some("lock".as_ref());
            links.extend(
                path.file_name()
                    .filter(|_| !is_own)
                    .map(|name| (name.into(), SmallFile::Link(path.clone()))),
            );
        }
        let targets = CHAIN[1..]
            .iter()
            .map(PathBuf::from)
            .chain([self.common_dir.join(PACKED)]);
        links.extend(
            CHAIN
                .map(PathBuf::from)
                .into_iter()
                .zip(targets.map(SmallFile::Link)),
        );
        Ok(links)
    }

    pub fn note_packed_refs(&self, note: &Path) -> Result<()> {
        let packed = read_plain(&self.common_dir, PACKED)?;
        packed.map_or(Ok(()), |bytes| fs::write(note, bytes).at(note))
    }

    /// Makes here the changes that an attempt made to the packed refs in `own`, which lies beneath
    /// `root`. A ref that has moved here since the `note` stays. It can be repeated.
    pub fn adopt_packed_refs(&self, note: &Path, root: &Path, own: &str) -> Result<()> {
        let Some(after) = read_plain(root, &format!("{own}/{}", CHAIN[5]))? else {
            return Ok(());
        };
        let before = if_present(fs::read(note)).at(note)?.unwrap_or_default();
        let (before, after, now) = (parse(&before), parse(&after), self.refs_beneath("refs/")?);
        let mut orders = Vec::new();
        for name in before
            .keys()
            .chain(after.keys().filter(|name| !before.contains_key(*name)))
        {
            let is_loose = self.common_dir.join(name).is_file();
            if !is_loose && now.get(name) == before.get(name) && before.get(name) != after.get(name)
            {
                orders.push(match after.get(name) {
                    Some(id) => format!("update {name} {id}"),
                    None => format!("delete {name}"),
                });
            }
        }
        self.change_refs(orders)
    }
}

fn parse(packed: &[u8]) -> Refs {
    let text = String::from_utf8_lossy(packed);
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    let valid = pairs
        .filter(|(id, name)| is_ref_name(name) && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    valid.map(|(id, name)| (name.into(), id.into())).collect()
}
