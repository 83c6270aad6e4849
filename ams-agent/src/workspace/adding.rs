//! Putting files into an index, even those that git's conversions reject.

use super::git::{Git, os};
use super::listing::{Listing, Name};
use super::{Result, WorkspaceError};

/// Tells whether git warned of anything.
pub fn add(git: &dyn Fn() -> Git, now: &Listing, names: &[&Name]) -> Result<bool> {
    let args = ["update-index", "--add", "--replace", "-z", "--stdin"];
    let error = match git().args(args).items(names, 0).output(&[0]) {
        Ok(output) => return Ok(!output.stderr.is_empty()),
        Err(error @ WorkspaceError::Git { .. }) => error,
        Err(error) => return Err(error),
    };
    // One file fails the whole batch, so the halves are tried until it stands alone.
    if names.len() > 1 {
        let (first, second) = names.split_at(names.len() / 2);
        return Ok(add(git, now, first)? | add(git, now, second)?);
    }
    let file = names
        .first()
        .and_then(|name| Some((*name, now.leaf(name)?)));
    let (name, stamp) = file
        .filter(|(_, stamp)| stamp.kind().is_file())
        .ok_or(error)?;
    let hash = git().args(["hash-object", "-w", "--no-filters", "--"]);
    let id = hash.args([os(name)]).text()?;
    let mode = if stamp.mode & 0o100 == 0 {
        "100644"
    } else {
        "100755"
    };
    set_entry(git(), mode, &id, name).map(|()| true)
}

pub fn set_entry(git: Git, mode: &str, id: &str, name: &[u8]) -> Result<()> {
    let entry = [format!("{mode} {id}\t").as_bytes(), name].concat();
    let git = git.args(["update-index", "-z", "--index-info"]);
    git.items([entry], 0).run()
}
