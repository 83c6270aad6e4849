//! Disposable copies of a repository, and the way their work comes back.
//!
//! An attempt gets a work tree with a git directory of its own. Outside the confinement git only
//! ever runs with the real repository's directory and config; the attempt's are read as data.

mod adding;
mod aside;
mod branch;
mod checkout;
mod common_dir;
mod dependencies;
mod discard;
mod drafts;
mod extras;
mod files;
mod filtering;
mod filters;
mod git;
mod git_dir;
mod helpers;
mod history;
mod ignored;
mod index;
mod kept;
mod landing;
mod lfs;
mod listing;
mod look;
mod merge;
mod parked;
mod patch;
mod pool;
mod push;
mod quarantine;
mod remnants;
mod replica;
mod repository;
mod save;
mod saved;
pub mod settings;
mod signing;
mod standing;
mod stores;
mod trash;
mod tree;
mod tries;
mod watch;
mod work_tree;

use std::io;
use std::path::{Path, PathBuf};

pub use branch::side_refs;
pub use checkout::Replaceable;
pub use discard::Discarded;
pub use drafts::{Draft, Drafts};
pub use extras::Extras;
pub use files::{is_plain_path, read_plain, remove_tree, set_mode};
pub use git_dir::is_hook;
pub use landing::{Landing, Lands};
pub use listing::{plain_files, shown};
pub use look::Seen;
pub use merge::{Merge, MergeTarget, Style};
pub use patch::{PATCH_BYTES, Patch, statistics};
pub use pool::{Pool, Workspace};
pub use push::PushSettings;
pub use repository::{Repository, path_key};
pub use saved::{SaveTo, Saved};
pub use standing::Standing;
pub use stores::Detour;
pub use trash::Trash;
pub use watch::HookWatch;

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("{path}: {error}{}", remedy(.error))]
    Io { path: PathBuf, error: io::Error },
    #[error("git cannot be run ({0}): install it, or use --here")]
    NoGit(io::Error),
    /// Git rejects what it was given, and would again.
    #[error("`git {command}` failed: {message}")]
    Git { command: String, message: String },
    /// Git was killed, or the machine failed it. Another try may work.
    #[error("`git {command}` failed: {message}{remedy}")]
    GitCutShort {
        command: String,
        message: String,
        remedy: &'static str,
    },
    #[error("{0}")]
    History(String),
    #[error("your git filter `{filter}` failed on {name}: {message}")]
    Filter {
        filter: String,
        name: String,
        message: String,
    },
    #[error(
        "the repository {0} is no longer there: put it back, or go to its new place or to a \
         clone of it"
    )]
    Gone(PathBuf),
    #[error(
        "the repository no longer has the commit {0}, which the attempt started from: fetch it \
         again, or let `ams gc` put the changed files on top of HEAD"
    )]
    BaseGone(String),
    #[error(
        "git's files here say that the work tree is {0}, which is elsewhere: check `.git`, then run \
         `git worktree repair` or unset core.worktree"
    )]
    Elsewhere(PathBuf),
    #[error("the repository has no commits yet: make a first commit, or use --here")]
    NoCommits,
    #[error("unknown revision {0:?}: name a commit, branch or tag, and `git fetch` if it is new")]
    UnknownRevision(String),
    #[error(
        "a branch named `ams` keeps git from making `ams/...` branches: `git branch -m ams NEW`"
    )]
    BranchInTheWay,
    #[error("the branch {0} already holds other work: rename it with `git branch -m`")]
    BranchTaken(String),
    #[error("--dirty brings edits that were made on HEAD: leave out --base, or commit the edits")]
    DirtyElsewhere,
    #[error(
        "{0} lies beneath a symbolic link or a file, which ams does not follow: use its real path"
    )]
    BeneathLink(PathBuf),
    #[error("{0} is a pipe, on which git would wait for ever: remove it")]
    Pipe(PathBuf),
    #[error(
        "the merge would overwrite your {0}, so nothing was changed: commit or stash that, or move it, and merge again"
    )]
    InTheWay(String),
    #[error("the checkout is in the middle of a {0}: finish or abort that, and merge again")]
    Unfinished(&'static str),
    #[error(
        "{branch} conflicts in {files}, so nothing was changed: resolve that on the branch \
         (`git switch {branch}`, `git merge {target}`), switch back and merge again"
    )]
    Conflict {
        branch: String,
        target: String,
        files: String,
    },
    #[error("the checkout moved to another commit or branch meanwhile: merge again")]
    Moved,
    #[error(
        "{0} exists, so nothing was changed: wait for the git command that is running, or remove the \
         file if none is, and merge again"
    )]
    Locked(PathBuf),
    #[error(
        "{files} would land without passing your git filter, so nothing was changed: take the work \
         with `git merge --squash {branch}` and `git add --renormalize .`, and commit it yourself"
    )]
    Unfiltered { branch: String, files: String },
    #[error(
        "git's setting {0} names a file in the repository, which an attempt can write: move that file out"
    )]
    OwnProgram(String),
    #[error(
        "the origin rejected the push, and ams never forces one; `--branch NAME` makes a new branch:\n{0}"
    )]
    Rejected(String),
    #[error("the checkout is only partly updated: {0}; the same `ams merge` finishes it")]
    HalfLanded(Box<Self>),
}

impl WorkspaceError {
    /// The kind of cause, without any path: for a record, which is shared.
    pub fn public_cause(&self) -> &'static str {
        match self {
            Self::Io { error, .. } if !remedy(error).is_empty() => "the disk is full",
            Self::GitCutShort { remedy, .. } if !remedy.is_empty() => "the disk is full",
            Self::Io { .. } => "a file could not be read or written",
            Self::Filter { .. } => "a git filter failed",
            Self::Gone(_) => "the repository was moved or removed",
            Self::BaseGone(_) => "the repository no longer has the commit that it started from",
            Self::BranchTaken(_) => "its branch already holds other work",
            _ => "git failed",
        }
    }
}

type Result<T> = std::result::Result<T, WorkspaceError>;

/// Sets apart, in words, the errors that lie in a repository's contents. Only those may be worked
/// around: after any other, the same step may succeed later.
fn or_rejected<T>(result: Result<T>) -> Result<std::result::Result<T, String>> {
    match result {
        Err(error @ (WorkspaceError::Git { .. } | WorkspaceError::History(_))) => {
            Ok(Err(error.to_string()))
        }
        other => other.map(Ok),
    }
}

fn remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; the disk is full: free some space, for example with `ams gc`"
        }
        _ => "",
    }
}

/// Names the file in an I/O error.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| WorkspaceError::Io {
            path: path.to_owned(),
            error: error.into(),
        })
    }
}
