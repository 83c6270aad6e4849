//! Furnishes the scratch `HOME`, so that tools find there what they would in the caller's.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{Places, caller_home};
use crate::model::settings::HomeFile;

/// Where tools keep downloads, and that place's name in the repository's cache.
const CACHES: &[(&str, &str)] = &[
    (".cache", "xdg"),
    (".npm", "npm"),
    (".cargo/registry", "cargo-registry"),
    (".cargo/git", "cargo-git"),
    (".m2/repository", "maven"),
    (".gradle/caches", "gradle"),
    (".nuget/packages", "nuget"),
    ("go/pkg", "go"),
];

pub struct Home<'a> {
    root: &'a Path,
    cache: &'a Path,
    /// Nothing is made beneath these, or it would land in the caller's own directories.
    links: Vec<PathBuf>,
}

impl<'a> Home<'a> {
    pub fn new(places: &'a Places) -> Self {
        Self {
            root: &places.home,
            cache: &places.cache,
            links: Vec::new(),
        }
    }

    /// Of what is `granted`, the part in the caller's home appears here under the same name.
    /// Returns a directory for `PATH` that holds `ams`.
    pub fn furnish<'p>(
        mut self,
        files: &[HomeFile],
        granted: impl Iterator<Item = &'p PathBuf>,
        ams: &Path,
    ) -> io::Result<PathBuf> {
        for file in files {
            self.write(&file.path, &file.contents)?;
        }
        if let Some(identity) = git_identity() {
            self.write(".gitconfig".as_ref(), &identity)?;
        }
        for (name, kept) in CACHES {
            // An earlier attempt may have put anything there; `mkdir` follows no link.
            unless_taken(fs::create_dir(self.cache.join(kept)))?;
            self.link(name.as_ref(), &self.cache.join(kept))?;
        }
        self.link(".ams/ams".as_ref(), ams)?;
        let home = caller_home();
        let mut granted: Vec<_> = granted.collect();
        granted.sort();
        for path in granted {
            if let Some(name) = home.as_ref().and_then(|home| path.strip_prefix(home).ok()) {
                self.link(name, path)?;
            }
        }
        Ok(self.root.join(".ams"))
    }

    fn write(&self, name: &Path, contents: &str) -> io::Result<()> {
        let mut options = File::options();
        options.write(true).create_new(true).mode(0o600);
        self.make(name, |path| {
            options.open(path)?.write_all(contents.as_bytes())
        })
    }

    fn link(&mut self, name: &Path, target: &Path) -> io::Result<()> {
        let climbs = name.iter().any(|part| part == "..");
        if name.file_name().is_some()
            && !climbs
            && !self.links.iter().any(|link| name.starts_with(link))
        {
            self.make(name, |path| symlink(target, path))?;
            self.links
                .extend(self.root.join(name).is_symlink().then(|| name.to_owned()));
        }
        Ok(())
    }

    /// The first to claim a name keeps it.
    fn make(&self, name: &Path, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
        let path = self.root.join(name);
        unless_taken(match (make(&path), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| make(&path))
            }
            (result, _) => result,
        })
    }
}

fn unless_taken(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::AlreadyExists | ErrorKind::NotADirectory
            ) =>
        {
            Ok(())
        }
        other => other,
    }
}

/// Only the name and the address: the rest of the caller's configuration may hold tokens.
fn git_identity() -> Option<String> {
    let config = git2::Config::open_default().ok()?;
    let line = |key: &str| {
        let value = config.get_string(&format!("user.{key}")).ok()?;
        let value = value
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', " ");
        Some(format!("\t{key} = \"{value}\"\n"))
    };
    let lines: String = ["name", "email"].into_iter().filter_map(line).collect();
    (!lines.is_empty()).then(|| format!("[user]\n{lines}"))
}

pub fn known_hosts() -> Option<PathBuf> {
    Some(caller_home()?.join(".ssh/known_hosts")).filter(|path| path.exists())
}
