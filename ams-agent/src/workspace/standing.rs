//! What of the caller's checkout a workspace lacks.

use std::path::Path;

use super::dependencies::is_dependency;
use super::filters::Filters;
use super::git::os;
use super::ignored::Ignored;
use super::listing::shown;
use super::{Extras, Repository, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// Or not there at all.
    Copied,
    Uncommitted,
    Ignored,
}

impl Repository {
    /// Of `name`, relative to the root, in a workspace at `base`.
    pub fn standing(&self, name: &Path, base: &str, extras: &Extras) -> Result<Standing> {
        let path = self.root().join(name);
        if let Some(inner) = self
            .submodules()
            .iter()
            .find(|inner| path.starts_with(inner.root()))
        {
            let extras = Extras {
                copy: Vec::new(),
                ..extras.clone()
            };
            return inner.standing(
                path.strip_prefix(inner.root()).unwrap_or(name),
                "HEAD",
                &extras,
            );
        }
        let is_listed = extras.copy.iter().any(|listed| name.starts_with(listed));
        if name.file_name().is_none() || name.starts_with(".git") || is_listed || self.is_bare() {
            return Ok(Standing::Copied);
        }
        let name = name.as_os_str().as_encoded_bytes().to_vec();
        let list = self
            .git()
            .env("GIT_LITERAL_PATHSPECS", "1")
            .words("ls-tree -z");
        if !list
            .args([base, "--"])
            .args([os(&name)])
            .fields()?
            .is_empty()
        {
            return Ok(Standing::Copied);
        }
        let mut above = path.ancestors().take_while(|above| *above != self.root());
        Ok(match Ignored::find(self.git(), [name].iter())?.is_empty() {
            _ if extras.dependencies && above.any(is_dependency) => Standing::Copied,
            false => Standing::Ignored,
            true if extras.dirty || !path.exists() => Standing::Copied,
            true => Standing::Uncommitted,
        })
    }

    /// The caller's uncommitted edits and new files, for a message.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        // Nobody asked for this, so it runs no filter, which an attempt in place may have set.
        let git = Filters::of(self)?.off(self.git().offline().detached());
        let mut names = Self::status(git, "-unormal")?;
        names.retain(|name| !is_dependency(&self.root().join(os(name))));
        Ok(names.iter().map(|name| shown(name)).collect())
    }
}
