//! An attempt's cgroup.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::enforcer::protocol::{EnforcerError, Token};

/// How long killed processes get to go. Only one stuck in the kernel takes longer.
const EMPTYING_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Cgroup {
    pub path: PathBuf,
    /// Locked for as long as its enforcer lives, which is how an orphan is told apart.
    directory: File,
    pub kill: File,
}

impl Cgroup {
    pub fn create(parent: &Path, token: Token) -> Result<Self> {
        let path = parent.join(name(token));
        fs::create_dir(&path).with_context(|| {
            let parent = parent.display();
            format!(
                "cannot make a cgroup in {parent}: the enforcer needs root and a writable cgroup2"
            )
        })?;
        Self::lock(path)?.context("the new cgroup was taken")
    }

    /// Finds the cgroup anywhere on the machine, if no enforcer holds it. `None` promises that
    /// none of its processes runs.
    pub fn orphan(token: Token) -> Result<Option<Self>, EnforcerError> {
        let Some(path) = find(token)? else {
            return Ok(None);
        };
        // It may be removed at this very moment by an enforcer whose supervisor has just died.
        match Self::lock(path.clone()).ok().flatten() {
            None if !processes(&path).is_empty() => Err(EnforcerError::Held),
            orphan => Ok(orphan),
        }
    }

    fn lock(path: PathBuf) -> io::Result<Option<Self>> {
        // Not the directory: anyone who can read that could lock it.
        let kill = File::options().write(true).open(path.join("cgroup.kill"))?;
        let directory = File::open(&path)?;
        Ok(kill.try_lock().is_ok().then_some(Self {
            path,
            directory,
            kill,
        }))
    }

    pub fn admit(&self, pid: i32) -> Result<()> {
        write(&self.path, "cgroup.procs", pid).context("cannot move the child into its cgroup")
    }

    pub fn kill(&self) -> io::Result<()> {
        (&self.kill).write_all(b"1")
    }

    pub fn kill_and_wait(&self) -> Result<()> {
        let events = File::open(self.path.join("cgroup.events"))?;
        let (start, mut text) = (Instant::now(), [0; 11]);
        loop {
            events.read_exact_at(&mut text, 0)?;
            if &text == b"populated 0" {
                return Ok(());
            }
            ensure!(
                start.elapsed() < EMPTYING_TIMEOUT,
                "a killed process will not end"
            );
            self.kill()?;
            // The kernel holds back a notification that follows another within 10 ms.
            let pause = Timespec::try_from(start.elapsed().min(Duration::from_millis(100)))?;
            let _ = poll(&mut [PollFd::new(&events, PollFlags::PRI)], Some(&pause));
        }
    }

    /// The programs go with it, so it must be empty first.
    pub fn remove(&self) -> Result<()> {
        self.kill_and_wait()?;
        let mut paths = tree(&self.path).into_iter().rev();
        paths
            .try_for_each(fs::remove_dir)
            .context("cannot remove the cgroup")
    }
}

impl AsFd for Cgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.directory.as_fd()
    }
}

/// Needs no privileges. False where this process cannot see all cgroups, as in a container.
pub fn is_surely_gone(token: Token) -> bool {
    // Only the machine's root cgroup has no type.
    let sees_all = mount().is_ok_and(|(mount, _)| !mount.join("cgroup.type").exists());
    sees_all && matches!(find(token), Ok(None))
}

/// `process` is an id, or `self`.
pub fn is_inside_attempt(process: impl std::fmt::Display) -> io::Result<bool> {
    let own = fs::read(format!("/proc/{process}/cgroup"))?;
    let own = String::from_utf8_lossy(&own);
    let mut tokens = own
        .split(['/', '\n'])
        .filter_map(|name| name.strip_prefix("ams-"));
    Ok(tokens.any(|token| token.parse::<Token>().is_ok()))
}

fn find(token: Token) -> Result<Option<PathBuf>> {
    let name = name(token);
    Ok(tree(&mount()?.0)
        .into_iter()
        .find(|path| path.ends_with(&name)))
}

fn name(token: Token) -> String {
    format!("ams-{token}")
}

pub fn write(cgroup: &Path, file: &str, value: impl ToString) -> io::Result<()> {
    let mut file = File::options().write(true).open(cgroup.join(file))?;
    file.write_all(value.to_string().as_bytes())
}

pub fn processes(cgroup: &Path) -> Vec<i32> {
    let list = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    list.lines().filter_map(|pid| pid.parse().ok()).collect()
}

/// `root` and every cgroup beneath it, parents first.
pub fn tree(root: &Path) -> Vec<PathBuf> {
    let (mut found, mut next) = (vec![root.to_owned()], 0);
    while let Some(path) = found.get(next) {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        found.extend(children.map(|entry| entry.path()));
        next += 1;
    }
    found
}

pub fn of_process(pid: i32) -> Result<PathBuf> {
    let (mount, root) = mount()?;
    let list = fs::read(format!("/proc/{pid}/cgroup"))?;
    let mut lines = list.split(|byte| *byte == b'\n');
    // The last such line, since the name of a version 1 cgroup might imitate one.
    let path = lines.rfind(|line| line.starts_with(b"0::/"));
    let path = Path::new(OsStr::from_bytes(
        &path.context("the caller is in no cgroup2")?[3..],
    ));
    match path.strip_prefix(root) {
        Ok(inside) if !inside.starts_with("..") => Ok(mount.join(inside)),
        _ => bail!(
            "the enforcer cannot see the caller's cgroup: run it in the host's cgroup namespace"
        ),
    }
}

/// Where cgroup2 is mounted, and which cgroup is at the top there.
fn mount() -> Result<(PathBuf, PathBuf)> {
    let mounts = fs::read("/proc/self/mountinfo")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let found = mounts.lines().filter_map(|line| {
        let mut fields = line.split_once(" - cgroup2 ")?.0.split(' ').skip(3);
        let mut path = || Some(PathBuf::from(fields.next()?.replace("\\040", " ")));
        let (root, mount) = (path()?, path()?);
        // A later mount may have covered it.
        mount
            .join("cgroup.controllers")
            .exists()
            .then_some((mount, root))
    });
    found
        .min_by_key(|(_, root)| root.as_os_str().len())
        .context("no cgroup2 is mounted: try `mount -t cgroup2 none /sys/fs/cgroup`")
}
