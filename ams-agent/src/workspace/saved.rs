//! What a save is given, and what it leaves.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ignored::Ignored;
use super::listing::{Name, shown};
use crate::types::id::AttemptId;
use crate::util::path::StoredPath;

/// How the message of the commit that holds such work starts.
pub(super) const UNCOMMITTED: &str = "Uncommitted work of attempt";
/// The most of a warning's cause that is kept.
const CAUSE_BYTES: usize = 500;

#[derive(Clone, Copy)]
pub struct SaveTo<'a> {
    pub id: &'a AttemptId,
    pub title: Option<&'a str>,
    /// Takes what git cannot hold.
    pub aside: &'a Path,
    /// The commit in the attempt's record.
    pub base: Option<&'a str>,
    /// Where else the attempt could put a worktree.
    pub scratch: &'a [PathBuf],
    /// The directories that it could write, by their paths inside and outside.
    pub places: &'a [(StoredPath, StoredPath)],
    /// Whether the files go on top of HEAD if the repository has lost the base.
    pub may_rebase: bool,
}

impl SaveTo<'_> {
    /// Where the file is that the attempt knew as `inside`.
    pub(super) fn outside(&self, inside: &Path) -> PathBuf {
        let beneath = self
            .places
            .iter()
            .filter_map(|(at, source)| Some((inside.strip_prefix(&**at).ok()?, source)));
        let nearest = beneath.min_by_key(|(rest, _)| rest.as_os_str().len());
        nearest.map_or_else(
            || inside.to_owned(),
            |(rest, source)| source.components().chain(rest.components()).collect(),
        )
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Saved {
    /// The branch's commit; `None` without changes.
    pub commit: Option<String>,
    /// The refs made for other branches, tags and stashes, and for what no ref held.
    pub side_refs: Vec<String>,
    /// Whether anything went to `SaveTo::aside`.
    pub set_aside: bool,
    /// What was not saved in the usual way, each with its cause.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The commit that the work began at.
    #[serde(default)]
    pub base: Option<String>,
    /// The work in submodules, by their paths.
    #[serde(default)]
    pub(super) submodules: Vec<(Name, Saved)>,
    /// The pack that brought it into the repository.
    #[serde(default)]
    pub(super) pack: Option<String>,
    /// What is worth a line, and no warning.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The caller's edited files that `--dirty` gave it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub dirty: BTreeSet<Name>,
    #[serde(skip)]
    pub ignored: Ignored,
    /// The same for the next attempt, with each large directory but the dependencies.
    #[serde(skip)]
    pub(super) ignored_names: Vec<Name>,
}

impl Saved {
    pub fn holds_work(&self) -> bool {
        self.commit.is_some() || !self.side_refs.is_empty() || self.set_aside || self.pack.is_some()
    }

    pub fn has_work_in_submodules(&self) -> bool {
        self.submodules
            .iter()
            .any(|(_, inner)| inner.commit.is_some())
    }

    /// Git's words may quote what the attempt wrote.
    pub(super) fn warn(&mut self, what: &str, cause: &str) {
        let cause = cause.replace('\n', "; ").replace(char::is_control, " ");
        let cause = &cause[..cause.floor_char_boundary(CAUSE_BYTES)];
        self.warnings.push(format!("{what}: {cause}"));
    }

    pub(super) fn add_submodule(&mut self, name: &Name, inner: Self, unlinked: Vec<String>) {
        let path = shown(name);
        self.set_aside |= inner.set_aside;
        self.warnings.extend(
            inner
                .warnings
                .iter()
                .map(|text| format!("in {path}, {text}")),
        );
        self.notes
            .extend(inner.notes.iter().map(|text| format!("in {path}, {text}")));
        self.side_refs
            .extend(unlinked.iter().map(|side| format!("{side} in {path}")));
        self.ignored.add_beneath(&path, &inner.ignored);
        let beneath = |own: &Name| [name, &b"/"[..], own].concat();
        self.ignored_names
            .extend(inner.ignored_names.iter().map(beneath));
        self.submodules.push((name.clone(), inner));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place<'a> {
    Top,
    /// With its git directory, if that is now in the superproject's.
    Submodule(Option<&'a Path>),
}
