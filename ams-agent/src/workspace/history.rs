//! The attempt's git directory, read as data: its refs by hand, its objects through a checked pack.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::files::{read_at_most, remove_tree};
use super::git::{Git, text};
use super::listing::{Listing, ScanMode, path_of};
use super::repository::Refs;
use super::work_tree::{Start, WorkTree};
use super::{At, Result, WorkspaceError, git_dir, lfs};

/// The most that is read of a file of refs.
const REFS_BYTES: u64 = 256 << 20;
/// The most commits on other branches, tags and stashes that are given refs of their own.
const SIDE_REFS: usize = 1000;
const EMPTY_PACK_BYTES: u64 = 44;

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
        let head = history.file(b"HEAD")?;
        history.head = match head.strip_prefix("ref: ") {
            Some(name) => history.refs.get(name).cloned(),
            None => history.is_id(&head).then_some(head),
        };
        Ok(history)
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
        match self.regular(name) {
            Some(path) => Ok(text(&read_at_most(&path, REFS_BYTES)?)),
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
            refs.insert(text(name), self.file(name)?);
        }
        // All but the newest stash live only in this log.
        let stashes = self.file(b"logs/refs/stash")?;
        let older = stashes.lines().rev().skip(1);
        for (id, age) in older.filter_map(|line| line.split(' ').nth(1)).zip(1..) {
            refs.insert(format!("refs/stash-{age}"), id.into());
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
        at_base && self.moved().next().is_none() && !self.is_foreign()
    }

    pub fn index(&self) -> Option<PathBuf> {
        self.regular(b"index")
    }

    /// Brings the commits into the real repository. Returns HEAD, and the work that HEAD does not
    /// reach, by its ref less `refs/`.
    pub fn import(&self) -> Result<(String, Refs)> {
        let base = &self.start.base;
        let head = self.head.as_ref().unwrap_or(base).clone();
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
        let side = self.side_work(&head)?;
        let tips = side.values().chain([&head]).cloned();
        let range: Vec<_> = tips.chain([format!("^{base}")]).collect();
        self.transfer(&range)?;
        let repository = &self.work_tree.repository;
        // An object that was stored under a false name has now arrived under its true one.
        let check = repository.git().offline().words("rev-list --quiet --stdin");
        let revisions = range.into_iter().chain([format!("{head}^{{commit}}")]);
        check.items(revisions, b'\n').run()?;
        lfs::import(&self.git_dir, &self.listing, repository)?;
        Ok((head, side))
    }

    /// Removes whatever would lead git from the attempt's objects to another place.
    fn remove_links(&self) -> Result<()> {
        let entries = self.listing.0.iter();
        for (name, _) in entries.filter(|(_, stamp)| stamp.kind().is_symlink()) {
            remove_tree(&path_of(&self.git_dir, name))?;
        }
        remove_tree(&self.git_dir.join("objects/info"))?;
        git_dir::borrow_objects(&self.git_dir, &self.work_tree.repository)
    }

    /// The real repository's git, seeing the attempt's objects too.
    fn git(&self) -> Git {
        (self.work_tree.repository.git().offline())
            .env("GIT_OBJECT_DIRECTORY", self.git_dir.join("objects"))
            .set("core.multiPackIndex", "false")
            .set("pack.useBitmaps", "false")
    }

    /// The refs to commits that neither HEAD, nor the real repository, nor a remote has.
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
        let remote = self.refs.iter().filter(|(name, _)| is_remote(name));
        let known = remote.chain(&self.start.refs).map(|(_, id)| id);
        let known: BTreeSet<_> = known.chain([head]).map(|id| format!("^{id}")).collect();
        let git = self.git().words("rev-list --ignore-missing --stdin");
        let unique = git.items(tips, b'\n').items(known, b'\n').text()?;
        let unique: HashSet<_> = unique.lines().collect();
        let mut side = Refs::new();
        for ((name, id), tip) in moved.into_iter().zip(peeled.lines()) {
            if unique.contains(tip) {
                side.insert(name["refs/".len()..].into(), id.clone());
            }
        }
        if side.len() > SIDE_REFS {
            let cause = format!("it has over {SIDE_REFS} new refs");
            return Err(WorkspaceError::History(cause));
        }
        Ok(side)
    }

    fn transfer(&self, range: &[String]) -> Result<()> {
        let repository = &self.work_tree.repository;
        let path = self.work_tree.private.join("pack");
        // A partial clone lacks objects by design, and its remote has promised them.
        let (missing, checks) = match repository.is_partial() {
            true => ("--missing=allow-any", "--fsck-objects --promisor"),
            false => ("--missing=error", "--strict"),
        };
        let git = self.git().words("pack-objects --revs --local --stdout -q");
        let git = git.words(missing).items(range, b'\n');
        git.stdout(File::create(&path).at(&path)?).run()?;
        let pack = File::open(&path).at(&path)?;
        if pack.metadata().at(&path)?.len() > EMPTY_PACK_BYTES {
            let git = repository.git().offline().words("index-pack --stdin");
            git.words(checks).stdin(pack).run()?;
        }
        fs::remove_file(&path).at(&path)
    }
}

fn is_ref_name(name: &str) -> bool {
    name.starts_with("refs/") && !name.contains('\0') && git2::Reference::is_valid_name(name)
}

fn is_remote(name: &str) -> bool {
    name.starts_with("refs/remotes/")
}
