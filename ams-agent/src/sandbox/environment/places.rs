//! Where a profile's paths are on this machine, and whether they are what they claim to be.

use std::path::{Path, PathBuf};

use super::guard::Guard;
use super::layout::caller_home;
use crate::policy::caller::absolute_path_in;
use crate::profiles::{Profile, is_key};
use crate::util::fs::resolved;
use crate::util::links::resolve;

/// The directories of the home that a variable moves for most tools.
const BASES: [(&str, &str); 4] = [
    (".cache", "XDG_CACHE_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
];

#[derive(Clone)]
pub struct Place {
    /// The caller's, if there is one to look at.
    pub outside: Option<PathBuf>,
    /// Its name in the scratch home, if it has one.
    pub name: Option<PathBuf>,
}

impl Place {
    pub fn home() -> Self {
        Self {
            outside: caller_home(),
            name: Some(PathBuf::new()),
        }
    }

    pub fn elsewhere(path: impl Into<PathBuf>) -> Self {
        Self {
            outside: Some(path.into()),
            name: None,
        }
    }

    pub fn join(&self, inner: impl AsRef<Path>) -> Self {
        let join = |path: &PathBuf| {
            path.components()
                .chain(inner.as_ref().components())
                .collect()
        };
        Self {
            outside: self.outside.as_ref().map(join),
            name: self.name.as_ref().map(join),
        }
    }

    /// Where `pattern` starts, and the rest of it. It may start here, in the home or at the root.
    pub fn start_of<'p>(&self, pattern: &'p str) -> (Self, &'p str) {
        if let Some(rest) = pattern.strip_prefix('/') {
            return (Self::elsewhere("/"), rest);
        }
        let (start, pattern) = match pattern.strip_prefix("~/") {
            Some(rest) => (Self::home(), rest),
            None => (self.clone(), pattern),
        };
        let moved = |(base, variable): &(&str, &str)| {
            let rest = pattern.strip_prefix(base)?.strip_prefix('/')?;
            let (outside, name) = (Some(absolute_path_in(variable)?), Some(base.into()));
            Some((Self { outside, name }, rest))
        };
        let is_home = start.name.as_deref() == Some(Path::new(""));
        BASES
            .iter()
            .filter(|_| is_home)
            .find_map(moved)
            .unwrap_or((start, pattern))
    }

    pub fn at(&self, path: &str) -> Self {
        let (start, rest) = self.start_of(path);
        start.join(rest)
    }
}

/// One tool, as the caller has it.
pub struct Tool {
    pub profile: &'static Profile,
    pub root: Place,
    /// Whether the attempt gets the caller's settings. A tenant is not the caller.
    pub is_personal: bool,
    /// The attempt's path of its first cache.
    pub cache: PathBuf,
}

impl Tool {
    pub fn fill(&self, value: &str, home: &str) -> String {
        value
            .replace("{home}", home)
            .replace("{cache}", &self.cache.to_string_lossy())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It may have been moved to another disk.
    Installed,
    /// It may be kept among dotfiles.
    Settings,
}

/// Whether `path` is the tool's own, and no link to a key or into a project.
pub fn is_genuine(path: &Path, kind: Kind, guard: &Guard) -> bool {
    let Some(found) =
        resolve(path).filter(|_| !guard.is_untrusted(path) && !guard.holds_home(path))
    else {
        return false;
    };
    let home = caller_home().unwrap_or_default();
    let is_usual = |link: &Path| {
        let is_base = |(base, _): &(&str, _)| link.ends_with(base) || link.ends_with(".local");
        home.starts_with(link)
            || BASES.iter().any(is_base)
            || resolved(&home).starts_with(resolved(link))
    };
    let mut links = found
        .links
        .iter()
        .map(|(at, _)| at)
        .filter(|at| !is_usual(at))
        .peekable();
    if links.peek().is_none() {
        return true;
    }
    let keeps_name = |link: &PathBuf| stem(&resolved(link)).ends_with(&stem(link));
    let is_project = |above: &Path| above.join(".git").exists() && !guard.holds_home(above);
    (!is_key(&found.path) || found.path.file_name() == path.file_name() && kind == Kind::Settings)
        && match kind {
            Kind::Installed => {
                let in_project =
                    |link: &PathBuf| resolved(link).ancestors().skip(1).any(is_project);
                found.path.starts_with("/usr")
                    || links.all(|link| keeps_name(link) && !in_project(link))
            }
            Kind::Settings => {
                is_among_dotfiles(&found.path)
                    || links.all(keeps_name) && !has_manifest_beside(&found.path)
            }
        }
}

pub fn is_among_dotfiles(path: &Path) -> bool {
    path.iter()
        .any(|part| part.to_string_lossy().contains("dotfiles"))
        || path.starts_with("/nix/store")
}

/// Dotfiles are a repository too, but not one that is built.
pub fn has_manifest_beside(path: &Path) -> bool {
    let manifests = [
        "package.json",
        "Cargo.toml",
        "pyproject.toml",
        "go.mod",
        "pom.xml",
        "Gemfile",
    ];
    manifests
        .iter()
        .any(|name| path.with_file_name(name).exists())
}

/// `.npmrc` and `dot-npmrc` end alike.
fn stem(path: &Path) -> String {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    name.replace(|letter: char| !letter.is_alphanumeric(), "")
}
