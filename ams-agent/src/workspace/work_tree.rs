//! One work tree, with the private files that tell what it held when the attempt began.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use serde::{Deserialize, Serialize};

use super::files::{load, read_plain, remove_tree, reset_directory, store};
use super::filters::Filters;
use super::git::Git;
use super::index::{self, Entry};
use super::listing::{Listing, Name, ScanMode, Stamp, path_of};
use super::repository::Refs;
use super::stores::Detour;
use super::{At, Repository, Result, git_dir, lfs, or_rejected};

/// The coarsest clock of any file system that a workspace may lie on.
const COARSEST_TICK: Duration = Duration::from_secs(2);
/// The private file that lists the LFS contents which git had to leave as pointers.
const POINTERS: &str = "pointers";

pub struct WorkTree {
    pub repository: Repository,
    pub tree: PathBuf,
    /// Beyond the attempt's reach.
    pub private: PathBuf,
}

/// The tree as git wrote it.
#[derive(Deserialize, Serialize)]
struct Pristine {
    base: String,
    /// The settings that shaped the files.
    shape: Vec<u8>,
    listing: Listing,
}

/// What the attempt was given.
#[derive(Default, Deserialize, Serialize)]
pub struct Start {
    pub base: String,
    pub refs: Refs,
    /// Each with the root of its real repository.
    pub submodules: Vec<(Name, OsString)>,
    /// The caller's uncommitted edits, which go to the branch along with any work.
    pub dirty: BTreeSet<Name>,
    /// The tree after copying and set-up, where there was any.
    pub baseline: Option<Listing>,
}

impl Start {
    pub fn submodule_paths(&self) -> Vec<Name> {
        self.submodules
            .iter()
            .map(|(name, _)| name.clone())
            .collect()
    }
}

impl WorkTree {
    /// Makes git commands on this tree's files, with the real repository's directory and config.
    pub fn tree_git(&self, index: &str) -> Result<impl Fn() -> Git> {
        // Left by a process that was killed; nobody else uses this index.
        remove_tree(&self.private.join(format!("{index}.lock")))?;
        let filters = Filters::of(&self.repository)?;
        Ok(move || {
            let git = (self.repository.git_on(&self.tree))
                .env("GIT_INDEX_FILE", self.private.join(index))
                .set("core.fileMode", "true")
                .set("core.symlinks", "true")
                .set("core.ignoreCase", "false")
                .set("core.ignoreStat", "false")
                .set("core.safecrlf", "false")
                .set("core.splitIndex", "false")
                .set("core.untrackedCache", "false")
                .set("index.sparse", "false");
            // The tree's attributes choose the filter, and its command may be a script in the tree.
            let git = filters.off(git);
            match lfs::is_used(&self.repository) {
                true => lfs::offline(git),
                false => git,
            }
        })
    }

    /// Brings the tree to `base`, reusing what a pooled one holds, and gives it a git directory.
    pub fn prepare(&self, base: &str, branch: &str, detour: &Detour) -> Result<Start> {
        git_dir::refuse_pipes(&self.repository)?;
        let has_submodules = self.populate(base)?.leaf(b".gitmodules").is_some();
        let (own, index) = (self.tree.join(".git"), self.private.join("index"));
        let objects = detour.to(&self.repository.objects());
        let mut start = Start {
            base: base.to_owned(),
            refs: git_dir::create(&own, &self.repository, &objects, &index, branch, base)?,
            ..Start::default()
        };
        if has_submodules {
            self.prepare_submodules(&mut start, branch, detour)?;
        }
        Ok(start)
    }

    /// One that the caller has not checked out, or that lacks the commit, stays empty, as in a clone.
    fn prepare_submodules(&self, start: &mut Start, branch: &str, detour: &Detour) -> Result<()> {
        let real = self.repository.submodules();
        let mut entries = index::entries(self.tree_git("index")?())?;
        entries.retain(|_, entry| entry.is_gitlink());
        for (name, Entry { id: commit, .. }) in entries {
            let root = path_of(self.repository.root(), &name);
            if let Some(repository) = real.iter().find(|real| real.root() == root)
                && or_rejected(repository.lookup(&format!("{commit}^{{commit}}")))?
                    .is_ok_and(|found| found.is_some())
                && path_of(&self.tree, &name).is_dir()
            {
                let inner = self.inner(start.submodules.len(), &name, repository.clone());
                inner.store_start(&inner.prepare(&commit, branch, detour)?)?;
                start.submodules.push((name, root.into()));
            }
        }
        Ok(())
    }

    fn inner(&self, number: usize, name: &[u8], repository: Repository) -> Self {
        Self {
            repository,
            tree: path_of(&self.tree, name),
            private: self.private.join("submodules").join(number.to_string()),
        }
    }

    pub fn submodules<'a>(&self, start: &'a Start) -> Result<Vec<(&'a Name, Self)>> {
        let open = |(number, (name, root)): (usize, &'a (Name, OsString))| {
            // The superproject may have been moved since.
            let repository = Repository::open(Path::new(root)).or_else(|gone| {
                Repository::open(&path_of(self.repository.root(), name)).map_err(|_| gone)
            })?;
            Ok((name, self.inner(number, name, repository)))
        };
        start.submodules.iter().enumerate().map(open).collect()
    }

    /// `None` until the work tree has been prepared: then no command has run in it.
    pub fn start(&self) -> Result<Option<Start>> {
        load(&self.private.join("start"))
    }

    pub fn store_start(&self, start: &Start) -> Result<()> {
        store(&self.private.join("start"), start)
    }

    pub fn pristine(&self) -> Result<Listing> {
        let file = self.private.join("pristine");
        // Without it, the files that the attempt deleted would go unnoticed.
        let pristine = load::<Pristine>(&file)?.ok_or(io::ErrorKind::NotFound);
        Ok(pristine.at(&file)?.listing)
    }

    fn populate(&self, base: &str) -> Result<Listing> {
        let (file, shape) = (self.private.join("pristine"), self.shape()?);
        // A pooled tree holds no work. After any error here, it is written anew.
        let lacking = load::<Vec<String>>(&self.private.join(POINTERS));
        let is_current =
            lacking.is_ok_and(|ids| !ids.is_some_and(|ids| lfs::has_any(&self.repository, &ids)));
        // A power cut can leave a new file empty.
        let has_index = fs::metadata(self.private.join("index")).is_ok_and(|index| index.len() > 0);
        let pooled = load::<Pristine>(&file).ok().flatten().filter(|_| has_index);
        let pooled = pooled.filter(|old| {
            is_current && old.shape == shape && self.same_attributes(&old.base, base)
        });
        // Whatever happened to it in the pool must not pass for the attempt's work.
        let cleaned = pooled.and_then(|old| {
            let now = Listing::scan(&self.tree, &[], ScanMode::Repair).ok()?;
            Some((self.clean(&now, &old.listing).ok()?, old))
        });
        match cleaned {
            Some((true, old)) if old.base == base => return Ok(old.listing),
            Some(_) => remove_tree(&file)?,
            None => {
                for directory in [&self.private, &self.tree] {
                    remove_tree(directory)?;
                    fs::create_dir_all(directory).at(directory)?;
                }
            }
        }
        let workers = self.repository.setting("checkout.workers").unwrap_or("0");
        let git = self.tree_git("index")?;
        let read = git().words("read-tree -u --reset").args([base]);
        read.set("checkout.workers", workers)
            .interruptible()
            .run()?;
        let (base, listing) = (base.to_owned(), self.snapshot(&[])?);
        if lfs::is_used(&self.repository) {
            let lacking = lfs::lacking(git(), &self.tree, &listing)?;
            store(&self.private.join(POINTERS), &lacking)?;
        }
        let pristine = Pristine {
            base,
            shape,
            listing,
        };
        store(&file, &pristine)?;
        Ok(pristine.listing)
    }

    fn shape(&self) -> Result<Vec<u8>> {
        let keys = [
            "core.autocrlf",
            "core.eol",
            "core.sparsecheckout",
            "filter.lfs.process",
        ];
        let settings = keys.map(|key| Vec::from(self.repository.setting(key).unwrap_or("")));
        let files = [
            (self.repository.git_dir(), "info/sparse-checkout"),
            (self.repository.common_dir(), "info/attributes"),
        ];
        let mut parts = Vec::from(settings);
        for (from, name) in files {
            // A missing file shapes the tree as an empty one does.
            parts.push(read_plain(from, name)?.unwrap_or_default());
        }
        Ok(parts.join(&0))
    }

    /// Git does not rewrite a file just because its attributes changed.
    fn same_attributes(&self, old: &str, new: &str) -> bool {
        let diff = || {
            let git = self.repository.git().words("diff-tree --quiet -r");
            git.args([old, new, "--", ":(glob)**/.gitattributes"]).run()
        };
        old == new || diff().is_ok()
    }

    /// Lists the tree, so that any later write changes a stamp.
    pub fn snapshot(&self, skipped: &[Name]) -> Result<Listing> {
        let listing = Listing::scan(&self.tree, skipped, ScanMode::Look)?;
        self.wait_for_clock(listing.0.values().map(|stamp| stamp.changed).max())?;
        Ok(listing)
    }

    /// By the file system's clock.
    pub fn now(&self) -> Result<(i64, i64)> {
        let touched = fs::File::open(&self.private).and_then(|clock| {
            clock.set_modified(SystemTime::now())?;
            clock.metadata()
        });
        Ok(Stamp::of(&touched.at(&self.private)?).changed)
    }

    /// Until it has passed `newest`.
    pub fn wait_for_clock(&self, newest: Option<(i64, i64)>) -> Result<()> {
        let deadline = Instant::now() + COARSEST_TICK;
        while Some(self.now()?) <= newest && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(500));
        }
        Ok(())
    }

    /// Removes all that is not as in `pristine`, and tells whether the tree is whole without it.
    pub fn clean(&self, now: &Listing, pristine: &Listing) -> Result<bool> {
        let (mut intact, mut foreign) = (0, Vec::new());
        for (name, stamp) in &now.0 {
            match pristine.0.get(name) {
                Some(old) if old == stamp => intact += 1,
                Some(old) if old.kind().is_dir() && stamp.kind().is_dir() => {
                    reset_directory(&path_of(&self.tree, name), old.mode)?;
                    intact += 1;
                }
                _ => foreign.push(name),
            }
        }
        for name in foreign {
            remove_tree(&path_of(&self.tree, name))?;
        }
        Ok(intact == pristine.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_sparse_patterns_give_another_shape() {
        let scratch = tempfile::tempdir().unwrap();
        git2::Repository::init(scratch.path()).unwrap();
        let work_tree = WorkTree {
            repository: Repository::discover(scratch.path()).unwrap().unwrap(),
            tree: PathBuf::new(),
            private: PathBuf::new(),
        };
        let before = work_tree.shape().unwrap();
        fs::write(scratch.path().join(".git/info/sparse-checkout"), "/a/").unwrap();
        assert_ne!(work_tree.shape().unwrap(), before);
    }
}
