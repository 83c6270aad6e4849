//! The new files that git ignores, and that are therefore not saved.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::Result;
use super::git::Git;
use super::listing::{Name, parents, shown};

/// A directory with more of them is named in their place.
const FILES_BY_NAME: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Ignored {
    /// By the repository's own rules. Files come before directories.
    pub by_repository: Vec<String>,
    /// Only by the caller's global ignore file, which the repository's other users lack.
    pub by_caller: Vec<String>,
}

impl Ignored {
    /// Those of `names` that are ignored, each with whether the global file decided that.
    pub fn find<'a>(
        git: Git,
        names: impl Iterator<Item = &'a Name>,
    ) -> Result<BTreeMap<Name, bool>> {
        // Without the prefix, a name that starts with a colon would be read as a pathspec's magic.
        let names = names.map(|name| [b"./", &name[..]].concat());
        let check = git.words("check-ignore --no-index --verbose -z --stdin");
        let fields = check.items(names, 0).fields()?;
        let found = fields
            .as_chunks()
            .0
            .iter()
            .filter_map(|[source, _, pattern, name]| {
                let is_global = source.starts_with(b"/") && !source.ends_with(b"/info/exclude");
                let name = name.get(2..).filter(|_| !pattern.starts_with(b"!"))?;
                Some((name.to_vec(), is_global))
            });
        Ok(found.collect())
    }

    /// `saved` are the files beside them, whose directories cannot stand for ignored files.
    pub fn sum_up<'a>(
        ignored: &BTreeMap<Name, bool>,
        saved: impl Iterator<Item = &'a Name>,
    ) -> Self {
        if ignored.is_empty() {
            return Self::default();
        }
        let used: HashSet<_> = saved.flat_map(|name| parents(name)).collect();
        let list = |global: bool| {
            let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (name, _) in ignored
                .iter()
                .filter(|(_, is_global)| **is_global == global)
            {
                let top = parents(name).find(|parent| !used.contains(parent));
                groups.entry(top.unwrap_or(name)).or_default().push(name);
            }
            let (few, many): (Vec<_>, Vec<_>) = groups
                .into_iter()
                .partition(|(_, names)| names.len() <= FILES_BY_NAME);
            let files = few
                .iter()
                .flat_map(|(_, names)| names)
                .map(|name| shown(name));
            let directories = many
                .iter()
                .map(|(top, names)| format!("{}/ ({} files)", shown(top), names.len()));
            files.chain(directories).collect()
        };
        Self {
            by_repository: list(false),
            by_caller: list(true),
        }
    }

    /// For those whose files were not counted.
    pub fn add_directories<'a>(&mut self, ignored: impl Iterator<Item = (&'a Name, &'a bool)>) {
        for (name, is_global) in ignored {
            let list = if *is_global {
                &mut self.by_caller
            } else {
                &mut self.by_repository
            };
            list.push(format!("{}/", shown(name)));
        }
    }

    /// Takes in those of a submodule or a linked worktree, or with no `directory` those of the top.
    pub fn add_beneath(&mut self, directory: &str, inner: &Self) {
        let place = |name: &String| Path::new(directory).join(name).display().to_string();
        self.by_repository
            .extend(inner.by_repository.iter().map(place));
        self.by_caller.extend(inner.by_caller.iter().map(place));
    }
}
