//! Lends the copy to one of the attempt's own directories, such as its workspace, and takes it back.
//! A mount would not do: SQLite makes files beside the database, and tools delete and replace it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::with_side_files;
use crate::database::files::{INNER, read_about, write_about};
use crate::database::{Error, ForkFiles};
use crate::util::fs::{create_private, if_present};
use crate::util::path::StoredPath;
use crate::workspace::{WorkspaceError, is_plain_path, remove_tree};

/// It is written before the copy moves, so that recovery finds that.
#[derive(Deserialize, Serialize)]
struct Placement {
    top: StoredPath,
    relative: StoredPath,
}

/// Holds the [`Placement`], and what the directory had at that path, such as a file that git tracks.
fn displaced(files: &ForkFiles) -> PathBuf {
    files.0.join("displaced")
}

pub fn place(files: &ForkFiles, top: &Path, relative: &Path) -> Result<(), Error> {
    if !is_plain_path(top, relative) {
        return Err(WorkspaceError::BeneathLink(relative.to_owned()).into());
    }
    let (file, aside) = (top.join(relative), displaced(files));
    let directory = file.parent().unwrap_or(top);
    fs::create_dir_all(directory)?;
    create_private(&aside.join(INNER))?;
    move_database(relative, directory, &aside.join(INNER))?;
    write_about(
        &aside,
        &Placement {
            top: top.into(),
            relative: relative.into(),
        },
    )?;
    move_database(relative, &files.own().join(INNER), directory)
}

/// Undoes [`place`], if that was done. No process of the attempt may be left.
pub fn take_back(files: &ForkFiles) -> Result<(), Error> {
    let aside = displaced(files);
    if let Some(Placement { top, relative }) = if_present(read_about(&aside))?
        && is_plain_path(&top, &relative)
    {
        let (file, own) = (top.join(&*relative), files.own().join(INNER));
        let directory = file.parent().unwrap_or(&top);
        // An earlier try may have got so far, and put the displaced file back.
        if !own.join(relative.file_name().unwrap_or_default()).exists() {
            move_database(&relative, directory, &own)?;
        }
        if directory.exists() {
            move_database(&relative, &aside.join(INNER), directory)?;
        }
    }
    Ok(remove_tree(&aside)?)
}

/// Moves the plain files among those of `database`'s name from one directory to another, its own last.
fn move_database(database: &Path, from: &Path, to: &Path) -> Result<(), Error> {
    for name in with_side_files(database)
        .iter()
        .rev()
        .filter_map(|file| file.file_name())
    {
        let (from, to) = (from.join(name), to.join(name));
        if from.symlink_metadata().is_ok_and(|found| found.is_file()) {
            remove_tree(&to)?;
            match fs::rename(&from, &to) {
                Err(error) if error.kind() == ErrorKind::CrossesDevices => move_across(&from, &to)?,
                moved => moved?,
            }
        }
    }
    Ok(())
}

fn move_across(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)?;
    fs::remove_file(from)
}
