//! The parent's side of starting a confined child.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, kill_process, pidfd_open, waitpid};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::access::Access;
use super::child::{self, Plan, Stage};
use super::landlock::{Abi, Rules};
use super::seccomp::{self, Gaps};
use super::view::{View, c_path};

static CALLERS_OPEN_FILES: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// A relayed connection takes several descriptors. Children keep the caller's limit, since old
/// programs use `select`.
pub fn raise_own_file_limit() {
    let maximum = CALLERS_OPEN_FILES.maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
}

pub struct Launch<'a> {
    pub command: &'a [OsString],
    pub variables: &'a BTreeMap<OsString, OsString>,
    pub directory: &'a Path,
    pub access: &'a Access,
    pub streams: [BorrowedFd<'a>; 3],
    /// The supervisor's controlling terminal, whose foreground the child takes.
    pub terminal: Option<BorrowedFd<'a>>,
    /// Processes, and groups as negative numbers, that the child must not signal.
    pub spared: &'a [i32],
    /// The cgroup to be born in, which saves the enforcer a slow move.
    pub cgroup: Option<BorrowedFd<'a>>,
}

/// How a child came to be confined.
#[derive(Clone, Copy, Debug)]
pub struct Confinement {
    pub has_view: bool,
    pub refuses_unix_sockets: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "{0}: command not found (inside an attempt, only the system, the workspace and the directories on PATH can be seen)"
    )]
    NotFound(String),
    #[error("{0}: cannot be run: {1}")]
    NotRunnable(String, io::Error),
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

/// Confined, and waiting before exec. Dropping it unreleased kills it.
pub struct Child {
    unreleased: Option<Pid>,
    pub pidfd: OwnedFd,
    pub confinement: Confinement,
    socket: tokio::net::UnixStream,
    program: String,
}

impl Launch<'_> {
    /// Must be called on the main thread: the child dies with the thread that made it.
    pub async fn prepare(&self) -> Result<Child> {
        let mut child = self.fork(true)?;
        let mut report = child.report().await;
        if matches!(report, Some((Stage::Namespaces, _))) {
            child = self.fork(false)?;
            report = child.report().await;
        }
        let (step, error) = match report.context("the child died while it was being confined")? {
            (Stage::Ready, _) => return Ok(child),
            (Stage::Directory, error) => (format!("enter {}", self.directory.display()), error),
            (stage, error) => (format!("confine the command ({stage:?})"), error),
        };
        bail!("cannot {step}: {error}; `ams doctor` checks this machine")
    }

    fn fork(&self, has_view: bool) -> Result<Child> {
        let abi = Abi::current();
        let refuses_unix_sockets =
            !has_view && abi < Abi::SOCKET_PATHS && !self.access.any_unix_socket;
        let terminal_path = self.terminal.map(path_of).transpose()?;
        let view = has_view
            .then(|| View::plan(self.access, terminal_path.as_deref()))
            .transpose()?;
        let seccomp = seccomp::plan(&Gaps {
            abi,
            has_view,
            refuse_unix_sockets: refuses_unix_sockets,
            spared: self.spared,
        })?;
        let program = self.command.first().context("there is no command to run")?;
        let pairs = self
            .variables
            .iter()
            .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
        let variables = c_strings(pairs).context("a variable holds a NUL byte")?;
        let arguments = c_strings(self.command.iter().map(|word| word.as_bytes().to_vec()))?;
        let plan = Plan {
            open_files: *CALLERS_OPEN_FILES,
            streams: self.streams,
            terminal: self.terminal,
            view: view.as_ref(),
            directory: &c_path(self.directory)?,
            landlock: Rules::plan(self.access, has_view)?,
            seccomp: &seccomp,
            candidates: &self.candidates(program)?,
            arguments: &mut [vec![std::ptr::null()], pointers(&arguments)].concat(),
            variables: &pointers(&variables),
        };
        let (socket, theirs) = UnixStream::pair()?;
        // Or the child could run one of the supervisor's handlers.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: the child runs `child::run` alone, which only makes system calls.
        let pid = unsafe { fork_into(self.cgroup) };
        if pid == 0 {
            drop(socket);
            child::run(plan, theirs.as_fd());
        }
        let failure = io::Error::last_os_error();
        mask.thread_set_mask()?;
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(|| anyhow!("cannot fork: {failure}"))?;
        socket.set_nonblocking(true)?;
        Ok(Child {
            unreleased: Some(pid),
            pidfd: pidfd_open(pid, PidfdFlags::empty())?,
            confinement: Confinement {
                has_view,
                refuses_unix_sockets,
            },
            socket: tokio::net::UnixStream::from_std(socket)?,
            program: program.to_string_lossy().into_owned(),
        })
    }

    fn candidates(&self, program: &OsStr) -> io::Result<Vec<CString>> {
        if program.is_empty() || program.as_bytes().contains(&b'/') {
            return Ok(vec![c_path(program.as_ref())?]);
        }
        let directories = self
            .variables
            .get(OsStr::new("PATH"))
            .into_iter()
            .flat_map(std::env::split_paths);
        directories
            .map(|directory| c_path(&directory.join(program)))
            .collect()
    }
}

impl Child {
    /// Lets it exec. The caller must reap the pid, which also names the child's process group.
    pub async fn release(mut self) -> Result<Pid, StartError> {
        self.socket
            .write_all(&[1])
            .await
            .context("the child died before it could start")?;
        let program = std::mem::take(&mut self.program);
        match self.report().await {
            None => Ok(self
                .unreleased
                .take()
                .context("the child was released twice")?),
            Some((Stage::Exec, e)) if e.kind() == io::ErrorKind::NotFound => {
                Err(StartError::NotFound(program))
            }
            Some((Stage::Exec, error)) => Err(StartError::NotRunnable(program, error)),
            Some((_, error)) => Err(anyhow!("cannot close inherited descriptors: {error}").into()),
        }
    }

    /// `None` once exec, or death, has closed the socket.
    async fn report(&mut self) -> Option<(Stage, io::Error)> {
        let mut bytes = [0; 2];
        self.socket.read_exact(&mut bytes).await.ok()?;
        Some((
            Stage::from_byte(bytes[0])?,
            io::Error::from_raw_os_error(bytes[1].into()),
        ))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = self.unreleased {
            let _ = kill_process(pid, Signal::KILL);
            let _ = waitpid(Some(pid), WaitOptions::empty());
        }
    }
}

/// Forks straight into `cgroup` if that is permitted, and as usual otherwise.
///
/// # Safety
///
/// Until it execs, the child may only make system calls.
unsafe fn fork_into(cgroup: Option<BorrowedFd>) -> libc::pid_t {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    if let Some(cgroup) = cgroup {
        // `struct clone_args`: flags come first, the exit signal fifth and the cgroup last.
        let mut arguments = [0_u64; 11];
        (arguments[0], arguments[4]) = (CLONE_INTO_CGROUP, libc::SIGCHLD as u64);
        arguments[10] = cgroup.as_raw_fd() as u64;
        // SAFETY: `arguments` has the size given, and without `CLONE_VM` this is a plain fork.
        let pid = unsafe { libc::syscall(libc::SYS_clone3, &arguments, size_of_val(&arguments)) };
        if pid >= 0 {
            return pid as libc::pid_t;
        }
    }
    // SAFETY: the caller vouches for the child.
    unsafe { libc::fork() }
}

fn path_of(fd: BorrowedFd) -> io::Result<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd()))
}

fn c_strings(items: impl Iterator<Item = Vec<u8>>) -> Result<Vec<CString>> {
    Ok(items.map(CString::new).collect::<Result<_, _>>()?)
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings
        .iter()
        .map(|text| text.as_ptr())
        .chain([std::ptr::null()])
        .collect()
}
