//! The caller's git filters, such as git-crypt and nbstripout.
//!
//! Their commands are trusted, but one may be a relative path. So they run in the caller's checkout
//! and never in a workspace, and get an attempt's files on stdin alone.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use super::files::remove_tree;
use super::git::{Git, os, split, text};
use super::index::EMPTY_BLOBS;
use super::listing::{Name, shown};
use super::quarantine::Quarantine;
use super::{At, Repository, Result, WorkspaceError, lfs, or_rejected};

pub const LFS: &str = "lfs";
const COMMANDS: [&str; 3] = ["clean", "smudge", "process"];
const IN_CHECKOUT: &str = r#"cd "$AMS_CHECKOUT" || exit; export GIT_WORK_TREE="$AMS_CHECKOUT"; unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY; "#;

pub struct Filters<'a> {
    repository: &'a Repository,
    /// By the filter's name and the key.
    settings: HashMap<(Vec<u8>, String), Vec<u8>>,
}

impl<'a> Filters<'a> {
    pub fn of(repository: &'a Repository) -> Result<Self> {
        let listed = repository
            .git()
            .detached()
            .words(r"config -z --get-regexp ^filter\.")
            .fields()?;
        let settings = listed.iter().filter_map(|entry| {
            let (key, value) = split(entry, b'\n').unwrap_or((entry, b"true"));
            let key = key.strip_prefix(b"filter.")?;
            let dot = memchr::memrchr(b'.', key)?;
            Some(((key[..dot].to_vec(), text(&key[dot + 1..])), value.to_vec()))
        });
        Ok(Self {
            repository,
            settings: settings.collect(),
        })
    }

    fn has(&self, filter: &str, key: &str) -> bool {
        let value = self.settings.get(&(filter.into(), key.into()));
        value.is_some_and(|value| !value.is_empty())
    }

    /// Whether the caller's git passes a file with this `filter` attribute through a command.
    fn cleans(&self, filter: &str) -> bool {
        self.has(filter, "clean") || self.has(filter, "process")
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let all = self.settings.keys().map(|(filter, _)| text(filter));
        all.filter(|filter| self.cleans(filter))
    }

    /// LFS aside, a filter may be there to keep a secret.
    pub fn may_encrypt(&self) -> bool {
        self.names().any(|filter| filter != LFS)
    }

    /// The filters that `names` pass through. `git` says whose attributes count.
    pub fn chosen(&self, git: Git, names: &[&Name]) -> Result<HashMap<Name, String>> {
        let found = attributes(git, &["filter"], names)?.into_iter();
        let found = found.filter_map(|(name, mut values)| Some((name, values.remove("filter")?)));
        Ok(found.filter(|(_, filter)| self.cleans(filter)).collect())
    }

    pub fn off(&self, git: Git) -> Git {
        (self.settings.keys()).fold(git, |git, (filter, key)| git.set(setting(filter, key), ""))
    }

    /// For a git command whose work tree is not the checkout.
    pub fn in_checkout(&self, git: Git) -> Git {
        let mut git = git.env("AMS_CHECKOUT", self.repository.root());
        for ((filter, key), command) in &self.settings {
            if COMMANDS.contains(&key.as_str()) && !command.is_empty() {
                git = git.set(
                    setting(filter, key),
                    os(&[IN_CHECKOUT.as_bytes(), command].concat()),
                );
            }
        }
        git
    }

    /// Applies `filter` to blobs of `quarantine`, as if they lay at `name`.
    pub fn on<'b>(
        &'b self,
        quarantine: &'b Quarantine,
        filter: &'b str,
        name: &'b [u8],
    ) -> Filter<'b> {
        Filter {
            all: self,
            quarantine,
            filter,
            name,
        }
    }
}

fn setting(filter: &[u8], key: &str) -> std::ffi::OsString {
    os(&[b"filter.", filter, b".", key.as_bytes()].concat())
}

pub struct Filter<'a> {
    all: &'a Filters<'a>,
    quarantine: &'a Quarantine,
    filter: &'a str,
    name: &'a [u8],
}

impl Filter<'_> {
    /// The blob that the caller's git stores for a file with these contents.
    pub fn clean(&self, blob: &str) -> Result<String> {
        let contents = self.quarantine.scratch("contents");
        let read = self.quarantine.git().args(["cat-file", "blob", blob]);
        read.stdout(File::create(&contents).at(&contents)?).run()?;
        self.clean_file(&contents)
    }

    pub fn clean_file(&self, path: &Path) -> Result<String> {
        let hash = self
            .git()?
            .words("hash-object -w --path")
            .args([&os(self.name), path.as_os_str()]);
        hash.text().map_err(|error| match error {
            WorkspaceError::Git { message, .. } => WorkspaceError::Filter {
                filter: self.filter.to_owned(),
                name: shown(self.name),
                message,
            },
            other => other,
        })
    }

    /// Whether the filter leaves its own output alone. One that tidies does; one that encodes does not.
    pub fn is_settled(&self, cleaned: &str) -> Result<bool> {
        match self.clean(cleaned) {
            Err(WorkspaceError::Filter { .. }) => Ok(false),
            again => Ok(again? == cleaned),
        }
    }

    /// Whether a checkout would show other contents than the blob's. `None` if the filter rejects it.
    pub fn decodes(&self, blob: &str) -> Result<Option<bool>> {
        if !self.all.has(self.filter, "smudge") && !self.all.has(self.filter, "process") {
            return Ok(Some(false));
        }
        let contents = self.quarantine.scratch("contents");
        let path = os(&[b"--path=", self.name].concat());
        let read = self
            .git()?
            .words("cat-file --filters")
            .args([path, blob.into()]);
        if or_rejected(read.stdout(File::create(&contents).at(&contents)?).run())?.is_err() {
            return Ok(None);
        }
        // git-crypt prints nothing for a clear file that is shorter than its header.
        if contents.metadata().at(&contents)?.len() == 0 {
            let stored = self.clean_file(&contents)?;
            return Ok(Some(stored == blob && !EMPTY_BLOBS.contains(&blob)));
        }
        let hash = self
            .quarantine
            .git()
            .words("hash-object --no-filters")
            .args([&contents]);
        Ok(Some(hash.text()? != blob))
    }

    /// In a work tree whose attributes choose this filter for every path.
    fn git(&self) -> Result<Git> {
        let tree = self.quarantine.scratch("filtering");
        remove_tree(&tree)?;
        let attributes = format!(
            "* filter={} -text -ident !working-tree-encoding\n",
            self.filter
        );
        let written = fs::create_dir_all(&tree)
            .and_then(|()| fs::write(tree.join(".gitattributes"), attributes));
        written.at(&tree)?;
        let git = self.quarantine.repository.git_on(&tree).frugal();
        let git = git.env("GIT_INDEX_FILE", tree.join("no-index"));
        Ok(match self.filter {
            LFS => lfs::offline(git),
            // Otherwise git answers a filter's failure by storing the file as it is.
            filter => self
                .all
                .in_checkout(git)
                .set(setting(filter.as_bytes(), "required"), "true"),
        })
    }
}

/// The values that paths have for `keys`, where they have any. `git` says whose attributes count.
pub fn attributes(
    git: Git,
    keys: &[&str],
    names: &[&Name],
) -> Result<HashMap<Name, HashMap<String, String>>> {
    let git = git.words("check-attr -z --stdin --all").items(names, 0);
    let stdout = git.output(&[0])?.stdout;
    // A value may be empty.
    let fields: Vec<_> = stdout.split(|byte| *byte == 0).collect();
    let mut found: HashMap<_, HashMap<_, _>> = HashMap::new();
    for [name, key, value] in fields.as_chunks().0 {
        if keys.iter().any(|wanted| wanted.as_bytes() == *key) {
            found
                .entry(name.to_vec())
                .or_default()
                .insert(text(key), text(value));
        }
    }
    Ok(found)
}
