//! The supervisor's end of an init. Once a command has run, nothing that init says is trusted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid,
};
use tokio::io::unix::AsyncFd;

use super::protocol::{InitReply, Instruction, NAME, send};
use crate::enforcer::client::receive;
use crate::enforcer::protocol::socket_pair;
use crate::sandbox::confine::Plan;
use crate::util::sys;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error(
        "{0}: command not found (inside an attempt, only the system, the workspace and the directories on PATH can be seen)"
    )]
    NotFound(String),
    #[error("{0}: cannot be run: {1}")]
    NotRunnable(String, io::Error),
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

impl SpawnError {
    /// As a shell's. `None` if ams itself has failed.
    pub fn code(&self) -> Option<u8> {
        match self {
            Self::NotFound(_) => Some(127),
            Self::NotRunnable(..) => Some(126),
            Self::Other(_) => None,
        }
    }
}

/// Dropping it kills init.
pub struct Init {
    socket: AsyncFd<OwnedFd>,
    pub pidfd: OwnedFd,
    pub shares_session: bool,
    /// The caller's limit, which the supervisor raises for itself. Old programs use `select`.
    open_files: Option<u64>,
}

impl Init {
    /// Call it on the main thread: commands become children of the thread that started init.
    /// Unless it `shares_session`, init leaves this process's session and terminal.
    pub fn start(shares_session: bool) -> Result<Self> {
        let (ours, theirs) = socket_pair()?;
        // The same program even if its file has been replaced since.
        let mut init = Command::new("/proc/self/exe");
        init.arg0(NAME)
            .env_clear()
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        if shares_session {
            init.process_group(0);
        }
        let pid = Pid::from_child(&init.spawn().context("cannot start the sandbox's init")?);
        Ok(Self {
            socket: sys::watch(ours)?,
            pidfd: pidfd_open(pid, PidfdFlags::empty())?,
            shares_session,
            open_files: crate::util::open_files::callers(),
        })
    }

    pub fn restart(&mut self) -> Result<()> {
        let open_files = self.open_files;
        *self = Self::start(self.shares_session)?;
        self.open_files = open_files;
        Ok(())
    }

    /// Tells whether the sandbox has a view, which it gets if it `wants_view` and the system permits.
    pub async fn begin(&mut self, wants_view: bool) -> Result<bool> {
        let begin = |with_view| Instruction::Begin { with_view };
        if let InitReply::Begun = self.ask(&begin(wants_view), &[]).await? {
            return Ok(wants_view);
        }
        self.restart()?;
        self.ask(&begin(false), &[]).await.map(|_| false)
    }

    pub async fn confine(
        &mut self,
        plan: Plan,
        directory: &Path,
        streams: &[BorrowedFd<'_>],
    ) -> Result<()> {
        let instruction = Instruction::Confine {
            plan,
            directory: directory.into(),
            open_files: self.open_files,
        };
        match self.ask(&instruction, streams).await? {
            InitReply::Confined => Ok(()),
            _ => bail!("the sandbox cannot be confined: `ams doctor` checks this machine"),
        }
    }

    /// Afterwards [`Self::pidfd`] is ready for the enforcer to admit.
    pub async fn enter(&mut self, cgroup: Option<BorrowedFd<'_>>) -> Result<()> {
        let pid = own_child(&self.ask(&Instruction::Enter, cgroup.as_slice()).await?)?;
        self.pidfd = pidfd_open(pid, PidfdFlags::empty())?;
        Ok(())
    }

    /// The caller must reap the pid, which also names the command's process group.
    pub async fn spawn(
        &self,
        command: &[OsString],
        variables: &BTreeMap<OsString, OsString>,
        streams: &[BorrowedFd<'_>],
        has_own_session: bool,
    ) -> Result<Pid, SpawnError> {
        let program = command
            .first()
            .context("there is no command to run")?
            .display()
            .to_string();
        // An earlier command may have stopped it.
        let _ = pidfd_send_signal(&self.pidfd, Signal::CONT);
        let (command, variables) = (command.to_vec(), variables.clone());
        match self
            .ask(
                &Instruction::Spawn {
                    command,
                    variables,
                    has_own_session,
                },
                streams,
            )
            .await?
        {
            InitReply::NotRun(libc::ENOENT | libc::ENOTDIR) => Err(SpawnError::NotFound(program)),
            InitReply::NotRun(number) => Err(SpawnError::NotRunnable(
                program,
                io::Error::from_raw_os_error(number),
            )),
            started => Ok(own_child(&started)?),
        }
    }

    pub async fn open_terminal(&self) -> Result<OwnedFd> {
        let _ = pidfd_send_signal(&self.pidfd, Signal::CONT);
        self.exchange(&Instruction::OpenTerminal, &[])
            .await?
            .1
            .pop()
            .context("the attempt has no terminal left to open")
    }

    async fn ask(&self, instruction: &Instruction, fds: &[BorrowedFd<'_>]) -> Result<InitReply> {
        Ok(self.exchange(instruction, fds).await?.0)
    }

    async fn exchange(
        &self,
        instruction: &Instruction,
        fds: &[BorrowedFd<'_>],
    ) -> Result<(InitReply, Vec<OwnedFd>)> {
        let exchange = async {
            send(self.socket.as_fd(), instruction, fds)?;
            receive(&self.socket, &mut [0; 8192]).await
        };
        match tokio::time::timeout(ANSWER_TIMEOUT, exchange).await {
            Ok(Ok(received)) => match received.message {
                InitReply::Failed(why) => {
                    bail!("the sandbox failed: {why}; `ams doctor` checks this machine")
                }
                answer => Ok((answer, received.fds)),
            },
            Ok(Err(error)) => bail!(
                "the sandbox's first process, {NAME}, has gone ({error}): an earlier command may have killed it"
            ),
            Err(_) => bail!("the sandbox's first process, {NAME}, does not answer"),
        }
    }
}

/// The supervisor will signal this process, so it must be a child of this very thread.
fn own_child(answer: &InitReply) -> Result<Pid> {
    let own_thread = WaitIdOptions::from_bits_retain(libc::__WNOTHREAD.cast_unsigned());
    let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT | own_thread;
    let pid = match answer {
        InitReply::Started(pid @ 1..) => Pid::from_raw(*pid),
        _ => None,
    };
    let pid = pid.filter(|pid| waitid(WaitId::Pid(*pid), look).is_ok());
    pid.ok_or_else(|| anyhow!("{NAME} named a process that is none of the sandbox's"))
}

impl Drop for Init {
    fn drop(&mut self) {
        // Both fail if it has gone with its cgroup, and has been reaped.
        let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
        let _ = waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn init_is_believed_only_about_a_child_of_this_thread() {
        let start = || Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let believed = |pid: u32| own_child(&InitReply::Started(pid.cast_signed())).is_ok();
        let mut own = start();
        assert!(believed(own.id()));
        std::thread::scope(|scope| assert!(!scope.spawn(|| believed(own.id())).join().unwrap()));
        assert!(
            ![0, 1, u32::MAX, std::process::id()]
                .into_iter()
                .any(believed)
        );
        own.wait().unwrap();
    }
}
