//! The real repository. It is read through libgit2, which spares start-up a subprocess, and through
//! the git command where libgit2 cannot open it (reftable, SHA-256, unknown extensions). So no
//! error of libgit2 is reported: the command is asked instead, and its error is.

use std::collections::BTreeMap;
use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use sha2::{Digest, Sha256};

use super::files::read_plain;
use super::git::{Git, os, text};
use super::settings::{self, Setting};
use super::{At, Result, WorkspaceError, or_rejected};
use crate::util::outside::Outside;

/// Well within what the system lets one argument hold.
const MAX_REVISION: usize = 64 * 1024;

/// Full names to object ids. A name that is not UTF-8 is spelt with replacement characters.
pub type Refs = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Repository {
    /// The work tree, or the git directory of a bare repository.
    root: PathBuf,
    pub(super) git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    pub(super) common_dir: PathBuf,
    /// Every level, in order.
    pub config: Vec<Setting>,
    library: Option<Arc<Mutex<git2::Repository>>>,
    refs: OnceLock<Refs>,
    /// Where git finds filters, merge drivers and helpers, which are the caller's tools.
    tools: OnceLock<Outside>,
    /// Takes new objects in place of the repository's own store.
    pub(super) quarantine: Option<PathBuf>,
}

impl Repository {
    /// The repository that holds `directory`, if there is one.
    pub fn discover(directory: &Path) -> Result<Option<Self>> {
        let directory = directory.canonicalize().at(directory)?;
        let ceilings = env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
        let flags = git2::RepositoryOpenFlags::empty();
        let opened = git2::Repository::open_ext(&directory, flags, env::split_paths(&ceilings));
        let quick = match opened {
            Err(error) if error.code() == git2::ErrorCode::NotFound => return Ok(None),
            opened => opened.ok().and_then(Self::from_library),
        };
        let mut found = quick.map_or_else(|| Self::from_command(&directory), Ok)?;
        settings::rewrite_urls(&mut found.config);
        // An attempt that worked in place may have edited `.git`, to get another repository's
        // files and policy for the next one.
        match directory.starts_with(&found.root) || directory.starts_with(&found.git_dir) {
            true => Ok(Some(found)),
            false => Err(WorkspaceError::Elsewhere(found.root)),
        }
    }

    /// False once its worktree has been moved or removed.
    pub fn exists(&self) -> bool {
        self.root.exists() && self.git_dir.exists()
    }

    /// The repository whose root is exactly `root`.
    pub fn open(root: &Path) -> Result<Self> {
        let found = root.is_dir().then(|| Self::discover(root)).transpose()?;
        let exact = found.flatten().filter(|repository| repository.root == root);
        exact.ok_or_else(|| WorkspaceError::Gone(root.to_owned()))
    }

    /// The main worktree, or the bare repository, that has `common_dir`.
    pub fn open_main(common_dir: &Path) -> Option<Self> {
        let places = common_dir.parent().into_iter().chain([common_dir]);
        // A place that cannot be opened is not the one.
        let mut found = places.filter_map(|place| Self::discover(place).ok().flatten());
        // Seen from inside its git directory, a checkout can pass for a bare repository.
        found.find(|main| {
            main.git_dir == common_dir
                && (!main.is_bare() || main.setting("core.bare") == Some("true"))
        })
    }

    fn from_library(library: git2::Repository) -> Option<Self> {
        let config = settings::from_library(&library.config().ok()?)?;
        let root = library.workdir().unwrap_or(library.path());
        Some(Self {
            root: root.canonicalize().ok()?,
            git_dir: library.path().canonicalize().ok()?,
            common_dir: library.commondir().canonicalize().ok()?,
            config,
            library: Some(Arc::new(Mutex::new(library))),
            refs: OnceLock::new(),
            tools: OnceLock::new(),
            quarantine: None,
        })
    }

    fn from_command(directory: &Path) -> Result<Self> {
        let ask = |option| {
            let git = Git::new(directory).args(["rev-parse", option]);
            let line = git.output(&[0])?.stdout;
            let path = directory.join(os(line.strip_suffix(b"\n").unwrap_or(&line)));
            path.canonicalize().at(&path)
        };
        let git_dir = ask("--git-dir")?;
        Ok(Self {
            // A bare repository has no top level.
            root: or_rejected(ask("--show-toplevel"))?.unwrap_or_else(|_| git_dir.clone()),
            common_dir: ask("--git-common-dir")?,
            git_dir,
            config: settings::from_command(directory)?,
            library: None,
            refs: OnceLock::new(),
            tools: OnceLock::new(),
            quarantine: None,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    pub fn is_bare(&self) -> bool {
        self.root == self.git_dir
    }

    /// Whether the git directory is inside the work tree, or itself names this work tree as its own.
    /// A `.git` file alone can point anywhere. What cannot be read proves nothing.
    pub fn owns_git_dir(&self) -> bool {
        let leads_to = |path: &str, place: &Path| {
            let found = self.git_dir.join(path.trim_end()).canonicalize();
            found.is_ok_and(|found| found == place)
        };
        if self.git_dir == self.common_dir {
            let named = self
                .setting("core.worktree")
                .is_some_and(|path| leads_to(path, &self.root));
            return named || self.git_dir.starts_with(&self.root);
        }
        let back = read_plain(&self.git_dir, "gitdir").ok().flatten();
        self.git_dir.starts_with(self.common_dir.join("worktrees"))
            && back.is_some_and(|back| leads_to(&text(&back), &self.root.join(".git")))
    }

    pub fn origin_url(&self) -> Option<&str> {
        // Of several URLs, git fetches from the first.
        self.values("remote.origin.url").next()
    }

    /// An opaque name that all worktrees of this repository share.
    pub fn key(&self) -> String {
        path_key(&self.common_dir, None)
    }

    pub(super) fn setting(&self, key: &str) -> Option<&str> {
        self.values(key).next_back()
    }

    fn values(&self, key: &str) -> impl DoubleEndedIterator<Item = &str> {
        let entries = self
            .config
            .iter()
            .filter(move |setting| setting.name == key);
        entries.map(|setting| setting.value.as_str())
    }

    pub(super) fn is_partial(&self) -> bool {
        let promises =
            |key: &String| key.ends_with(".promisor") || key == "extensions.partialclone";
        self.config.iter().any(|setting| promises(&setting.name))
    }

    pub(super) fn git(&self) -> Git {
        match self.is_bare() {
            true => self.git_at(&self.root),
            false => self.git_on(&self.root),
        }
    }

    /// With this repository's directory and config, on the files in `tree`.
    pub(super) fn git_on(&self, tree: &Path) -> Git {
        self.git_at(tree).env("GIT_WORK_TREE", tree)
    }

    pub(super) fn git_at(&self, directory: &Path) -> Git {
        // The common directory lies in the main worktree, or in a superproject.
        let tools = self.tools.get_or_init(|| {
            Outside::of_caller()
                .without_project(&self.root)
                .without_project(&self.common_dir)
        });
        let git = Git::new(directory)
            .env("GIT_DIR", &self.git_dir)
            .env("PATH", tools.path());
        match &self.quarantine {
            Some(objects) => git
                .env("GIT_OBJECT_DIRECTORY", objects)
                .set("core.fsync", "none"),
            None => git.set("core.fsync", "all"),
        }
    }

    fn library(&self) -> Option<MutexGuard<'_, git2::Repository>> {
        self.library.as_ref()?.lock().ok()
    }

    /// The commit that `revision` names, or HEAD's.
    pub fn resolve(&self, revision: Option<&str>) -> Result<String> {
        let Some(revision) = revision else {
            return self.head()?.ok_or(WorkspaceError::NoCommits);
        };
        let unknown = || WorkspaceError::UnknownRevision(revision.to_owned());
        if revision.contains('\0') || revision.len() > MAX_REVISION {
            return Err(unknown());
        }
        // In two steps, since a suffix would change the meaning of `:/text`.
        // Git rejects some unknown revisions, such as `@{9}`, where it merely denies others.
        let object = or_rejected(self.lookup(revision))?.unwrap_or(None);
        let commit = object.and_then(|id| self.lookup(&format!("{id}^{{commit}}")).transpose());
        let commit = commit.transpose()?.filter(|id| !id.starts_with('^'));
        commit.ok_or_else(unknown)
    }

    pub fn head(&self) -> Result<Option<String>> {
        let id = self
            .library()
            .and_then(|git| git.refname_to_id("HEAD").ok());
        match id {
            Some(id) => Ok(Some(id.to_string())),
            None => self.lookup("HEAD"),
        }
    }

    pub(super) fn lookup(&self, revision: &str) -> Result<Option<String>> {
        let verify = "rev-parse --quiet --verify --end-of-options";
        self.git().words(verify).args([revision]).text_if_any()
    }

    /// Whether the checkout's index has the file at the absolute `path`.
    pub fn tracks(&self, path: &Path) -> Result<bool> {
        let Some(name) = path
            .strip_prefix(self.root())
            .ok()
            .filter(|_| !self.is_bare())
        else {
            return Ok(false);
        };
        Ok(self.lookup(&format!(":0:{}", name.display()))?.is_some())
    }

    pub fn has_commit(&self, id: &str) -> Result<bool> {
        Ok(self.lacking([format!("{id}^{{tree}}")])?.is_empty())
    }

    /// Those of `ids` that it does not have.
    pub(super) fn lacking(
        &self,
        ids: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<String>> {
        let git = self
            .git()
            .offline()
            .words("cat-file --buffer --batch-check=%(objectname)");
        let lines = git.items(ids, b'\n').text()?;
        let missing = lines
            .lines()
            .filter_map(|line| line.strip_suffix(" missing"));
        Ok(missing.map(str::to_owned).collect())
    }

    /// The sizes of those of `ids` that it has.
    pub(super) fn sizes(
        &self,
        ids: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<(String, u64)>> {
        let git = self.git().offline().words("cat-file --buffer");
        let git = git.args(["--batch-check=%(objectname) %(objectsize)"]);
        let lines = git.items(ids, b'\n').text()?;
        let sizes = lines.lines().filter_map(|line| {
            let (id, size) = line.split_once(' ')?;
            Some((id.to_owned(), size.parse().ok()?))
        });
        Ok(sizes.collect())
    }

    /// Branches, tags and remote branches, as they were when first asked for.
    pub(super) fn refs(&self) -> Result<&Refs> {
        if let Some(refs) = self.refs.get() {
            return Ok(refs);
        }
        let mut refs = match self.refs_from_library() {
            Some(refs) => refs,
            None => self.refs_beneath("refs/")?,
        };
        let shared = ["refs/heads/", "refs/tags/", "refs/remotes/"];
        refs.retain(|name, _| shared.iter().any(|prefix| name.starts_with(prefix)));
        Ok(self.refs.get_or_init(|| refs))
    }

    /// Each remote's HEAD, with the ref that it stands for.
    pub(super) fn remote_heads(&self) -> Result<Vec<(String, String)>> {
        let target = |name: &String| match self.library() {
            Some(library) => {
                let found = library.find_reference(name).ok();
                Ok(found.and_then(|found| found.symbolic_target_bytes().map(text)))
            }
            None => self
                .git()
                .args(["symbolic-ref", "--quiet", name])
                .text_if_any(),
        };
        let mut heads = Vec::new();
        for name in self.refs()?.keys() {
            if name.starts_with("refs/remotes/") && name.ends_with("/HEAD") {
                heads.extend(target(name)?.map(|target| (name.clone(), target)));
            }
        }
        Ok(heads)
    }

    fn refs_from_library(&self) -> Option<Refs> {
        let library = self.library()?;
        // As git does, this passes over a broken ref.
        let resolved = library.references().ok()?.filter_map(|reference| {
            let reference = reference.ok()?;
            let target = reference
                .target()
                .or_else(|| reference.resolve().ok()?.target())?;
            Some((text(reference.name_bytes()), target.to_string()))
        });
        Some(resolved.collect())
    }

    pub(super) fn refs_beneath(&self, prefix: &str) -> Result<Refs> {
        let args = ["for-each-ref", "--format=%(refname) %(objectname)", prefix];
        let listed = self.git().args(args).text()?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, id)| (name.into(), id.into())).collect())
    }

    /// The submodules that are checked out. One that cannot be read or opened counts as not checked
    /// out: it stays empty in a workspace, and files that an attempt puts there are set aside.
    pub fn submodules(&self) -> Vec<Self> {
        let file = self.root.join(".gitmodules");
        let declared = file.is_file().then(|| git2::Config::open(&file));
        let mut found = Vec::new();
        let add = |entry: &git2::ConfigEntry| {
            if entry.name_bytes().ends_with(b".path") && entry.has_value() {
                // `open` takes only a canonical path, so `..` and links lead nowhere.
                let root = self.root.join(os(entry.value_bytes()));
                let inside = root.starts_with(&self.root) && root != self.root;
                let opened = inside.then(|| Self::open(&root).ok()).flatten();
                found.extend(opened.filter(Self::owns_git_dir));
            }
        };
        if let Some(Ok(declared)) = declared {
            let _ = declared.entries(None).and_then(|all| all.for_each(add));
        }
        found
    }

    pub(super) fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }
}

/// An opaque name for what belongs to one directory, and to one tenant.
pub fn path_key(path: &Path, tenant: Option<&str>) -> String {
    let tenant = tenant.unwrap_or("").as_bytes();
    let digest = Sha256::digest([path.as_os_str().as_bytes(), tenant].join(&0));
    hex::encode(&digest[..8])
}
