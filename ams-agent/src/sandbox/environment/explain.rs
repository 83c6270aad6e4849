//! Whether an attempt can read or write one of the caller's files, and why.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::home::Item;
use super::layout::caller_home;
use super::planned::Environment;
use crate::policy::Effective;
use crate::profiles::{is_key, may_hold_credential};
use crate::sandbox::confine::access::{Right, SCRATCH};
use crate::sandbox::dirs::Dirs;
use crate::util::fs::resolved;
use crate::util::links::resolve;
use crate::util::small_files::{MAX_BYTES, SmallFile};
use crate::workspace::{Extras, Standing};

/// How tools say that a file is missing or forbidden, in lower case.
const CANNOT_READ: [&str; 14] = [
    "no such file",
    "not found",
    "not exist",
    "cannot find",
    "could not find",
    "can't find",
    "cannot open",
    "can't open",
    "can't cd",
    "could not read",
    "failed to read",
    "enoent",
    "eacces",
    "permission denied",
];
const CANNOT_WRITE: [&str; 2] = ["read-only file system", "erofs"];
const MAX_HINTS: usize = 3;
/// The most paths that are looked up after one command.
const MAX_ASKED: usize = 20;

#[derive(Serialize)]
pub struct FileAnswer {
    pub read: bool,
    pub write: bool,
    pub reason: String,
    /// What would let it read the file, or else write it.
    pub remedy: Option<String>,
}

/// The caller's files, as one attempt has them.
pub struct Files<'a> {
    pub environment: &'a Environment,
    pub policy: &'a Effective,
    pub dirs: &'a Dirs,
    /// The commit that the workspace holds, and what it got besides.
    pub workspace: Option<(&'a str, &'a Extras)>,
}

impl FileAnswer {
    fn new(right: Right, reason: &str) -> Self {
        Self {
            read: right >= Right::Read,
            write: right == Right::Write,
            reason: reason.to_owned(),
            remedy: None,
        }
    }
}

impl Files<'_> {
    /// `path` starts at `cwd`, outside.
    pub fn explain(&self, cwd: &Path, path: &Path) -> Result<FileAnswer> {
        let real = resolve(&cwd.join(path)).map_or_else(|| cwd.join(path), |found| found.path);
        let (guard, right) = (
            &self.environment.guard,
            self.environment.access.right_to(&real),
        );
        let is_closed = is_key(&real)
            || is_key(&cwd.join(path))
            || guard.is_hidden(&real)
            || guard.holds_home(&real)
            || holds_key(&real);
        let can_be_granted = !is_closed && !guard.is_redirected(&cwd.join(path));
        let propose = |option: &str, then: &str| {
            let quoted = shell_words::quote(&path.to_string_lossy()).into_owned();
            can_be_granted.then(|| format!("`{option} {quoted}` {then}"))
        };
        if right == Right::Write {
            return Ok(FileAnswer::new(
                right,
                "the attempt works there, or the policy lists it",
            ));
        }
        if right >= Right::Read {
            // Whoever could change a tool could run anything outside.
            let mut listed = self.policy.files.read.iter();
            return Ok(
                match listed.any(|listed| real.starts_with(resolved(listed))) {
                    true => FileAnswer {
                        remedy: propose("--write", "lets it change the real one")
                            .filter(|_| !guard.holds_protected(&real)),
                        ..FileAnswer::new(right, "it is read-only, as the policy lists it")
                    },
                    false => FileAnswer::new(
                        right,
                        "it is read-only, as a part of the system or of a tool, so install that outside",
                    ),
                },
            );
        }
        if let Some((repository, (base, extras))) =
            self.dirs.repository.as_ref().zip(self.workspace)
            && let Ok(name) = real.strip_prefix(repository.root())
            && let standing = repository.standing(name, base, extras)?
            && (standing == Standing::Copied || !guard.holds_home(repository.root()))
        {
            let left_out = |reason, remedy| FileAnswer {
                remedy,
                ..FileAnswer::new(Right::Hidden, reason)
            };
            return Ok(match standing {
                Standing::Copied => {
                    FileAnswer::new(Right::Write, "the workspace has a copy of its own")
                }
                Standing::Uncommitted => left_out(
                    "it is left out, since it is not committed",
                    Some("`--dirty` brings it".into()),
                ),
                Standing::Ignored => left_out(
                    "it is left out, since git ignores it",
                    propose(
                        "--read",
                        "shows it to one run, and `workspace.copy` gives each run a copy",
                    ),
                ),
            });
        }
        let home = caller_home().map(|home| resolved(&home));
        let name = home.as_ref().and_then(|home| real.strip_prefix(home).ok());
        Ok(
            match name.and_then(|name| self.environment.home.around(name)) {
                Some(Item::File(SmallFile::Plain { .. })) => FileAnswer::new(
                    Right::Write,
                    "the attempt has a copy of its own, without credentials",
                ),
                _ if guard.is_hidden(&real) => FileAnswer::new(
                    Right::Hidden,
                    "it is hidden, as ams's own state or a secret of the policy",
                ),
                _ if guard.holds_home(&real) => {
                    FileAnswer::new(Right::Hidden, "it is hidden, since it holds your home")
                }
                _ if is_closed
                    || may_hold_credential(&real)
                        && real.metadata().is_ok_and(|found| found.len() <= MAX_BYTES) =>
                {
                    FileAnswer::new(Right::Hidden, "it is hidden, and it may hold a credential")
                }
                own => FileAnswer {
                    remedy: propose("--read", "shows it"),
                    ..FileAnswer::new(
                        Right::Hidden,
                        match own.is_some()
                            || SCRATCH
                                .iter()
                                .any(|top| real.parent() == Some(top.as_ref()))
                        {
                            true => {
                                "it is hidden, and the attempt has a directory of its own there"
                            }
                            false => {
                                "it is hidden, as is all that lies outside the workspace and your tools"
                            }
                        },
                    )
                },
            },
        )
    }

    /// Lines about the paths that a failed command complained of, and that the caller does have.
    pub fn hints(&self, cwd: &Path, output: &str) -> Result<Vec<String>> {
        let (mut asked, mut hints) = (BTreeSet::new(), Vec::new());
        for line in output.lines().rev() {
            let lower = line.to_lowercase();
            let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
            let wrote = says(&CANNOT_WRITE);
            if !wrote && !says(&CANNOT_READ) {
                continue;
            }
            for path in paths_in(line) {
                let there = |path: &Path| cwd.join(path).exists();
                let is_there = there(&path)
                    || wrote && path.iter().count() > 1 && path.parent().is_some_and(there);
                if !is_there
                    || asked.len() == MAX_ASKED
                    || !asked.insert(resolved(&cwd.join(&path)))
                {
                    continue;
                }
                // A new file is written through its directory.
                let path = path.parent().filter(|_| !there(&path)).unwrap_or(&path);
                let FileAnswer {
                    read,
                    write,
                    reason,
                    remedy,
                } = self.explain(cwd, path)?;
                if (!read || wrote && !write) && hints.len() < MAX_HINTS {
                    let remedy = remedy
                        .map(|remedy| format!(": {remedy}"))
                        .unwrap_or_default();
                    hints.push(format!(
                        "{} {}{remedy}",
                        path.display(),
                        reason.trim_start_matches("it ")
                    ));
                }
            }
        }
        Ok(hints)
    }
}

/// For a directory such as `~/.config`.
fn holds_key(directory: &Path) -> bool {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.take(1000).any(|entry| is_key(&entry.path()))
}

/// What stands between quotes or colons, and each word that looks like a path.
fn paths_in(line: &str) -> impl Iterator<Item = PathBuf> {
    let quotes = ['\'', '"', '`', '‘', '’', '“', '”'];
    let pieces = line.split(quotes).flat_map(|piece| piece.split(": "));
    let words = line.split(move |letter: char| {
        letter.is_whitespace() || quotes.contains(&letter) || "():,;=".contains(letter)
    });
    let words = words
        .filter(|word| word.contains(['/', '.']))
        .map(|word| word.trim_end_matches('.'));
    let all = pieces.skip(1).map(str::trim).chain(words);
    all.filter(|text| text.contains(char::is_alphanumeric))
        .map(PathBuf::from)
}
