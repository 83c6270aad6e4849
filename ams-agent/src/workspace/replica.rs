//! Brings copies of the caller's directories up to date, at the cost of one `stat` of each file and of
//! its copy. An earlier attempt could write the copies, so one is kept only if neither has changed.

use std::collections::HashSet;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, fstat, openat, openat2,
    readlinkat, statat, symlinkat,
};
use rustix::io::Errno;

use super::files::{move_entry, place_in, read_whole, reset_directory};
use super::listing::{Name, path_of, shown};
use super::trash::Trash;
use super::{At, Result};
use crate::profiles::ends_with;
use crate::util::credentials::{holds_credential, without_logins};
use crate::util::parallel;
use crate::util::text::some_of;

const NEVER_COPIED: [&str; 8] = [
    ".git",
    ".env",
    ".env.*",
    ".envrc",
    ".netrc",
    ".git-credentials",
    ".pypirc",
    "vendor/auth.json",
];
/// These lose the lines that hold a credential.
const SCRIPTS: [&str; 10] = [
    ".npmrc",
    ".yarnrc*",
    ".condarc",
    "pip.conf",
    "bin/activate",
    "bin/activate.*sh",
    "bin/activate.nu",
    "bin/postactivate",
    "activate.d/*",
    "conda-meta/state",
];
/// These say where packages came from, and lose the logins in their URLs.
const RECORDS: [&str; 6] = [
    ".package-lock.json",
    ".modules.yaml",
    ".pnpm/lock.yaml",
    ".yarn-integrity",
    "direct_url.json",
    "composer/installed.*",
];

/// Each is a hash of a name, of its stamp and of its copy's.
pub type Stamps = HashSet<u64>;

pub struct Replica<'a> {
    from: OwnedFd,
    to: &'a Path,
    good: Stamps,
    /// By the file system's clock. What changed since may change again without a new stamp.
    began: (i64, i64),
    trash: &'a Trash,
    /// Takes what would go to the trash.
    displaced: Option<&'a Path>,
}

#[derive(Default)]
pub struct Progress {
    pub stamps: Vec<u64>,
    /// The latest change among the originals.
    pub newest: (i64, i64),
    /// These two only for [`Replica::keeping_in`].
    pub added: Vec<Name>,
    pub displaced: Vec<Name>,
    directories: Vec<Name>,
    unreadable: Vec<Name>,
}

impl<'a> Replica<'a> {
    pub fn new(
        from: &Path,
        to: &'a Path,
        good: Stamps,
        began: (i64, i64),
        trash: &'a Trash,
    ) -> Result<Self> {
        let from = open_directory(CWD, from).at(from)?;
        Ok(Self {
            from,
            to,
            good,
            began,
            trash,
            displaced: None,
        })
    }

    /// So that the update can be undone.
    pub fn keeping_in(self, displaced: Option<&'a Path>) -> Self {
        Self { displaced, ..self }
    }

    fn remove(&self, name: &Name, progress: &mut Progress) -> Result<()> {
        let path = path_of(self.to, name);
        let Some(displaced) = self.displaced else {
            return self.trash.put(&path);
        };
        progress.displaced.push(name.clone());
        move_entry(&path, &place_in(displaced, name))
    }

    /// Each of `tops` must be a directory in the copy.
    pub fn update(&self, tops: &[Name]) -> Result<Progress> {
        let (mut all, mut level) = (Progress::default(), tops.to_vec());
        while !level.is_empty() {
            let shares = Vec::from_iter(level.chunks(level.len().div_ceil(parallel::cores())));
            let update = |share: &&[Name]| {
                let mut progress = Progress::default();
                share
                    .iter()
                    .try_for_each(|name| self.directory(name, &mut progress))
                    .map(|()| progress)
            };
            for progress in parallel::map(&shares, update) {
                let progress = progress?;
                all.stamps.extend(progress.stamps);
                all.newest = all.newest.max(progress.newest);
                all.added.extend(progress.added);
                all.displaced.extend(progress.displaced);
                all.directories.extend(progress.directories);
                all.unreadable.extend(progress.unreadable);
            }
            level = std::mem::take(&mut all.directories);
        }
        if !all.unreadable.is_empty() {
            let names = some_of(all.unreadable.iter().map(|name| shown(name)));
            log::warn!("the attempt's dependencies lack {names}, which you cannot read");
        }
        Ok(all)
    }

    fn directory(&self, name: &Name, progress: &mut Progress) -> Result<()> {
        let path = path_of(self.to, name);
        let source = match open_directory(self.from.as_fd(), OsStr::from_bytes(name).as_ref()) {
            Err(error) if passes_over(error, name, progress) => return self.remove(name, progress),
            opened => opened.at(&path)?,
        };
        let original = fstat(&source).at(&path)?;
        progress.newest = progress.newest.max(changed(&original));
        let stamp = || {
            rustix::fs::lstat(&path)
                .map(|copy| stamp(name, c"", &original, &copy))
                .at(&path)
        };
        let is_good = self.good.contains(&stamp()?);
        if !is_good {
            reset_directory(&path, original.st_mode & 0o777 | 0o700)?;
        }
        let (target, mut wanted) = (open_directory(CWD, &path).at(&path)?, HashSet::new());
        let mut entries = Dir::new(source).at(&path)?;
        while let Some(entry) = entries.read() {
            let (entry, source) = (entry.at(&path)?, entries.fd().at(&path)?);
            let own = entry.file_name();
            if own != c"."
                && own != c".."
                && self.entry(name, own, [source, target.as_fd()], progress)?
                && !is_good
            {
                wanted.insert(own.to_bytes().to_vec());
            }
        }
        if !is_good {
            for entry in fs::read_dir(&path).at(&path)? {
                let own = entry.at(&path)?.file_name();
                if !wanted.contains(own.as_bytes()) {
                    self.remove(&[name, &b"/"[..], own.as_bytes()].concat(), progress)?;
                }
            }
        }
        progress
            .stamps
            .extend(self.is_settled(&original).then(stamp).transpose()?);
        Ok(())
    }

    /// Tells whether the copy now has it.
    fn entry(
        &self,
        directory: &[u8],
        own: &CStr,
        [source, target]: [BorrowedFd; 2],
        progress: &mut Progress,
    ) -> Result<bool> {
        let look = |within| statat(within, own, AtFlags::SYMLINK_NOFOLLOW);
        let (original, copy) = (look(source), look(target));
        progress.newest = progress
            .newest
            .max(original.as_ref().map_or((0, 0), changed));
        if let (Ok(original), Ok(copy)) = (&original, &copy)
            && kind(original) != FileType::Directory
            && let stamp = stamp(directory, own, original, copy)
            && self.good.contains(&stamp)
        {
            progress.stamps.push(stamp);
            return Ok(true);
        }
        let name = [directory, b"/", own.to_bytes()].concat();
        let path = path_of(self.to, &name);
        let is_directory = |found: &rustix::io::Result<Stat>| {
            found
                .as_ref()
                .is_ok_and(|found| kind(found) == FileType::Directory)
        };
        let stays = is_directory(&original) && is_directory(&copy);
        if copy.is_ok() && !stays {
            self.remove(&name, progress)?;
        } else if copy.is_err() && self.displaced.is_some() {
            progress.added.push(name.clone());
        }
        if NEVER_COPIED.iter().any(|pattern| ends_with(&path, pattern)) {
            return Ok(false);
        }
        let copied = original.and_then(|original| {
            match kind(&original) {
                FileType::Directory if stays => {}
                FileType::Directory => rustix::fs::mkdirat(target, own, Mode::RWXU)?,
                FileType::Symlink => symlinkat(readlinkat(source, own, Vec::new())?, target, own)?,
                FileType::RegularFile => {
                    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                    let file = File::from(openat(source, own, flags, Mode::empty())?);
                    copy_file(file, &path)
                        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
                }
                _ => return Err(Errno::NOENT),
            }
            Ok(original)
        });
        match copied {
            Err(error) if passes_over(error, &name, progress) => return Ok(false),
            Ok(original) if kind(&original) == FileType::Directory => {
                progress.directories.push(name)
            }
            copied => {
                let (original, copy) = (copied.at(&path)?, look(target).at(&path)?);
                progress.stamps.extend(
                    self.is_settled(&original)
                        .then(|| stamp(directory, own, &original, &copy)),
                );
            }
        }
        Ok(true)
    }

    fn is_settled(&self, original: &Stat) -> bool {
        changed(original) < self.began
    }
}

/// An attempt that works in place could swap a directory for a link meanwhile.
fn open_directory(within: BorrowedFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    openat2(
        within,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

/// The caller may be installing at this moment, and a container may have left files of root's.
fn passes_over(error: Errno, name: &Name, progress: &mut Progress) -> bool {
    progress
        .unreadable
        .extend((error == Errno::ACCESS).then(|| name.clone()));
    matches!(
        error,
        Errno::ACCESS | Errno::NOENT | Errno::NOTDIR | Errno::LOOP
    )
}

fn changed(found: &Stat) -> (i64, i64) {
    (found.st_ctime, found.st_ctime_nsec as i64)
}

fn kind(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

/// No write can leave a change time as it was, and no unprivileged process can set one.
fn stamp(directory: &[u8], own: &CStr, original: &Stat, copy: &Stat) -> u64 {
    let of = |found: &Stat| {
        (
            found.st_mode,
            found.st_ino,
            found.st_size,
            found.st_ctime,
            found.st_ctime_nsec,
        )
    };
    let mut hasher = DefaultHasher::new();
    (directory, own, of(original), of(copy)).hash(&mut hasher);
    hasher.finish()
}

fn copy_file(mut original: File, path: &Path) -> io::Result<()> {
    let metadata = original.metadata()?;
    if !metadata.is_file() {
        return Err(Errno::NOENT.into());
    }
    let is_among = |patterns: &[&str]| patterns.iter().any(|pattern| ends_with(path, pattern));
    let mut copy = File::create_new(path)?;
    if is_among(&SCRIPTS) || is_among(&RECORDS) {
        let bytes = read_whole(&original)?;
        let text = String::from_utf8_lossy(&bytes);
        let is_kept = |line: &&str| is_among(&RECORDS) || !holds_credential(line);
        let kept = String::from_iter(without_logins(&text).split_inclusive('\n').filter(is_kept));
        match kept == text {
            _ if text.contains("PRIVATE KEY") => {}
            true => copy.write_all(&bytes)?,
            false => copy.write_all(kept.as_bytes())?,
        }
    } else {
        // It shares the blocks where the file system can.
        io::copy(&mut original, &mut copy)?;
    }
    copy.set_permissions(fs::Permissions::from_mode(
        metadata.permissions().mode() & 0o777,
    ))?;
    copy.set_modified(metadata.modified()?)
}
