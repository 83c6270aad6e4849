//! The links on the way to a path.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

pub struct Resolved {
    pub path: PathBuf,
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// As `realpath`, but keeping the links that were followed. The path need not exist.
pub fn resolve(path: &Path) -> Option<Resolved> {
    let parts = |path: &Path| -> Vec<OsString> {
        let parts = path.components().filter(|part| *part != Component::CurDir);
        parts
            .rev()
            .map(|part| part.as_os_str().to_owned())
            .collect()
    };
    let (mut real, mut links) = (PathBuf::new(), Vec::new());
    let mut rest = parts(&std::path::absolute(path).ok()?);
    while let Some(part) = rest.pop() {
        if part == ".." {
            real.pop();
            continue;
        }
        real.push(part);
        if real.parent().is_some()
            && let Ok(target) = fs::read_link(&real)
        {
            rest.extend(parts(&target));
            links.push((real.clone(), target));
            real.pop();
            if links.len() > MAX_LINKS {
                return None;
            }
        }
    }
    Some(Resolved { path: real, links })
}

/// Each link on the way to `path`, and last the path itself. Whoever can replace any of them
/// decides what `path` means.
pub fn way_to(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let found = resolve(path).into_iter();
    found.flat_map(|found| {
        found
            .links
            .into_iter()
            .map(|(at, _)| at)
            .chain([found.path])
    })
}
