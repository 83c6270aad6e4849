//! The attempt's git directory, read as data: its refs by hand, its objects through a checked pack.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::files::{WHOLE_BYTES, read_at_most, remove_tree};
use super::git::{Git, but_not, os, text};
use super::listing::{Listing, ScanMode, path_of};
use super::quarantine::Quarantine;
use super::repository::Refs;
use super::work_tree::{Start, WorkTree};
use super::{At, Result, WorkspaceError, git_dir, lfs};

/// The most that is read of a file with one id, ref or path. There can be any number of those.
const LINE_BYTES: u64 = 8 << 10;
/// The most commits on other branches, tags and stashes that are given refs of their own.
const SIDE_REFS: usize = 1000;
const EMPTY_PACK_BYTES: u64 = 44;
/// Where `--autostash` notes the edits that it has put away until its operation ends.
const AUTOSTASHES: [&str; 3] = [
    "rebase-merge/autostash",
    "rebase-apply/autostash",
    "MERGE_AUTOSTASH",
];

/// A worktree that the attempt added, as its git directory describes it.
pub struct Linked {
    pub name: String,
    pub root: PathBuf,
    pub head: Option<String>,
    pub index: Option<PathBuf>,
}

/// The objects that git wrote inside the attempt.
#[derive(Default)]
pub struct OwnObjects {
    pub commits: Vec<String>,
    pub blobs: BTreeSet<String>,
}

pub struct History<'a> {
    work_tree: &'a WorkTree,
    start: &'a Start,
    git_dir: PathBuf,
    listing: Listing,
    refs: Refs,
    head: Option<String>,
}

impl<'a> History<'a> {
    /// `tree` lists the work tree. A `.git` that is no directory counts as one with nothing in it,
    /// unless git has `absorbed` it into the superproject's.
    pub fn read(
        work_tree: &'a WorkTree,
        start: &'a Start,
        tree: &Listing,
        absorbed: Option<&Path>,
    ) -> Result<Self> {
        let git_dir = absorbed.map_or_else(|| work_tree.tree.join(".git"), Path::to_owned);
        let listing = match absorbed.is_some() || tree.is_directory(b".git") {
            true => Listing::scan(&git_dir, &[], ScanMode::Repair)?,
            false => Listing::default(),
        };
        let mut history = Self {
            work_tree,
            start,
            git_dir,
            listing,
            refs: Refs::new(),
            head: None,
        };
        history.refs = history.read_refs()?;
        history.head = history.read_head(b"HEAD")?;
        Ok(history)
    }

    fn read_head(&self, file: &[u8]) -> Result<Option<String>> {
        let head = self.line(file)?;
        Ok(match head.strip_prefix("ref: ") {
            Some(name) => self.refs.get(name).cloned(),
            None => self.is_id(&head).then_some(head),
        })
    }

    pub fn linked_worktrees(&self) -> Result<Vec<Linked>> {
        let mut found = Vec::new();
        let pointers = self.listing.files_beneath(b"worktrees");
        for own in pointers
            .filter_map(|name| name.strip_suffix(b"/gitdir"))
            .collect::<BTreeSet<_>>()
        {
            let file = |name: &str| [own, b"/", name.as_bytes()].concat();
            let pointer = read_at_most(&path_of(&self.git_dir, &file("gitdir")), LINE_BYTES)?;
            let mut root = path_of(&self.git_dir, own).join(os(pointer.trim_ascii_end()));
            root.pop();
            found.push(Linked {
                name: text(own),
                root,
                head: self.read_head(&file("HEAD"))?,
                index: self.regular(&file("index")),
            });
        }
        Ok(found)
    }

    /// The merge, rebase or the like that it ended in the middle of.
    pub fn unfinished(&self) -> Option<&'static str> {
        let begun = |(file, _): &&(&str, _)| self.listing.0.contains_key(file.as_bytes());
        git_dir::OPERATIONS
            .iter()
            .find(begun)
            .map(|(_, operation)| *operation)
    }

    /// Where `git submodule deinit`, `git rm` or `absorbgitdirs` has put the git directory of the
    /// submodule at `path`.
    pub fn absorbed(&self, path: &[u8]) -> Result<Option<PathBuf>> {
        if !self.listing.is_directory(b"modules") {
            return Ok(None);
        }
        let repository = &self.work_tree.repository;
        let declared = repository.declared_submodules(&self.start.base)?;
        let found = declared.into_iter().find(|(_, place)| place == path);
        let name = found.map(|(name, _)| [b"modules/", &name[..]].concat());
        // The listing holds nothing that lies behind a link or `..`.
        let name = name.filter(|name| self.listing.is_directory(name));
        Ok(name.map(|name| path_of(&self.git_dir, &name)))
    }

    fn regular(&self, name: &[u8]) -> Option<PathBuf> {
        (self.listing.is_file(name)).then(|| path_of(&self.git_dir, name))
    }

    fn file(&self, name: &[u8]) -> Result<String> {
        self.text_of(name, WHOLE_BYTES)
    }

    fn line(&self, name: &[u8]) -> Result<String> {
        self.text_of(name, LINE_BYTES)
    }

    fn text_of(&self, name: &[u8], limit: u64) -> Result<String> {
        match self.regular(name) {
            Some(path) => Ok(text(&read_at_most(&path, limit)?)),
            None => Ok(String::new()),
        }
    }

    fn is_id(&self, text: &str) -> bool {
        text.len() == self.start.base.len() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    fn read_refs(&self) -> Result<Refs> {
        let packed = self.file(b"packed-refs")?;
        let pairs = packed.lines().filter_map(|line| line.split_once(' '));
        let mut refs: Refs = pairs.map(|(id, name)| (name.into(), id.into())).collect();
        for name in self.listing.files_beneath(b"refs") {
            refs.insert(text(name), self.line(name)?);
        }
        // All but the newest stash live only in this log.
        let stashes = self.file(b"logs/refs/stash")?;
        let older = stashes.lines().rev().skip(1);
        for (id, age) in older.filter_map(|line| line.split(' ').nth(1)).zip(1..) {
            refs.insert(format!("refs/stash-{age}"), id.into());
        }
        for file in AUTOSTASHES.map(str::as_bytes) {
            if self.listing.is_file(file) {
                refs.insert("refs/autostash".into(), self.line(file)?);
            }
        }
        refs.retain(|_, id| self.is_id(id));
        Ok(refs)
    }

    fn moved(&self) -> impl Iterator<Item = (&String, &String)> {
        let local = self.refs.iter().filter(|(name, _)| !is_remote(name));
        local.filter(|(name, id)| self.start.refs.get(*name) != Some(id))
    }

    /// Whether it was rebuilt in a form that is not read here.
    fn is_foreign(&self) -> bool {
        self.listing.is_directory(b"reftable")
    }

    pub fn is_untouched(&self) -> bool {
        let at_base = self.head.iter().all(|head| *head == self.start.base);
        let mut stored = self.listing.files_beneath(b"objects");
        let has_more = stored.any(|name| !name.starts_with(b"objects/info/"))
            || self.listing.is_directory(b"worktrees");
        at_base && self.moved().next().is_none() && !self.is_foreign() && !has_more
    }

    pub fn index(&self) -> Option<PathBuf> {
        self.regular(b"index")
    }

    /// Brings the commits into `quarantine`. Returns HEAD, and the work that HEAD does not reach, by
    /// its ref less `refs/`. `settled` are the commits that the real repository's refs hold.
    pub fn import(&self, quarantine: &Quarantine, settled: &[String]) -> Result<(String, Refs)> {
        let head = self.head.as_ref().unwrap_or(&self.start.base).clone();
        if self.is_untouched() {
            return Ok((head, Refs::new()));
        }
        if self.is_foreign() {
            return Err(WorkspaceError::History("its refs are in a reftable".into()));
        }
        if self.regular(b"objects").is_some() {
            return Err(WorkspaceError::History(".git/objects is a file".into()));
        }
        self.remove_links()?;
        git_dir::borrow_objects(&self.git_dir, &self.work_tree.repository)?;
        let side = self.side_work(&head)?;
        let tips = side.values().cloned().chain([format!("{head}^{{commit}}")]);
        self.transfer(quarantine, tips.collect(), settled)?;
        lfs::import(&self.git_dir, &self.listing, &self.work_tree.repository)?;
        Ok((head, side))
    }

    /// Removes whatever would lead git from the attempt's objects to another place.
    fn remove_links(&self) -> Result<()> {
        let entries = self.listing.0.iter();
        for (name, _) in entries.filter(|(_, stamp)| stamp.kind().is_symlink()) {
            remove_tree(&path_of(&self.git_dir, name))?;
        }
        remove_tree(&self.git_dir.join("objects/info"))
    }

    /// Only after [`Self::import`].
    pub fn own_objects(&self) -> Result<OwnObjects> {
        // For this one command it borrows none.
        self.remove_links()?;
        let list = self
            .git()
            .words("cat-file --batch-all-objects --unordered --buffer");
        let listed = list
            .args(["--batch-check=%(objecttype) %(objectname)"])
            .text();
        git_dir::borrow_objects(&self.git_dir, &self.work_tree.repository)?;
        let is_loose = |id: &str| {
            let name = id
                .split_at_checked(2)
                .map(|(first, rest)| format!("objects/{first}/{rest}"));
            name.is_some_and(|name| self.listing.is_file(name.as_bytes()))
        };
        let (mut own, mut packed, listed) = (OwnObjects::default(), Vec::new(), listed?);
        for line in listed.lines() {
            match line.split_once(' ') {
                Some(("commit", id)) => own.commits.push(id.to_owned()),
                Some(("blob", id)) if is_loose(id) => _ = own.blobs.insert(id.to_owned()),
                Some(("blob", id)) => packed.push(id),
                _ => {}
            }
        }
        // `git gc` packs what is staged. But a pack may repeat what the real repository has, and a
        // partial clone fetches single files in packs.
        let real = &self.work_tree.repository;
        if !packed.is_empty() && !real.is_partial() {
            own.blobs.extend(real.lacking(packed)?);
        }
        Ok(own)
    }

    /// What it says that remotes have.
    pub fn at_remotes(&self) -> Result<BTreeSet<String>> {
        let fetched = self.file(b"FETCH_HEAD")?;
        let fetched = fetched.lines().filter_map(|line| line.split('\t').next());
        let tracked = self.refs.iter().filter(|(name, _)| is_remote(name));
        let all = fetched.chain(tracked.map(|(_, id)| id.as_str()));
        Ok(all.filter(|id| self.is_id(id)).map(str::to_owned).collect())
    }

    /// The remote branches that it fetched and never pushed to: other people's commits.
    pub fn fetched(&self) -> Result<Vec<String>> {
        let mut tips = Vec::new();
        for (name, id) in self.refs.iter().filter(|(name, _)| is_remote(name)) {
            let log = self.file(format!("logs/{name}").as_bytes())?;
            let is_fetch = |line: &str| line.contains("\tfetch") || line.contains("\tpull");
            if !log.is_empty() && log.lines().all(is_fetch) {
                tips.push(id.clone());
            }
        }
        Ok(tips)
    }

    /// The real repository's git, seeing the attempt's objects too.
    pub fn git(&self) -> Git {
        (self.work_tree.repository.git().offline().frugal())
            .env("GIT_OBJECT_DIRECTORY", self.git_dir.join("objects"))
            .set("core.multiPackIndex", "false")
            .set("pack.useBitmaps", "false")
    }

    /// New annotated tags, and the refs to commits that neither HEAD, nor the real repository, nor
    /// a remote has.
    fn side_work(&self, head: &String) -> Result<Refs> {
        let mut moved: Vec<_> = self.moved().collect();
        moved.retain(|(name, id)| *id != head && is_ref_name(name));
        if moved.is_empty() {
            return Ok(Refs::new());
        }
        let peel = moved.iter().map(|(_, id)| format!("{id}^{{commit}}"));
        let git = self.git().words("cat-file --batch-check=%(objectname)");
        let peeled = git.items(peel, b'\n').text()?;
        let tips = peeled.lines().filter(|line| self.is_id(line));
        let at_remotes = self.at_remotes()?;
        let known: BTreeSet<_> = at_remotes.iter().chain(self.start.refs.values()).collect();
        let git = self.git().words("rev-list --ignore-missing --stdin");
        let unique = git
            .items(tips, b'\n')
            .items(but_not(known.iter().chain([&head])), b'\n')
            .text()?;
        let unique: HashSet<_> = unique.lines().collect();
        let mut side = Refs::new();
        for ((name, id), tip) in moved.into_iter().zip(peeled.lines()) {
            let is_new_tag = self.is_id(tip) && tip != id && !known.contains(id);
            if unique.contains(tip) || is_new_tag {
                side.insert(name["refs/".len()..].into(), id.clone());
            }
        }
        if side.len() > SIDE_REFS {
            let cause = format!("it has over {SIDE_REFS} new refs");
            return Err(WorkspaceError::History(cause));
        }
        Ok(side)
    }

    /// Copies `wanted` objects, and all that they need beyond the `known` commits, through a pack
    /// that git checks.
    pub fn transfer(
        &self,
        quarantine: &Quarantine,
        wanted: Vec<String>,
        known: &[String],
    ) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let (repository, path) = (&self.work_tree.repository, quarantine.scratch("pack"));
        let range: Vec<_> = wanted.into_iter().chain(but_not(known)).collect();
        let git = self
            .git()
            .words("pack-objects --revs --stdout -q --window=0");
        let git = git
            .set("pack.compression", "1")
            .words(repository.missing_objects());
        git.items(&range, b'\n')
            .stdout(File::create(&path).at(&path)?)
            .run()?;
        let pack = File::open(&path).at(&path)?;
        if pack.metadata().at(&path)?.len() > EMPTY_PACK_BYTES {
            // The remote of a partial clone has promised what is missing.
            let checks = if repository.is_partial() {
                "--fsck-objects --promisor"
            } else {
                "--strict"
            };
            quarantine
                .git()
                .words("index-pack --stdin")
                .words(checks)
                .stdin(pack)
                .run()?;
        }
        fs::remove_file(&path).at(&path)?;
        // An object that was stored under a false name has now arrived under its true one.
        quarantine
            .git()
            .words("rev-list --quiet --stdin")
            .items(range, b'\n')
            .run()
    }
}

pub fn is_ref_name(name: &str) -> bool {
    name.starts_with("refs/") && !name.contains('\0') && git2::Reference::is_valid_name(name)
}

fn is_remote(name: &str) -> bool {
    name.starts_with("refs/remotes/")
}
