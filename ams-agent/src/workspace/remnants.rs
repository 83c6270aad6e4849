//! What git could still give back inside the attempt, though no ref holds it: linked worktrees,
//! staged contents, dropped commits and stashes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::git::{Git, but_not};
use super::history::{History, Linked, is_ref_name};
use super::index::{self, EMPTY_BLOBS, Entries, Entry, FILE};
use super::listing::{Listing, Name, ScanMode, shown};
use super::quarantine::Quarantine;
use super::repository::Refs;
use super::saved::{SaveTo, Saved};
use super::tree::Files;
use super::{Result, aside, or_rejected};

/// The ref for contents whose path git no longer knows.
pub const UNNAMED: &str = "unnamed";
/// So many dropped commits get refs of their own. One more ref holds the rest.
const DROPPED_REFS: usize = 20;

pub struct Remnants<'a> {
    history: &'a History<'a>,
    quarantine: &'a Quarantine,
    to: SaveTo<'a>,
    base: &'a str,
    /// The commits that the real repository holds.
    known: Vec<String>,
    /// Each with its directory's real path, if it has one.
    worktrees: Vec<(Linked, Option<PathBuf>)>,
    /// Each index's own entries, with its HEAD.
    staged: Vec<(String, Entries)>,
}

/// A commit's tree and parents.
struct Commit {
    id: String,
    tree: String,
    parents: Vec<String>,
}

impl<'a> Remnants<'a> {
    pub fn new(
        history: &'a History,
        quarantine: &'a Quarantine,
        to: SaveTo<'a>,
        base: &'a str,
        known: &[String],
    ) -> Result<Self> {
        // No process is left to swap a link after this.
        let place = |mut linked: Linked| {
            linked.root = to.outside(&linked.root);
            let real = linked.root.canonicalize().ok().filter(|real| real.is_dir());
            (linked, real)
        };
        let worktrees = history.linked_worktrees()?.into_iter().map(place).collect();
        Ok(Self {
            history,
            quarantine,
            to,
            base,
            known: known.to_vec(),
            worktrees,
            staged: Vec::new(),
        })
    }

    pub fn worktrees_in(&self, tree: &Path) -> Vec<Name> {
        let roots = self
            .worktrees
            .iter()
            .filter_map(|(_, root)| root.as_ref()?.strip_prefix(tree).ok());
        roots
            .map(|root| root.as_os_str().as_encoded_bytes().to_vec())
            .filter(|name| !name.is_empty())
            .collect()
    }

    pub fn staged(&mut self, head: &str, entries: Entries) {
        if !entries.is_empty() {
            self.staged.push((head.to_owned(), entries));
        }
    }

    /// Commits the uncommitted edits of each worktree that lies in `tree` or a scratch directory.
    pub fn keep_worktrees(
        &mut self,
        tree: &Path,
        has_history: bool,
        side: &mut Refs,
        saved: &mut Saved,
    ) -> Result<()> {
        let places: Vec<_> = self
            .to
            .scratch
            .iter()
            .map(PathBuf::as_path)
            .chain([tree])
            .collect();
        let mut staged = Vec::new();
        for (linked, root) in &self.worktrees {
            let inside = |root: &&PathBuf| {
                *root != tree && places.iter().any(|place| root.starts_with(place))
            };
            let Some(root) = root.as_ref().filter(inside) else {
                if !places.iter().any(|place| linked.root.starts_with(place)) {
                    let what = format!(
                        "its worktree {} lay outside the workspace",
                        shown(linked.root.as_os_str().as_encoded_bytes())
                    );
                    saved.warn(
                        &what,
                        "its commits are kept, and its uncommitted edits are not",
                    );
                }
                continue;
            };
            let mut head = self.base;
            if let Some(own) = linked.head.as_deref().filter(|_| has_history) {
                let wanted = vec![format!("{own}^{{commit}}")];
                // Whatever became of its commit, its files are kept.
                head = or_rejected(self.history.transfer(self.quarantine, wanted, &self.known))?
                    .map_or(head, |()| own);
            }
            let now = Listing::scan(root, &[], ScanMode::Repair)?;
            let mut touched = now.changes_since(&Listing::default());
            touched.extend(
                self.quarantine
                    .git()
                    .words("ls-tree -r -z --name-only")
                    .args([head])
                    .fields()?,
            );
            touched.remove(&b".git"[..]);
            let written = Files {
                quarantine: self.quarantine,
                root: root.clone(),
                now: &now,
                base: head,
                head,
                index: linked.index.clone(),
                touched,
                dirty: &BTreeSet::new(),
                links: &[],
                worktrees: &self.worktrees_in(root),
            };
            let written = written.write()?;
            let name = Some(&*linked.name)
                .filter(|name| is_ref_name(&format!("refs/{name}")))
                .unwrap_or("worktree");
            saved.ignored.add_beneath(name, &written.ignored);
            for file in &written.aside {
                saved.set_aside |= aside::keep(
                    root,
                    &now,
                    file,
                    &self.to.aside.join(".worktrees").join(name),
                )?;
            }
            let repository = &self.quarantine.repository;
            if let Some(tree) = written.tree
                && tree != repository.tree_of(head)?
            {
                let message = format!("Uncommitted work in a worktree of attempt {}", self.to.id);
                add(side, name, repository.commit(&tree, &[head], &message)?);
            }
            staged.push((head.to_owned(), written.staged));
        }
        for (head, entries) in staged {
            self.staged(&head, entries);
        }
        Ok(())
    }

    /// Gives refs to what neither `tip` nor `side` reaches. False if there are contents without a
    /// path, and `may_store_unnamed` is not given: no filter could be chosen for them.
    pub fn keep_objects(
        &self,
        tip: &str,
        side: &mut Refs,
        may_store_unnamed: bool,
    ) -> Result<bool> {
        let own = self.history.own_objects()?;
        for (head, entries) in &self.staged {
            let blobs = entries.values().map(|entry| entry.id.clone());
            self.history
                .transfer(self.quarantine, blobs.collect(), &[])?;
            add(
                side,
                "staged",
                self.commit(Some(head), entries, "Staged contents")?,
            );
        }
        self.keep_dropped(&own.commits, tip, side)?;

        let mut unnamed = own.blobs;
        unnamed.retain(|blob| !EMPTY_BLOBS.contains(&blob.as_str()));
        let kept = Vec::from_iter(side.values().map(String::as_str).chain([tip, self.base]));
        let mut strike = |git: Git, range: Vec<String>| -> Result<()> {
            if !unnamed.is_empty() {
                let git = git.words("--objects --no-object-names --missing=allow-any");
                let listed = git.words("--ignore-missing --stdin").items(range, b'\n');
                listed.text()?.lines().for_each(|id| _ = unnamed.remove(id));
            }
            Ok(())
        };
        let tips = || kept.iter().map(|id| (*id).to_owned());
        let (new, list) = (|| but_not(&self.known), |git: Git| git.words("rev-list"));
        strike(list(self.quarantine.git()), tips().chain(new()).collect())?;
        let at_remotes = self.history.at_remotes()?.into_iter();
        strike(list(self.history.git()), at_remotes.chain(new()).collect())?;
        // Git writes its own copy of a known object whose time it cannot refresh.
        strike(
            list(self.quarantine.git()).words("--no-walk"),
            tips().collect(),
        )?;
        if unnamed.is_empty() || !may_store_unnamed {
            return Ok(unnamed.is_empty());
        }
        self.history
            .transfer(self.quarantine, unnamed.iter().cloned().collect(), &[])?;
        let entries = unnamed
            .into_iter()
            .map(|id| (id.clone().into_bytes(), Entry { mode: FILE, id }));
        add(
            side,
            UNNAMED,
            self.commit(None, &entries.collect(), "Replaced drafts")?,
        );
        Ok(true)
    }

    fn keep_dropped(&self, own: &[String], tip: &str, side: &mut Refs) -> Result<()> {
        if own.is_empty() {
            return Ok(());
        }
        let tips = side.values().cloned().chain([tip.to_owned()]);
        let kept = commits(self.quarantine.git(), tips.chain(but_not(&self.known)))?;
        let held = kept.iter().map(|commit| &commit.id).chain(&self.known);
        let range = own
            .iter()
            .cloned()
            .chain(but_not(held))
            .chain(but_not(self.history.at_remotes()?));
        let lost = commits(self.history.git(), range)?;
        let parents: HashSet<_> = lost.iter().flat_map(|commit| &commit.parents).collect();
        // A commit whose message was amended, or a stash that was popped and committed.
        let redone: HashSet<_> = kept
            .iter()
            .map(|commit| (&commit.tree, commit.parents.first()))
            .collect();
        let is_tip = |commit: &&Commit| {
            !parents.contains(&commit.id)
                && !redone.contains(&(&commit.tree, commit.parents.first()))
        };
        let dropped: Vec<_> = lost
            .iter()
            .filter(is_tip)
            .map(|commit| commit.id.as_str())
            .collect();
        self.history.transfer(
            self.quarantine,
            dropped.iter().map(|id| (*id).to_owned()).collect(),
            &self.known,
        )?;
        let (newest, rest) = dropped.split_at(dropped.len().min(DROPPED_REFS));
        for (number, id) in (1..).zip(newest) {
            add(side, &format!("dropped-{number}"), (*id).to_owned());
        }
        if !rest.is_empty() {
            let (repository, message) = (
                &self.quarantine.repository,
                format!("Dropped commits of attempt {}", self.to.id),
            );
            add(
                side,
                "dropped-older",
                repository.commit(&repository.tree_of(self.base)?, rest, &message)?,
            );
        }
        Ok(())
    }

    fn commit(&self, parent: Option<&str>, entries: &Entries, what: &str) -> Result<String> {
        let git = self.quarantine.git_apart()?;
        git()
            .args(["read-tree", parent.unwrap_or("--empty")])
            .run()?;
        index::set(git(), entries)?;
        let message = format!("{what} of attempt {}", self.to.id);
        self.quarantine
            .repository
            .commit(&index::write_tree(git())?, parent.as_slice(), &message)
    }
}

/// The newest first.
fn commits(git: Git, range: impl Iterator<Item = String>) -> Result<Vec<Commit>> {
    let list = git
        .words("rev-list --ignore-missing --stdin")
        .args(["--format=%H %T %P"]);
    let listed = list.items(range, b'\n').text()?;
    let commits = listed
        .lines()
        .filter(|line| !line.starts_with("commit "))
        .filter_map(|line| {
            let mut ids = line.split_whitespace().map(str::to_owned);
            Some(Commit {
                id: ids.next()?,
                tree: ids.next()?,
                parents: ids.collect(),
            })
        });
    Ok(commits.collect())
}

/// Under `name`, or a longer one if that collides with a ref of the attempt's own.
fn add(side: &mut Refs, name: &str, commit: String) {
    let collides = |name: &str| {
        side.keys()
            .any(|other| Path::new(other).starts_with(name) || Path::new(name).starts_with(other))
    };
    let mut name = name.to_owned();
    while collides(&name) {
        name = name.replace('/', "-") + "+";
    }
    side.insert(name, commit);
}
