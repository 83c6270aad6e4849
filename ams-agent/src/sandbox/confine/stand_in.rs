//! The attempt's own files in the place of real ones, which takes a view.

use std::fs;
use std::path::{Path, PathBuf};

use super::access::{Access, Backing, Entry, Right, SCRATCH};
use crate::util::fs::in_real_directory;

/// What a stand-in has at a path beneath it.
#[derive(Clone, Copy, PartialEq)]
pub enum Has {
    Nothing,
    Directory,
    Other,
}

impl Access {
    /// `at` is a real path, which need not exist.
    pub fn stand_in(&mut self, at: &Path, source: &Path, right: Right, is_directory: bool) {
        let entry = Entry {
            right,
            is_directory,
            source: Some(in_real_directory(source)),
            is_pinned: false,
        };
        self.rights.insert(at.to_owned(), entry);
    }

    /// Lets what may be read in `top` join the files of its stand-in without covering any. A directory
    /// that both have is granted entry by entry. `has` gets paths relative to `top`.
    pub fn make_room(&mut self, top: &Path, has: impl Fn(&Path) -> Has) {
        let beneath = self.rights.keys().filter(|path| path.starts_with(top));
        let mut pending = Vec::from_iter(beneath.cloned());
        while let Some(path) = pending.pop() {
            let is_read = |entry: &&Entry| entry.right == Right::Read && entry.source.is_none();
            let found = path.strip_prefix(top).map_or(Has::Nothing, &has);
            if found == Has::Nothing || self.rights.get(&path).filter(is_read).is_none() {
                continue;
            }
            self.rights.remove(&path);
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            for entry in entries.filter(|_| found == Has::Directory) {
                match fs::read_link(entry.path()) {
                    Ok(target) => drop(self.links.insert(entry.path(), target)),
                    Err(_) => {
                        self.add(entry.path(), Right::Read);
                        pending.push(entry.path());
                    }
                }
            }
        }
    }

    /// The outermost mounts and links beneath `top`, relative to it.
    pub fn placed_in(&self, top: &Path) -> Vec<PathBuf> {
        let placed = self.needed().map(|(path, _)| path);
        let placed = placed.chain(self.links.keys().map(PathBuf::as_path));
        let mut names = Vec::from_iter(placed.filter_map(|path| path.strip_prefix(top).ok()));
        names.retain(|name| name.file_name().is_some());
        names.sort();
        names.dedup_by(|inner, outer| inner.starts_with(outer));
        names.into_iter().map(Path::to_owned).collect()
    }

    /// Each directory that the attempt can write, by its path inside and its path outside.
    pub fn writable(&self) -> Vec<(PathBuf, PathBuf)> {
        let written = (self.needed())
            .filter(|(_, entry)| entry.right == Right::Write && entry.is_directory)
            .map(|(path, entry)| (path, entry.source.as_deref().unwrap_or(path)));
        let mut all = Vec::from_iter(written.map(|(at, source)| (at.into(), source.into())));
        if let Some(Backing::Disk(sources)) = &self.backing {
            let scratch = SCRATCH.iter().map(PathBuf::from).zip(sources.clone());
            all.extend(scratch.filter(|(at, _)| !self.replaces(at)));
        }
        all
    }
}
