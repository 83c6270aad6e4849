//! The scratch home: first as a plan, and then on disk.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::profiles::Cache;
use crate::sandbox::confine::stand_in::Has;
use crate::util::small_files::SmallFile;

/// Holds `ams`, and the other files that are ams's own.
pub const OWN: &str = ".ams";

pub enum Item {
    File(SmallFile),
    Directory,
    Cache(&'static Cache),
}

/// By names relative to it; parents come first.
#[derive(Default)]
pub struct Home(BTreeMap<PathBuf, Item>);

impl Home {
    /// The first to claim a name keeps it. Nothing is made beneath a link, where it would land in
    /// the caller's own directories, or in a cache, where an attempt could have made a link.
    pub fn put(&mut self, name: impl AsRef<Path>, item: Item) {
        let name = PathBuf::from_iter(name.as_ref().components());
        let is_plain = name
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let above = || {
            name.ancestors()
                .skip(1)
                .filter(|above| above.file_name().is_some())
        };
        if is_plain
            && name.file_name().is_some()
            && above().all(|above| self.has(above) != Has::Other)
        {
            for above in above() {
                self.0.entry(above.to_owned()).or_insert(Item::Directory);
            }
            self.0.entry(name).or_insert(item);
        }
    }

    pub fn write(&mut self, name: impl AsRef<Path>, text: impl Into<String>) {
        self.put(name, Item::File(SmallFile::text(text)));
    }

    /// Links `name` to `target`. If it already holds something, the target's entries join that.
    pub fn link(&mut self, name: &Path, target: &Path) {
        if self.has(name) != Has::Directory {
            return self.put(name, Item::File(SmallFile::Link(target.to_owned())));
        }
        for entry in fs::read_dir(target).into_iter().flatten().flatten() {
            self.link(&name.join(entry.file_name()), &entry.path());
        }
    }

    pub fn has(&self, name: &Path) -> Has {
        match self.0.get(name) {
            None if name.file_name().is_some() => Has::Nothing,
            None | Some(Item::Directory) => Has::Directory,
            Some(_) => Has::Other,
        }
    }

    /// The item that is, or that holds, `name`, unless it is a plain directory.
    pub fn around(&self, name: &Path) -> Option<&Item> {
        let mut items = name.ancestors().filter_map(|name| self.0.get(name));
        items.find(|item| !matches!(item, Item::Directory))
    }

    /// Relative to `directory`, and less those beneath a name that starts with a dot.
    pub fn visible_files_in(&self, directory: &Path) -> impl Iterator<Item = PathBuf> {
        let files = self
            .0
            .iter()
            .filter(|(_, item)| matches!(item, Item::File(SmallFile::Plain { .. })));
        let inner = files.filter_map(move |(name, _)| name.strip_prefix(directory).ok());
        inner
            .filter(|name| !name.as_os_str().as_encoded_bytes().starts_with(b"."))
            .map(Path::to_owned)
    }

    pub fn caches(&self) -> impl Iterator<Item = (&Path, &'static Cache)> {
        self.0.iter().filter_map(|(name, item)| match item {
            Item::Cache(cache) => Some((name.as_path(), *cache)),
            _ => None,
        })
    }

    /// All but the caches.
    pub fn create(&self, root: &Path) -> io::Result<()> {
        self.0.iter().try_for_each(|(name, item)| match item {
            Item::File(file) => file.write(&root.join(name)),
            Item::Directory => fs::create_dir(root.join(name)),
            Item::Cache(_) => Ok(()),
        })
    }
}
