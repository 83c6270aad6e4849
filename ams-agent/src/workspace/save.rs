//! From a workspace in which no process is left, to a branch.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::remove_tree;
use super::git::{Git, split};
use super::history::History;
use super::listing::{Listing, Name, is_beneath, is_git_dir, path_of};
use super::repository::Refs;
use super::work_tree::{GITLINK, Seen, Start, WorkTree, gitlinks};
use super::{Result, adding, aside, or_rejected, side_refs};
use crate::types::id::AttemptId;
use crate::util::failpoint;

/// The most of a warning's cause that is kept.
const CAUSE_BYTES: usize = 500;

#[derive(Clone, Copy)]
pub struct SaveTo<'a> {
    pub id: &'a AttemptId,
    /// Takes what git cannot hold.
    pub aside: &'a Path,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Saved {
    /// The branch's commit; `None` without changes.
    pub commit: Option<String>,
    /// The refs made for other branches, tags and stashes.
    pub side_refs: Vec<String>,
    /// Whether anything went to `SaveTo::aside`.
    pub set_aside: bool,
    /// What was not saved in the usual way, each with its cause.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The commit that the work began at.
    #[serde(default)]
    pub(super) base: Option<String>,
    /// The work in submodules, by their paths.
    #[serde(default)]
    pub(super) submodules: Vec<(Name, Saved)>,
}

impl Saved {
    pub fn holds_work(&self) -> bool {
        self.commit.is_some() || !self.side_refs.is_empty() || self.set_aside
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place<'a> {
    Top,
    /// With its git directory, if that is now in the superproject's.
    Submodule(Option<&'a Path>),
}

struct Saving<'a> {
    place: Place<'a>,
    work_tree: &'a WorkTree,
    start: &'a Start,
    now: &'a Listing,
    history: &'a History<'a>,
    touched: BTreeSet<Name>,
    /// What each changed submodule's path is to hold: a commit, or nothing any more.
    links: Vec<(&'a Name, Option<String>)>,
    to: SaveTo<'a>,
    saved: Saved,
}

impl WorkTree {
    /// Changes nothing that matters in the tree, so it can be repeated.
    pub fn save(&self, start: &Start, seen: &Seen, place: Place, to: SaveTo) -> Result<Saved> {
        let now = &seen.now;
        let mut touched = now.changes_since(start.baseline.as_ref().unwrap_or(&seen.pristine));
        touched.remove(&b".git"[..]);
        let absorbed = match place {
            Place::Submodule(absorbed) => absorbed,
            Place::Top => None,
        };
        let mut saving = Saving {
            place,
            work_tree: self,
            start,
            now,
            history: &History::read(self, start, now, absorbed)?,
            touched,
            links: Vec::new(),
            to,
            saved: Saved::default(),
        };
        saving.saved.base = Some(start.base.clone());
        saving.submodules()?;
        let edited = !saving.touched.is_empty() || !saving.links.is_empty();
        if (edited && saving.has_files()) || !saving.history.is_untouched() {
            saving.make_refs()?;
        }
        Ok(saving.saved)
    }
}

impl Saving<'_> {
    /// A submodule that is no longer checked out has commits, but no files to speak for it.
    fn has_files(&self) -> bool {
        self.place == Place::Top || !self.now.is_empty()
    }

    /// Each one's work goes to a branch of the same name in its own repository.
    fn submodules(&mut self) -> Result<()> {
        for (name, inner) in self.work_tree.submodules(self.start)? {
            let (is_there, absorbed) = (self.now.is_directory(name), self.history.absorbed(name)?);
            if !is_there {
                self.links.push((name, None));
            }
            let Some(start) = inner.start()? else {
                continue;
            };
            let to = SaveTo {
                aside: &path_of(self.to.aside, name),
                ..self.to
            };
            let seen = inner.look(is_there, start.submodule_paths())?;
            let absorbed = absorbed.filter(|_| !seen.now.is_directory(b".git"));
            let saved = inner.save(&start, &seen, Place::Submodule(absorbed.as_deref()), to)?;
            self.saved.set_aside |= saved.set_aside;
            let mut unlinked = saved.side_refs.clone();
            match &saved.commit {
                Some(_) if seen.now.is_empty() => unlinked.push(self.to.id.branch()),
                Some(commit) => self.links.push((name, Some(commit.clone()))),
                None => {}
            }
            let path = String::from_utf8_lossy(name);
            for text in &saved.warnings {
                self.saved.warnings.push(format!("in {path}, {text}"));
            }
            let place = |side| format!("{side} in {path}");
            self.saved.side_refs.extend(unlinked.into_iter().map(place));
            self.saved.submodules.push((name.clone(), saved));
        }
        Ok(())
    }

    fn make_refs(&mut self) -> Result<()> {
        let (repository, base, id) = (&self.work_tree.repository, &self.start.base, self.to.id);
        let (head, mut side) = match or_rejected(self.history.import())? {
            Ok(imported) => imported,
            Err(cause) => {
                self.warn(
                    "the attempt's commits cannot be used, so its files are saved as one commit",
                    &cause,
                );
                if let Place::Submodule(Some(absorbed)) = self.place {
                    aside::copy_history(absorbed, &self.to.aside.join(".git"))?;
                    self.saved.set_aside = true;
                }
                self.set_aside(b".git")?;
                (base.clone(), Refs::new())
            }
        };
        failpoint::reached("objects-imported");
        let mut tip = head.clone();
        if self.has_files()
            && let Some(tree) = self.write_tree(&head)?
        {
            let shared = match head == *base {
                true => Some(head.clone()),
                false => repository.merge_base(base, &head)?,
            };
            let related = shared.is_some();
            // Merging an ancestor would change nothing. A submodule may well be pinned to one.
            if shared.as_ref() == Some(&head) && self.place == Place::Top {
                tip = base.clone();
            }
            if !related || repository.tree_of(&tip)? != tree {
                // Without the base among its ancestors, the branch could not be merged.
                let parents: &[&str] = if related { &[&tip] } else { &[&head, base] };
                let message = format!("Uncommitted work of attempt {id}");
                tip = repository.commit(&tree, parents, &message)?;
            }
        }
        // The command made its commits on a branch, and then went back to where it began.
        let branch = side.keys().find(|name| name.starts_with("heads/")).cloned();
        if tip == *base {
            tip = branch.and_then(|name| side.remove(&name)).unwrap_or(tip);
        }
        let mut orders = Vec::new();
        for (name, commit) in side {
            let name = side_refs(id) + &name;
            orders.push(format!("update {name} {commit}"));
            self.saved.side_refs.push(name);
        }
        repository.change_refs(orders)?;
        if tip != *base {
            self.saved.commit = Some(repository.create_branch(&id.branch(), &tip)?);
        }
        failpoint::reached("branch-made");
        Ok(())
    }

    /// HEAD's tree with the files as they now are; `None` if the attempt changed nothing in it.
    fn write_tree(&mut self, head: &str) -> Result<Option<String>> {
        let (start, now) = (self.start, self.now);
        remove_tree(&self.work_tree.private.join("saving"))?;
        let tree_git = self.work_tree.tree_git("saving")?;
        let git = || tree_git().offline().set("core.sparseCheckout", "false");
        git().args(["read-tree", head]).run()?;
        let (staged, sparse) = self.staged(git())?;
        let listed = || git().words("ls-files -z").fields();
        let tracked: HashSet<_> = listed()?.into_iter().chain(staged).collect();
        let mut paths = std::mem::take(&mut self.touched);
        if head != start.base {
            // A committed change may have been undone in the file, which then looks untouched.
            let diff = git().words("diff-tree -r -z --name-only --no-renames");
            paths.extend(diff.args([&start.base, head]).fields()?);
        }
        let new = paths
            .iter()
            .filter(|name| !tracked.contains(*name) && now.leaf(name).is_some());
        for name in ignored(git(), new)? {
            paths.remove(&name);
        }
        if paths.is_empty() && self.links.is_empty() && head == start.base {
            return Ok(None);
        }
        paths.extend(start.dirty.iter().cloned());

        let gitlinks = self.gitlinks(tree_git(), head)?;
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for name in &paths {
            let in_submodule = gitlinks.iter().any(|link| is_beneath(name, link));
            match now.leaf(name) {
                Some(stamp) if in_submodule || stamp.kind().is_dir() || is_git_dir(name) => {
                    self.set_aside(name)?;
                }
                Some(_) => added.push(name),
                None if sparse.contains(name) || gitlinks.contains(name) => {}
                None => removed.push(name),
            }
        }
        let gone = self.links.iter().filter(|(_, commit)| commit.is_none());
        removed.extend(gone.map(|(name, _)| *name));
        if !removed.is_empty() {
            let remove = git().words("update-index --force-remove -z --stdin");
            remove.items(removed, 0).run()?;
        }
        // Git passes over names such as `.GIT` with only a warning.
        if adding::add(&git, now, &added)? {
            let taken: HashSet<_> = listed()?.into_iter().collect();
            for name in added.into_iter().filter(|name| !taken.contains(*name)) {
                self.set_aside(name)?;
            }
        }
        for (name, commit) in &self.links {
            if let Some(commit) = commit {
                adding::set_entry(git(), GITLINK, commit, name)?;
            }
        }
        git().words("write-tree --missing-ok").text().map(Some)
    }

    /// The true submodules. A nested repository that `git add` turned into a bare link is none, so
    /// its files replace the link.
    fn gitlinks(&self, git: Git, head: &str) -> Result<Vec<Name>> {
        let mut links: Vec<_> = gitlinks(git)?.into_iter().map(|(_, name)| name).collect();
        if !links.is_empty() && head != self.start.base {
            let declared = self.work_tree.repository.declared_submodules(head)?;
            links.retain(|link| declared.iter().any(|(_, path)| path == link));
        }
        Ok(links)
    }

    /// The paths in the attempt's index, and those among them that a sparse checkout leaves out.
    fn staged(&mut self, git: Git) -> Result<(Vec<Name>, HashSet<Name>)> {
        let mut fields = Vec::new();
        if let Some(index) = self.history.index() {
            let list = git.env("GIT_INDEX_FILE", index).words("ls-files -z -t");
            match or_rejected(list.fields())? {
                Ok(listed) => fields = listed,
                Err(cause) => self.warn("the attempt's index cannot be read, so ignored files that it staged are left out", &cause),
            }
        }
        let tagged = || fields.iter().filter_map(|field| split(field, b' '));
        let all = tagged().map(|(_, name)| name.to_vec());
        let sparse = tagged().filter(|(tag, _)| tag == b"S");
        let sparse = sparse.map(|(_, name)| name.to_vec());
        Ok((all.collect(), sparse.collect()))
    }

    /// Git's words may quote what the attempt wrote.
    fn warn(&mut self, what: &str, cause: &str) {
        let cause = cause.replace('\n', "; ").replace(char::is_control, " ");
        let cause = &cause[..cause.floor_char_boundary(CAUSE_BYTES)];
        self.saved.warnings.push(format!("{what}: {cause}"));
    }

    fn set_aside(&mut self, name: &[u8]) -> Result<()> {
        self.saved.set_aside |= aside::keep(&self.work_tree.tree, self.now, name, self.to.aside)?;
        Ok(())
    }
}

fn ignored<'a>(git: Git, names: impl Iterator<Item = &'a Name>) -> Result<Vec<Name>> {
    // Without the prefix, a name that starts with a colon would be read as a pathspec's magic.
    let names = names.map(|name| [b"./", &name[..]].concat());
    let check = git.words("check-ignore --no-index -z --stdin");
    let found = check.items(names, 0).fields()?;
    let names = found.iter().filter_map(|name| name.get(2..));
    Ok(names.map(<[u8]>::to_vec).collect())
}
