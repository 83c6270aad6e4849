//! Lends the copy to one of the attempt's own directories, such as its workspace, and takes it back.
//! A mount would not do: SQLite makes files beside the database, and tools delete and replace it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::database::files::{INNER, read_about, write_about};
use crate::database::{Error, ForkFiles};
use crate::util::fs::{create_private, if_present};
use crate::util::path::StoredPath;
use crate::workspace::{WorkspaceError, is_plain_path, remove_tree, set_mode};

/// The database's file, and those that SQLite keeps beside it.
pub fn with_side_files(file: &Path) -> [PathBuf; 4] {
    ["", "-wal", "-shm", "-journal"].map(|suffix| {
        let mut name = file.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    })
}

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
    write_about(
        &aside,
        &Placement {
            top: top.into(),
            relative: relative.into(),
        },
    )?;
    move_database(relative, directory, &aside.join(INNER))?;
    move_database(relative, &files.own().join(INNER), directory)
}

/// Undoes [`place`], if that was done. No process of the attempt may be left.
pub fn take_back(files: &ForkFiles) -> Result<(), Error> {
    let aside = displaced(files);
    if let Some(Placement { top, relative }) = if_present(read_about(&aside))?
        && open_way(&top, &relative)?
    {
        let (file, own) = (top.join(&*relative), files.own().join(INNER));
        let directory = file.parent().unwrap_or(&top);
        // An earlier try may have got so far, and put the displaced file back.
        if !own.join(relative.file_name().unwrap_or_default()).exists() {
            move_database(&relative, directory, &own)?;
        }
        move_database(&relative, &aside.join(INNER), directory)?;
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
        if let Some(found) = if_present(from.symlink_metadata())?.filter(|found| found.is_file()) {
            remove_tree(&to)?;
            set_mode(&from, found.mode() | 0o600)?;
            // Through another name, a later attempt could write to the checkpoint.
            if found.nlink() > 1 {
                move_by_copy(&from, &to)?;
                continue;
            }
            match fs::rename(&from, &to) {
                Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                    move_by_copy(&from, &to)?
                }
                moved => moved?,
            }
        }
    }
    Ok(())
}

/// Opens the directories that the attempt may have closed. False if the way is gone, or has a link.
fn open_way(top: &Path, relative: &Path) -> io::Result<bool> {
    for step in Vec::from_iter(relative.ancestors().skip(1))
        .into_iter()
        .rev()
        .map(|step| top.join(step))
    {
        match if_present(step.symlink_metadata())?.filter(|found| found.is_dir()) {
            Some(found) => set_mode(&step, found.mode() | 0o700)?,
            None => return Ok(false),
        }
    }
    Ok(true)
}

fn move_by_copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)?;
    fs::remove_file(from)
}
