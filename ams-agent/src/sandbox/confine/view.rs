//! The attempt's own root directory, which holds only what it was allowed, at the usual paths.
//!
//! This does what Landlock cannot: it hides the host's unix sockets on kernels before Landlock's
//! ABI 9, and its read-only mounts stop `chmod`. Tools also cope better with a file that is absent
//! than with one that is forbidden.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::process::{chroot, fchdir, geteuid};
use serde::{Deserialize, Serialize};

use super::access::{Access, Backing, Right, SCRATCH};
use super::mount::{Step, Use, c_path};

pub const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
/// Enough for a browser.
const SHARED_MEMORY_BYTES: u64 = 1 << 30;

#[derive(Default, Deserialize, Serialize)]
pub struct View {
    steps: Vec<Step>,
    // The rest serves the planning alone.
    #[serde(skip)]
    directories: BTreeSet<PathBuf>,
    /// The empty file systems that only hold mount points.
    #[serde(skip)]
    covers: Vec<CString>,
    /// Of [`SCRATCH`], those over which the policy has not put the real one.
    #[serde(skip)]
    private: BTreeSet<PathBuf>,
}

impl View {
    /// `terminal` is the path of the attempt's pseudo-terminal.
    pub fn plan(access: &Access, terminal: Option<&Path>) -> io::Result<Self> {
        let mut view = Self::default();
        view.covers.push(c".".into());
        view.plan_base(terminal)?;
        if let Some(backing) = &access.backing {
            view.plan_scratch(backing)?;
        }

        for (path, entry) in access.needed() {
            let (source, is_directory) =
                (entry.source.as_deref().unwrap_or(path), entry.is_directory);
            match entry.right {
                Right::Hidden | Right::Enter if is_directory => {
                    view.mount_point(path, true)?;
                    view.cover(path)?;
                }
                Right::Hidden | Right::Enter => {
                    view.bind("/dev/null".as_ref(), path, false, Use::None)?
                }
                Right::Write => view.bind(source, path, is_directory, Use::Write)?,
                _ => view.bind(source, path, is_directory, Use::Read)?,
            }
        }
        for (path, target) in &access.links {
            if access
                .inherited(path)
                .is_none_or(|right| right == Right::Hidden)
            {
                view.link(path, target)?;
            }
        }
        // In a user namespace root's files seem to be nobody's, and ssh refuses to include those.
        let includes = Path::new("/etc/ssh/ssh_config.d");
        if !geteuid().is_root() && includes.is_dir() {
            view.cover(&crate::util::fs::resolved(includes))?;
        }
        let seals = std::mem::take(&mut view.covers).into_iter().map(Step::Seal);
        view.steps.extend(seals);
        Ok(view)
    }

    fn plan_base(&mut self, terminal: Option<&Path>) -> io::Result<()> {
        // Nested user namespaces write their maps in /proc. uid 0 could write /proc/sys too.
        let proc = if geteuid().is_root() {
            Use::Read
        } else {
            Use::Write
        };
        self.bind("/proc".as_ref(), "/proc".as_ref(), true, proc)?;
        for device in DEVICES.map(Path::new).into_iter().filter(|d| d.exists()) {
            self.bind(device, device, false, Use::Read)?;
        }
        if let Some(terminal) = terminal {
            // `ttyname` searches /dev when /dev/pts does not have it.
            self.bind(terminal, "/dev/console".as_ref(), false, Use::Read)?;
        }
        self.mount_point("/dev/pts".as_ref(), true)?;
        self.steps.push(Step::Terminals(c"dev/pts".into()));
        for (at, to) in [
            ("/dev/ptmx", "pts/ptmx"),
            ("/dev/fd", "/proc/self/fd"),
            ("/dev/stdin", "fd/0"),
            ("/dev/stdout", "fd/1"),
            ("/dev/stderr", "fd/2"),
        ] {
            self.link(at.as_ref(), to.as_ref())?;
        }
        Ok(())
    }

    fn plan_scratch(&mut self, backing: &Backing) -> io::Result<()> {
        let scratch @ [tmp, var_tmp, shm] = SCRATCH.map(Path::new);
        scratch
            .iter()
            .try_for_each(|path| self.mount_point(path, true))?;
        let (places, bytes) = match backing {
            Backing::Disk([for_tmp, for_var_tmp]) => {
                self.bind(for_tmp, tmp, true, Use::Write)?;
                self.bind(for_var_tmp, var_tmp, true, Use::Write)?;
                (&[shm][..], SHARED_MEMORY_BYTES)
            }
            Backing::Memory(bytes) => (&scratch[..], *bytes),
        };
        let places = places.iter().map(|path| relative(path));
        let places = places.collect::<io::Result<_>>()?;
        self.steps.push(Step::Memory { places, bytes });
        self.private.extend(scratch.map(Path::to_owned));
        Ok(())
    }

    fn mount_point(&mut self, path: &Path, is_directory: bool) -> io::Result<()> {
        let mut directories: Vec<_> = path.ancestors().skip((!is_directory).into()).collect();
        directories.pop();
        for directory in directories.into_iter().rev() {
            if self.directories.insert(directory.to_owned()) {
                self.steps.push(Step::Directory(relative(directory)?));
                // Or a write beside something allowed in /tmp would seem to work, and be lost.
                if directory != path
                    && directory
                        .parent()
                        .is_some_and(|above| self.private.contains(above))
                {
                    self.cover(directory)?;
                }
            }
        }
        if !is_directory {
            self.steps.push(Step::File(relative(path)?));
        }
        Ok(())
    }

    fn cover(&mut self, directory: &Path) -> io::Result<()> {
        self.steps.push(Step::Cover(relative(directory)?));
        self.covers.push(relative(directory)?);
        Ok(())
    }

    fn bind(&mut self, source: &Path, at: &Path, is_directory: bool, usage: Use) -> io::Result<()> {
        self.mount_point(at, is_directory)?;
        self.private.remove(at);
        self.steps.push(Step::Bind {
            source: c_path(source)?,
            at: relative(at)?,
            usage,
        });
        Ok(())
    }

    fn link(&mut self, at: &Path, to: &Path) -> io::Result<()> {
        self.mount_point(at.parent().unwrap_or(at), true)?;
        let (at, to) = (relative(at)?, c_path(to)?);
        self.steps.push(Step::Link { at, to });
        Ok(())
    }

    pub fn enter(&self, root: BorrowedFd) -> anyhow::Result<()> {
        for step in &self.steps {
            step.take(root)
                .with_context(|| format!("/{}", step.place().to_string_lossy()))?;
        }
        fchdir(root)?;
        Ok(chroot(c".")?)
    }
}

fn relative(path: &Path) -> io::Result<CString> {
    c_path(path.strip_prefix("/").unwrap_or(path))
}
