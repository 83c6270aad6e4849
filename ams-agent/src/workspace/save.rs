//! From a workspace in which no process is left, to a branch.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::remove_tree;
use super::git::{Git, split};
use super::history::{History, Imported, offline};
use super::listing::{Listing, Name, ScanMode, is_beneath, is_git_dir, path_of};
use super::work_tree::{GITLINK, Start, TreeGit, WorkTree};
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

/// What a submodule's path is to hold: a commit, or nothing any more.
type Gitlink<'a> = (&'a Name, Option<String>);

/// What became of a submodule's work tree.
struct Nested {
    is_there: bool,
    /// Its git directory, if that is now in the superproject's.
    absorbed: Option<PathBuf>,
}

struct Saving<'a> {
    is_nested: bool,
    /// A submodule that is no longer checked out has commits, but no files to speak for it.
    has_files: bool,
    absorbed: Option<&'a Path>,
    work_tree: &'a WorkTree,
    start: &'a Start,
    now: &'a Listing,
    to: SaveTo<'a>,
    saved: Saved,
}

impl WorkTree {
    /// Changes nothing that matters in the tree, so it can be repeated. Also returns the listing.
    pub fn save(&self, start: &Start, pristine: &Listing, to: SaveTo) -> Result<(Saved, Listing)> {
        self.save_as(None, start, pristine, to)
    }

    fn save_as(
        &self,
        nested: Option<&Nested>,
        start: &Start,
        pristine: &Listing,
        to: SaveTo,
    ) -> Result<(Saved, Listing)> {
        let now = match nested.is_none_or(|nested| nested.is_there) {
            true => Listing::scan(&self.tree, &start.submodule_paths(), ScanMode::Repair)?,
            false => Listing::default(),
        };
        let mut touched = now.changes_since(start.baseline.as_ref().unwrap_or(pristine));
        touched.remove(&b".git"[..]);
        let absorbed = nested.and_then(|nested| nested.absorbed.as_deref());
        let absorbed = absorbed.filter(|_| !now.is_directory(b".git"));
        let history = History::read(self, start, &now, absorbed)?;
        let mut saving = Saving {
            is_nested: nested.is_some(),
            has_files: nested.is_none() || !now.is_empty(),
            absorbed,
            work_tree: self,
            start,
            now: &now,
            to,
            saved: Saved {
                base: Some(start.base.clone()),
                ..Saved::default()
            },
        };
        let links = saving.submodules(&history)?;
        let edited = saving.has_files && (!touched.is_empty() || !links.is_empty());
        if edited || !history.is_untouched() {
            saving.make_refs(&history, &touched, &links)?;
        }
        let saved = saving.saved;
        Ok((saved, now))
    }
}

impl<'a> Saving<'a> {
    /// Each one's work goes to a branch of the same name in its own repository.
    fn submodules(&mut self, history: &History) -> Result<Vec<Gitlink<'a>>> {
        let mut links = Vec::new();
        for (name, inner) in self.work_tree.submodules(self.start)? {
            let nested = Nested {
                is_there: self.now.is_directory(name),
                absorbed: history.absorbed(name)?,
            };
            if !nested.is_there {
                links.push((name, None));
            }
            let Some(start) = inner.start()? else {
                continue;
            };
            let to = SaveTo {
                aside: &path_of(self.to.aside, name),
                ..self.to
            };
            let (saved, now) =
                inner.save_as(Some(&nested), &start, &inner.pristine_listing()?, to)?;
            self.saved.set_aside |= saved.set_aside;
            let mut unlinked = saved.side_refs.clone();
            match &saved.commit {
                Some(_) if now.is_empty() => unlinked.push(self.to.id.branch()),
                Some(commit) => links.push((name, Some(commit.clone()))),
                None => {}
            }
            let path = String::from_utf8_lossy(name);
            let warnings = saved
                .warnings
                .iter()
                .map(|text| format!("in {path}, {text}"));
            self.saved.warnings.extend(warnings);
            let place = |side| format!("{side} in {path}");
            self.saved.side_refs.extend(unlinked.into_iter().map(place));
            self.saved.submodules.push((name.clone(), saved));
        }
        Ok(links)
    }

    fn make_refs(
        &mut self,
        history: &History,
        touched: &BTreeSet<Name>,
        links: &[Gitlink],
    ) -> Result<()> {
        let (repository, base, id) = (&self.work_tree.repository, &self.start.base, self.to.id);
        let Imported { head, mut side } = match or_rejected(history.import())? {
            Ok(imported) => imported,
            Err(cause) => {
                self.warn(
                    "the attempt's commits cannot be used, so its files are saved as one commit",
                    &cause,
                );
                if let Some(absorbed) = self.absorbed {
                    aside::copy_history(absorbed, &self.to.aside.join(".git"))?;
                    self.saved.set_aside = true;
                }
                self.set_aside(b".git")?;
                Imported {
                    head: base.clone(),
                    side: Default::default(),
                }
            }
        };
        failpoint::reached("objects-imported");
        let mut tip = head.clone();
        if self.has_files
            && let Some(tree) = self.write_tree(history, &head, touched, links)?
        {
            let shared = match head == *base {
                true => Some(head.clone()),
                false => repository.merge_base(base, &head)?,
            };
            let related = shared.is_some();
            // Merging an ancestor would change nothing. A submodule may well be pinned to one.
            if shared.as_ref() == Some(&head) && !self.is_nested {
                tip = base.clone();
            }
            if !related || repository.tree_of(&tip)? != tree {
                // Without the base among its ancestors, the branch could not be merged.
                let parents = if related {
                    vec![&*tip]
                } else {
                    vec![&*head, base]
                };
                tip = repository.commit(
                    &tree,
                    &parents,
                    &format!("Uncommitted work of attempt {id}"),
                )?;
            }
        }
        // The command made its commits on a branch, and then went back to where it began.
        let branch = side.keys().find(|name| name.starts_with("heads/")).cloned();
        if let Some(commit) = branch
            .filter(|_| tip == *base)
            .and_then(|name| side.remove(&name))
        {
            tip = commit;
        }
        let side = side
            .into_iter()
            .map(|(name, commit)| (side_refs(id) + &name, commit))
            .collect();
        repository.set_refs(&side)?;
        self.saved.side_refs.extend(side.into_keys());
        if tip != *base {
            self.saved.commit = Some(repository.create_branch(&id.branch(), &tip)?);
        }
        failpoint::reached("branch-made");
        Ok(())
    }

    /// HEAD's tree with the files as they now are; `None` if the attempt changed nothing in it.
    fn write_tree(
        &mut self,
        history: &History,
        head: &str,
        touched: &BTreeSet<Name>,
        links: &[Gitlink],
    ) -> Result<Option<String>> {
        let (start, now) = (self.start, self.now);
        remove_tree(&self.work_tree.private.join("saving"))?;
        let tree = self.work_tree.tree_git("saving")?;
        let git = || offline(tree.git()).set("core.sparseCheckout", "false");
        git().args(["read-tree", head]).run()?;
        let (staged, sparse) = self.staged(history, git())?;
        let tracked = git().args(["ls-files", "-z"]).fields()?;
        let tracked: HashSet<_> = tracked.into_iter().chain(staged).collect();
        let mut paths = touched.clone();
        if head != start.base {
            // A committed change may have been undone in the file, which then looks untouched.
            let args = [
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                "--no-renames",
                &start.base,
                head,
            ];
            paths.extend(git().args(args).fields()?);
        }
        let new = paths
            .iter()
            .filter(|name| !tracked.contains(*name) && now.leaf(name).is_some());
        for name in ignored(git(), new)? {
            paths.remove(&name);
        }
        if paths.is_empty() && links.is_empty() && head == start.base {
            return Ok(None);
        }
        paths.extend(start.dirty.iter().cloned());

        let gitlinks = self.gitlinks(&tree, head)?;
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
        removed.extend(
            links
                .iter()
                .filter(|(_, commit)| commit.is_none())
                .map(|(name, _)| *name),
        );
        if !removed.is_empty() {
            let args = ["update-index", "--force-remove", "-z", "--stdin"];
            git().args(args).items(removed, 0).run()?;
        }
        // Git passes over names such as `.GIT` with only a warning.
        if adding::add(&git, now, &added)? {
            let taken: HashSet<_> = git()
                .args(["ls-files", "-z"])
                .fields()?
                .into_iter()
                .collect();
            for name in added.into_iter().filter(|name| !taken.contains(*name)) {
                self.set_aside(name)?;
            }
        }
        for (name, commit) in links {
            if let Some(commit) = commit {
                adding::set_entry(git(), GITLINK, commit, name)?;
            }
        }
        git().args(["write-tree", "--missing-ok"]).text().map(Some)
    }

    /// The true submodules. A nested repository that `git add` turned into a bare link is none, so
    /// its files replace the link.
    fn gitlinks(&self, tree: &TreeGit, head: &str) -> Result<Vec<Name>> {
        let mut links: Vec<_> = tree.gitlinks()?.into_iter().map(|(_, name)| name).collect();
        if !links.is_empty() && head != self.start.base {
            let declared = self.work_tree.repository.declared_submodules(head)?;
            links.retain(|link| declared.iter().any(|(_, path)| path == link));
        }
        Ok(links)
    }

    /// The paths in the attempt's index, and those among them that a sparse checkout leaves out.
    fn staged(&mut self, history: &History, git: Git) -> Result<(Vec<Name>, HashSet<Name>)> {
        let mut fields = Vec::new();
        if let Some(index) = history.index() {
            let list = git
                .env("GIT_INDEX_FILE", index)
                .args(["ls-files", "-z", "-t"]);
            match or_rejected(list.fields())? {
                Ok(listed) => fields = listed,
                Err(cause) => self.warn("the attempt's index cannot be read, so ignored files that it staged are left out", &cause),
            }
        }
        let tagged = || fields.iter().filter_map(|field| split(field, b' '));
        let all = tagged().map(|(_, name)| name.to_vec());
        let sparse = tagged().filter(|(tag, _)| tag == b"S");
        Ok((
            all.collect(),
            sparse.map(|(_, name)| name.to_vec()).collect(),
        ))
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
    let found = git
        .args(["check-ignore", "--no-index", "-z", "--stdin"])
        .items(names, 0)
        .fields()?;
    Ok(found
        .iter()
        .filter_map(|name| Some(name.get(2..)?.to_vec()))
        .collect())
}
