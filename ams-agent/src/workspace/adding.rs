//! Putting files into an index, even those that git's conversions reject.

use super::git::{Git, os};
use super::listing::{Listing, Name};
use super::{Result, WorkspaceError};

/// Tells whether git warned of anything.
pub fn add(git: &dyn Fn() -> Git, now: &Listing, names: &[&Name]) -> Result<bool> {
    let update = git().words("update-index --add --replace -z --stdin");
    let error = match update.items(names, 0).output(&[0]) {
        Ok(output) => return Ok(!output.stderr.is_empty()),
        Err(error @ WorkspaceError::Git { .. }) => error,
        Err(error) => return Err(error),
    };
    // One file fails the whole batch, so the halves are tried until it stands alone.
    if names.len() > 1 {
        let (first, second) = names.split_at(names.len() / 2);
        return Ok(add(git, now, first)? | add(git, now, second)?);
    }
    let name = names
        .first()
        .filter(|name| now.is_file(name))
        .ok_or(error)?;
    let hash = git().words("hash-object -w --no-filters --");
    let id = hash.args([os(name)]).text()?;
    let is_program = now.leaf(name).is_some_and(|stamp| stamp.mode & 0o100 != 0);
    let mode = if is_program { "100755" } else { "100644" };
    set_entry(git(), mode, &id, name).map(|()| true)
}

pub fn set_entry(git: Git, mode: &str, id: &str, name: &[u8]) -> Result<()> {
    let entry = [format!("{mode} {id}\t").as_bytes(), name].concat();
    let git = git.words("update-index -z --index-info");
    git.items([entry], 0).run()
}
