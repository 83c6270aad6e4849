//! `cargo xtask freeze COMMIT`: keeps what a release stores and promises, for `tests/compat`.

pub mod binary;
mod interface;
mod state;

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use anyhow::{Context, Result, ensure};
use lab::release::{Release, Store, cached_binary};

use crate::{apt, needs, shell};

#[derive(clap::Args)]
pub struct Options {
    /// The commit or tag that was released
    commit: String,
}

pub fn run(options: &Options) -> Result<()> {
    shell::become_root(|| {
        apt::install(&[needs::LAB, needs::POSTGRES])?;
        binary::build(&binary::resolve(&options.commit)?)
    })?;
    let commit = binary::resolve(&options.commit)?;
    let ams = cached_binary(&commit);
    let printed = shell::read(&mut shell::command(&ams, "--version"))?;
    let version = printed.split(' ').nth(1).context("it has no version")?;
    let release = Release {
        name: format!("{version}-{}", &commit[..7]),
    };
    let directory = release.path("");
    ensure!(
        !directory.exists(),
        "{} exists: remove it to freeze this release again",
        directory.display()
    );

    // Made aside, so that a failure leaves no half of a release for the tests to find.
    let draft = tempfile::tempdir()?;
    fs::write(draft.path().join("commit"), format!("{commit}\n"))?;
    interface::freeze(&ams, draft.path())?;
    for store in Store::BOTH {
        state::freeze(store, &draft.path().join(store.archive()))?;
    }

    let owner = shell::project().metadata()?;
    let (user, group) = (Some(owner.uid()), Some(owner.gid()));
    fs::create_dir_all(&directory)?;
    chown(&directory, user, group)?;
    for entry in fs::read_dir(draft.path())? {
        let entry = entry?;
        let kept = directory.join(entry.file_name());
        fs::copy(entry.path(), &kept)?;
        chown(&kept, user, group)?;
    }
    eprintln!("wrote {}", directory.display());
    Ok(())
}

/// Builds the binary of each frozen release that the cache lacks.
pub fn install_releases() -> Result<()> {
    let build = |release: &Release| binary::build(&release.commit()).map(drop);
    Release::all().iter().try_for_each(build)
}
