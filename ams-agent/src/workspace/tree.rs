//! From the files in a work tree to a git tree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::adding::Adding;
use super::git::Git;
use super::ignored::Ignored;
use super::index::{self, Entries, Entry, GITLINK};
use super::listing::{Listing, Name, is_beneath, is_git_dir};
use super::quarantine::Quarantine;
use super::work_tree::WorkTree;
use super::{Result, or_rejected};

pub struct Files<'a> {
    pub quarantine: &'a Quarantine,
    pub root: PathBuf,
    pub now: &'a Listing,
    /// The commit that the files were checked out from, and the one that is checked out now.
    pub base: &'a str,
    pub head: &'a str,
    /// The attempt's own.
    pub index: Option<PathBuf>,
    /// What may differ from `base`.
    pub touched: BTreeSet<Name>,
    /// What differs from `base`, but is no work by itself.
    pub dirty: &'a BTreeSet<Name>,
    /// What each changed submodule's path is to hold: a commit, or nothing any more.
    pub links: &'a [(Name, Option<String>)],
    /// The directories of linked worktrees, which are saved apart.
    pub worktrees: &'a [Name],
}

#[derive(Default)]
pub struct Written {
    /// HEAD's tree with the files as they now are; `None` if the attempt changed nothing in it.
    pub tree: Option<String>,
    /// What the attempt's index has, and neither HEAD nor that tree.
    pub staged: Entries,
    pub ignored: Ignored,
    pub ignored_names: Vec<Name>,
    /// What a tree cannot hold.
    pub aside: Vec<Name>,
    /// Why the attempt's index cannot be read.
    pub bad_index: Option<String>,
}

impl Files<'_> {
    pub fn write(mut self) -> Result<Written> {
        let (now, mut written) = (self.now, Written::default());
        let work_tree = WorkTree {
            repository: self.quarantine.repository.clone(),
            tree: self.root.clone(),
            private: self.quarantine.scratch(""),
        };
        let tree_git = work_tree.tree_git("saving")?;
        let git = || {
            tree_git()
                .offline()
                .frugal()
                .set("core.sparseCheckout", "false")
        };
        git().args(["read-tree", self.head]).run()?;
        let committed = index::entries(git())?;
        let (mut staged, tags) = or_rejected(self.staged(&git))?.unwrap_or_else(|cause| {
            written.bad_index = Some(cause);
            Default::default()
        });

        let mut paths = std::mem::take(&mut self.touched);
        if self.head != self.base {
            // A committed change may have been undone in the file, which then looks untouched.
            let diff = git().words("diff-tree -r -z --name-only --no-renames");
            paths.extend(diff.args([self.base, self.head]).fields()?);
        }
        paths.retain(|name| !self.worktrees.iter().any(|linked| is_beneath(name, linked)));
        let is_new = |name: &&Name| !committed.contains_key(*name) && !tags.contains_key(*name);
        let new = paths
            .iter()
            .filter(is_new)
            .filter(|name| now.leaf(name).is_some());
        let ignored = Ignored::find(git(), new)?;
        paths.retain(|name| !ignored.contains_key(name));
        written.ignored = Ignored::sum_up(&ignored, committed.keys().chain(&paths));
        written.ignored_names = ignored.into_keys().collect();

        if !paths.is_empty() || !self.links.is_empty() || self.head != self.base {
            paths.extend(self.dirty.iter().cloned());
            written.aside = self.update(&git, &paths, &committed, &tags)?;
            written.tree = Some(index::write_tree(git())?);
        }
        staged.retain(|name, entry| entry.has_contents() && committed.get(name) != Some(entry));
        if !staged.is_empty() {
            let saved = index::entries(git())?;
            staged.retain(|name, entry| saved.get(name).is_none_or(|saved| saved.id != entry.id));
        }
        Ok(Written { staged, ..written })
    }

    /// Makes the index hold `paths` as they now are, and returns those that it cannot hold.
    fn update(
        &self,
        git: &(dyn Fn() -> Git + Sync),
        paths: &BTreeSet<Name>,
        committed: &Entries,
        tags: &BTreeMap<Name, u8>,
    ) -> Result<Vec<Name>> {
        let gitlinks = self.gitlinks(committed)?;
        let is_sparse = |name| {
            tags.get(name)
                .is_some_and(|tag| tag.eq_ignore_ascii_case(&b'S'))
        };
        let (mut added, mut removed, mut aside) = (Vec::new(), Vec::new(), Vec::new());
        for name in paths {
            let in_submodule = gitlinks.iter().any(|link| is_beneath(name, link));
            match self.now.leaf(name) {
                Some(stamp) if in_submodule || stamp.kind().is_dir() || is_git_dir(name) => {
                    aside.push(name.clone());
                }
                Some(_) => added.push(name),
                None if is_sparse(name) || gitlinks.contains(&name) => {}
                None => removed.push(name),
            }
        }
        let mut linked = Entries::new();
        for (name, commit) in self.links {
            match commit.clone() {
                Some(id) => drop(linked.insert(name.clone(), Entry { mode: GITLINK, id })),
                None => removed.push(name),
            }
        }
        if !removed.is_empty() {
            let remove = git().words("update-index --force-remove -z --stdin");
            remove.items(removed, 0).run()?;
        }
        let adding = Adding {
            git,
            quarantine: self.quarantine,
            tree: &self.root,
            now: self.now,
        };
        if adding.add(&added)? {
            let taken = index::entries(git())?;
            aside.extend(
                added
                    .into_iter()
                    .filter(|name| !taken.contains_key(*name))
                    .cloned(),
            );
        }
        index::set(git(), &linked).map(|_| aside)
    }

    /// The true submodules. A nested repository that `git add` turned into a bare link is none, so
    /// its files replace the link.
    fn gitlinks<'a>(&self, committed: &'a Entries) -> Result<Vec<&'a Name>> {
        let links = committed.iter().filter(|(_, entry)| entry.is_gitlink());
        let mut links: Vec<_> = links.map(|(name, _)| name).collect();
        if !links.is_empty() && self.head != self.base {
            let declared = self.quarantine.repository.declared_submodules(self.head)?;
            links.retain(|link| declared.iter().any(|(_, path)| path == *link));
        }
        Ok(links)
    }

    fn staged(&self, git: &dyn Fn() -> Git) -> Result<(Entries, BTreeMap<Name, u8>)> {
        let Some(file) = &self.index else {
            return Ok(Default::default());
        };
        let git = || git().env("GIT_INDEX_FILE", file);
        Ok((index::entries(git())?, index::tags(git())?))
    }
}
