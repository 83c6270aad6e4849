//! The order of a save: commits, files, remnants and filters in a quarantine, and then the refs.

use std::collections::BTreeSet;

use super::filtering::Filtering;
use super::filters::Filters;
use super::git::but_not;
use super::history::History;
use super::listing::{Listing, Name, ScanMode, parents, path_of, shown};
use super::look::Seen;
use super::quarantine::Quarantine;
use super::remnants::{Remnants, UNNAMED};
use super::repository::Refs;
use super::saved::{Place, SaveTo, Saved, UNCOMMITTED};
use super::signing::User;
use super::tree::Files;
use super::tries::Tries;
use super::work_tree::{Start, WorkTree};
use super::{Result, WorkspaceError, aside, index, or_rejected, side_refs};
use crate::util::failpoint;
use crate::util::text::some_of;

struct Saving<'a> {
    place: Place<'a>,
    work_tree: &'a WorkTree,
    start: &'a Start,
    now: &'a Listing,
    history: &'a History<'a>,
    touched: BTreeSet<Name>,
    /// What each changed submodule's path is to hold: a commit, or nothing any more.
    links: Vec<(Name, Option<String>)>,
    to: SaveTo<'a>,
}

impl WorkTree {
    /// Changes nothing that matters in the tree, so it can be repeated.
    pub fn save(&self, start: &Start, seen: &Seen, place: Place, to: SaveTo) -> Result<Saved> {
        let now = &seen.now;
        let mut touched = now.changes_since(start.baseline.as_ref().unwrap_or(&seen.pristine));
        touched.remove(&b".git"[..]);
        touched.retain(|name| !parents(name).any(|parent| seen.pruned.contains_key(parent)));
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
        };
        let mut saved = saving.submodules()?;
        let edited = !saving.touched.is_empty() || !saving.links.is_empty();
        if (edited && saving.has_files())
            || !saving.history.is_untouched()
            || !saving.tries()?.is_first()
        {
            use WorkspaceError::{Git, History, NoGit};
            // A `git gc` may have taken an object between two steps, which is not the attempt's fault.
            saved = match saving.transaction(saved.clone(), false) {
                Err(Git { .. } | History(_) | NoGit(_)) => saving.transaction(saved, true),
                other => other,
            }?;
        }
        let (given, dependencies) = (start.baseline.as_ref(), self.dependencies());
        let is_new = |name: &Name| {
            !dependencies.contains(name) && !given.is_some_and(|given| given.is_directory(name))
        };
        saved
            .ignored
            .add_directories(seen.pruned.iter().filter(|(name, _)| is_new(name)));
        let large = seen
            .pruned
            .keys()
            .filter(|name| !dependencies.contains(name));
        saved.ignored_names.extend(large.cloned());
        if saved.set_aside && place == Place::Top {
            aside::sync(to.aside)?;
        }
        Ok(saved)
    }

    /// For a tree whose private files a power cut has emptied: every file counts as touched.
    pub fn save_unlisted(&self, base: &str, to: SaveTo) -> Result<Saved> {
        let now = Listing::scan(&self.tree, &[], ScanMode::Repair)?;
        // The same cut may have emptied files that the attempt never touched.
        let mut pristine = now.clone();
        pristine.0.retain(|_, stamp| stamp.size == 0);
        let start = Start {
            base: base.to_owned(),
            refs: self.repository.refs()?.clone(),
            ..Start::default()
        };
        let seen = Seen {
            pristine,
            now,
            submodules: Vec::new(),
            pruned: Default::default(),
        };
        let mut saved = self.save(&start, &seen, Place::Top, to)?;
        if saved.holds_work() {
            saved.warn(
                "the list of its files is damaged, as after a power cut",
                "files that it deleted or left empty stay as in the base",
            );
        }
        Ok(saved)
    }
}

impl Saving<'_> {
    fn tries(&self) -> Result<Tries<'_>> {
        Tries::read(&self.work_tree.private, self.to.id)
    }

    /// A submodule that is no longer checked out has commits, but no files to speak for it.
    fn has_files(&self) -> bool {
        self.place == Place::Top || !self.now.is_empty()
    }

    /// Each one's work goes to a branch of the same name in its own repository.
    fn submodules(&mut self) -> Result<Saved> {
        let mut all = Saved {
            base: Some(self.start.base.clone()),
            dirty: self.start.dirty.clone(),
            ..Saved::default()
        };
        for (name, inner) in self.work_tree.submodules(self.start)? {
            let (is_there, absorbed) = (self.now.is_directory(name), self.history.absorbed(name)?);
            if !is_there {
                self.links.push((name.clone(), None));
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
            let mut unlinked = saved.side_refs.clone();
            match &saved.commit {
                Some(_) if seen.now.is_empty() => unlinked.push(self.to.id.branch()),
                Some(commit) => self.links.push((name.clone(), Some(commit.clone()))),
                None => {}
            }
            all.add_submodule(name, saved, unlinked);
        }
        Ok(all)
    }

    /// Only the `last` try works around a history that git rejects.
    fn transaction(&self, mut saved: Saved, last: bool) -> Result<Saved> {
        let (real, id) = (&self.work_tree.repository, self.to.id);
        if !real.exists() {
            return Err(WorkspaceError::Gone(real.root().to_owned()));
        }
        let quarantine = &Quarantine::create(real, &self.work_tree.private.join("quarantine"))?;
        let base = &self.base(quarantine, &mut saved)?;
        let branch = format!("refs/heads/{}", id.branch());
        let mut known = quarantine.settled([branch.clone(), side_refs(id) + "*"])?;
        known.push(base.clone());

        let imported = match *base == self.start.base {
            true => self.history.import(quarantine, &known),
            false if self.history.is_untouched() => Ok((base.clone(), Refs::new())),
            false => Err(WorkspaceError::History(
                "they build on a commit that is gone".into(),
            )),
        };
        let what = "the attempt's commits cannot be used, so its files are saved as one commit";
        let imported = self.salvage(imported, last, what, &mut saved)?;
        let has_history = imported.is_some() && !self.history.is_untouched();
        let (head, mut side) = imported.unwrap_or_else(|| (base.clone(), Refs::new()));
        failpoint::reached("objects-imported");

        let filters = Filters::of(real)?;
        let mut remnants = Remnants::new(self.history, quarantine, self.to, base, &known)?;
        let mut tip = head.clone();
        let mut aside = Vec::new();
        if self.has_files() {
            let files = Files {
                quarantine,
                root: self.work_tree.tree.clone(),
                now: self.now,
                base,
                head: &head,
                index: self.history.index(),
                touched: self.touched.clone(),
                dirty: &self.start.dirty,
                links: &self.links,
                worktrees: &remnants.worktrees_in(&self.work_tree.tree),
            };
            let written = files.write()?;
            if let Some(cause) = &written.bad_index {
                saved.warn(
                    "the attempt's index cannot be read, so what it only staged is left out",
                    cause,
                );
            }
            saved.ignored.add_beneath("", &written.ignored);
            saved.ignored_names.extend(written.ignored_names);
            remnants.staged(&head, written.staged);
            aside = written.aside;
            if let Some(tree) = written.tree {
                tip = self.commit_files(quarantine, &tree, base, &head, &mut saved)?;
            }
        }
        // The command made its commits on a branch, and then went back to where it began.
        let first_branch = side.keys().find(|name| name.starts_with("heads/")).cloned();
        if tip == *base {
            tip = first_branch
                .and_then(|name| side.remove(&name))
                .unwrap_or(tip);
        }
        remnants.keep_worktrees(&self.work_tree.tree, has_history, &mut side, &mut saved)?;
        if has_history {
            let kept = remnants.keep_objects(&tip, &mut side, !filters.may_encrypt());
            let what = "what no ref of the attempt holds cannot be read";
            if self.salvage(kept, last, what, &mut saved)? == Some(false) {
                self.set_history_aside(&mut saved)?;
            }
        }
        if let Some(operation) = self.history.unfinished() {
            let what = format!("the attempt ended in the middle of a {operation}");
            saved.warn(
                &what,
                "its files are saved as they were, with any conflict markers",
            );
        }

        let mut refs: Refs = side
            .into_iter()
            .map(|(name, commit)| (side_refs(id) + &name, commit))
            .collect();
        refs.extend((tip != *base).then(|| (branch.clone(), tip.clone())));
        if !refs.is_empty() {
            known.extend(self.history.fetched()?);
            let range = refs.values().cloned().chain(but_not(&known)).collect();
            let filtering = Filtering::find(quarantine, &filters, range, [base, &tip])?;
            self.filter(&filtering, &mut refs, base, &mut saved)?;
            // The filters may have left nothing of the uncommitted work.
            let tree_of = |commit| quarantine.repository.tree_of(commit);
            if let Some(filtered) = refs
                .get(&branch)
                .filter(|filtered| **filtered != tip && head == *base)
                && tree_of(filtered)? == tree_of(base)?
            {
                refs.remove(&branch);
            }
        }
        let tries = self.tries()?;
        if !refs.is_empty() || !tries.is_first() {
            saved.pack = tries.publish(quarantine, &mut refs)?;
        }
        failpoint::reached("branch-made");
        saved.commit = refs.remove(&branch);
        if refs.remove(&(side_refs(id) + UNNAMED)).is_some() {
            saved.notes.push(format!(
                "drafts that it staged and replaced are kept in {}{UNNAMED}",
                side_refs(id)
            ));
        }
        saved.side_refs.splice(..0, refs.into_keys());
        for name in aside {
            saved.set_aside |= aside::keep(&self.work_tree.tree, self.now, &name, self.to.aside)?;
        }
        Ok(saved)
    }

    /// The commit that the work goes on top of.
    fn base(&self, quarantine: &Quarantine, saved: &mut Saved) -> Result<String> {
        let (real, own) = (&quarantine.real, &self.start.base);
        if real.has_commit(own)? {
            return Ok(own.clone());
        }
        if !self.to.may_rebase {
            return Err(WorkspaceError::BaseGone(own.clone()));
        }
        let nothing = || {
            let tree = index::write_tree(quarantine.git_apart()?())?;
            quarantine.repository.commit(&tree, &[], "Start")
        };
        let base = real.head()?.map_or_else(nothing, Ok)?;
        let what = format!("the repository no longer has the commit {own}");
        saved.warn(
            &what,
            &format!("the files that the attempt changed replace those of {base}"),
        );
        Ok(saved.base.insert(base).clone())
    }

    /// `None` if git rejects the attempt's objects for good. They are then set aside.
    fn salvage<T>(
        &self,
        result: Result<T>,
        last: bool,
        what: &str,
        saved: &mut Saved,
    ) -> Result<Option<T>> {
        if !last {
            return result.map(Some);
        }
        or_rejected(result)?.map(Some).or_else(|cause| {
            saved.warn(what, &cause);
            self.set_history_aside(saved).map(|()| None)
        })
    }

    fn set_history_aside(&self, saved: &mut Saved) -> Result<()> {
        if let Place::Submodule(Some(absorbed)) = self.place {
            aside::copy_history(absorbed, &self.to.aside.join(".git"))?;
            saved.set_aside = true;
        }
        saved.set_aside |= aside::keep(&self.work_tree.tree, self.now, b".git", self.to.aside)?;
        Ok(())
    }

    /// Returns the branch's tip, which has `tree`.
    fn commit_files(
        &self,
        quarantine: &Quarantine,
        tree: &str,
        base: &str,
        head: &str,
        saved: &mut Saved,
    ) -> Result<String> {
        let repository = &quarantine.repository;
        let shared = match head == base {
            true => Some(head.to_owned()),
            false => repository.merge_base(base, head)?,
        };
        // Merging an ancestor would change nothing. A submodule may well be pinned to one.
        let is_ancestor = shared.as_deref() == Some(head) && self.place == Place::Top;
        let tip = if is_ancestor { base } else { head };
        if shared.is_some() && repository.tree_of(tip)? == tree {
            return Ok(tip.to_owned());
        }
        // Without the base among its ancestors, the branch could not be merged.
        let parents: &[&str] = if shared.is_some() {
            &[tip]
        } else {
            &[head, base]
        };
        let title = self
            .to
            .title
            .map(|title| format!("{title}\n\n"))
            .unwrap_or_default();
        let message = format!("{title}{UNCOMMITTED} {}", self.to.id);
        let (commit, failure) =
            repository.commit_signed(tree, parents, &message, User::MayBeAway)?;
        saved.notes.extend(failure);
        Ok(commit)
    }

    fn filter(
        &self,
        filtering: &Filtering,
        refs: &mut Refs,
        base: &str,
        saved: &mut Saved,
    ) -> Result<()> {
        let done = filtering.rewrite(refs, base, self.to.aside)?;
        for filter in BTreeSet::from_iter(done.cleaned.values()) {
            let names = done.cleaned.iter().filter(|(_, own)| *own == filter);
            let names = some_of(names.map(|(name, _)| shown(name)));
            saved
                .notes
                .push(format!("your git filter `{filter}` was applied to {names}"));
        }
        if !done.held_back.is_empty() {
            let names = some_of(done.held_back.iter().map(|name| shown(name)));
            let what = format!("its changes to {names} are held back, and set aside");
            saved.warn(
                &what,
                "it edited the form that your git filter stores, which cannot be filtered again",
            );
            saved.set_aside = true;
        }
        Ok(())
    }
}
