//! Furnishes the scratch `HOME`, so that tools find there what they would in the caller's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::Dirs;
use crate::types::settings::HomeFile;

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

/// Likewise, inside a toolchain's own directory, which is read-only.
const TOOL_CACHES: &[(&str, &str)] = &[
    (".bun/install/cache", "bun"),
    (".local/share/pnpm/store", "pnpm"),
];

pub struct Home<'a> {
    root: &'a Path,
    cache: &'a Path,
    /// Nothing is made beneath these, or it would land in the caller's own directories.
    links: Vec<PathBuf>,
}

impl<'a> Home<'a> {
    pub fn new(dirs: &'a Dirs) -> Self {
        Self {
            root: &dirs.home,
            cache: &dirs.cache,
            links: Vec::new(),
        }
    }

    /// Of what is `allowed`, the part in the caller's home appears here under the same name.
    /// Returns a directory for `PATH` that holds `ams`.
    pub fn furnish<'p>(
        mut self,
        files: &[HomeFile],
        allowed: impl Iterator<Item = &'p PathBuf>,
        ams: &Path,
    ) -> io::Result<PathBuf> {
        for file in files {
            self.write(&file.path, &file.contents)?;
        }
        if let Some(identity) = git_identity() {
            self.write(".gitconfig".as_ref(), &identity)?;
        }
        let home = caller_home();
        let named =
            allowed.filter_map(|path| Some((path.strip_prefix(home.as_ref()?).ok()?, path)));
        let allowed: BTreeMap<_, _> = named.collect();
        let beside_tools = TOOL_CACHES
            .iter()
            .filter(|(name, _)| allowed.keys().any(|tool| Path::new(name).starts_with(tool)));
        for (name, kept) in CACHES.iter().chain(beside_tools) {
            // A link has no room for a listed path beneath it, and that path is what was asked for.
            if !allowed.keys().any(|allowed| allowed.starts_with(name)) {
                // An earlier attempt may have put anything there; `mkdir` follows no link.
                unless_taken(fs::create_dir(self.cache.join(kept)))?;
                self.link(name.as_ref(), &self.cache.join(kept))?;
            }
        }
        self.link(".ams/ams".as_ref(), ams)?;
        for (name, path) in allowed {
            self.link(name, path)?;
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
        if climbs || self.links.iter().any(|link| name.starts_with(link)) {
            return Ok(());
        }
        self.make(name, |path| symlink(target, path))?;
        if self.root.join(name).is_symlink() {
            self.links.push(name.to_owned());
        } else if self.root.join(name).is_dir() {
            // It already holds a cache or a setting, so the rest joins those.
            for entry in fs::read_dir(target).into_iter().flatten().flatten() {
                self.link(&name.join(entry.file_name()), &entry.path())?;
            }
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

/// A user from LDAP or systemd-homed is known only to a daemon, whose socket is closed, and ssh
/// will not run for a uid without a name. Writes /etc/passwd with the caller added, if need be.
pub fn passwd_with_caller(directory: &Path) -> Option<PathBuf> {
    let (uid, listed) = (
        nix::unistd::geteuid(),
        fs::read_to_string("/etc/passwd").ok()?,
    );
    let number = uid.to_string();
    if listed
        .lines()
        .any(|line| line.split(':').nth(2) == Some(&number))
    {
        return None;
    }
    let nix::unistd::User {
        name,
        gid,
        dir,
        shell,
        ..
    } = nix::unistd::User::from_uid(uid).ok()??;
    let (home, shell, path) = (dir.display(), shell.display(), directory.join("passwd"));
    fs::write(
        &path,
        format!("{name}:x:{uid}:{gid}::{home}:{shell}\n{listed}"),
    )
    .ok()?;
    Some(path)
}

pub fn caller_home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute() && home != Path::new("/"))
}
