//! The supervisor's end of `ams shell` and `ams attach`. The owner copies a shell's bytes itself, so
//! nothing that it does or leaves undone can hold up the attempt.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, WaitStatus, kill_process_group};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use super::init::{Init, SpawnError};
use super::terminal::Screen;
use crate::control::{Joined, Joining, Shell};
use crate::enforcer::protocol::{receive, send};

const ENDED: &str = "the attempt has ended";

/// What only the task that reaps the sandbox's processes can do.
pub(super) enum GuestRequest {
    OpenTerminal(oneshot::Sender<Result<OwnedFd>>),
    Spawn(
        Shell,
        Vec<OwnedFd>,
        oneshot::Sender<Result<(Pid, oneshot::Receiver<WaitStatus>), SpawnError>>,
    ),
    HangUp(Pid),
}

/// The default one lets nobody in.
#[derive(Clone, Default)]
pub struct GuestHandle {
    requests: Option<mpsc::Sender<GuestRequest>>,
    screen: Option<Arc<Screen>>,
}

#[derive(Default)]
pub struct Guests {
    requests: Option<mpsc::Receiver<GuestRequest>>,
    running: HashMap<Pid, oneshot::Sender<WaitStatus>>,
}

/// What a guest gets of the sandbox.
pub(super) struct GuestContext<'a> {
    pub init: &'a Init,
    pub variables: &'a BTreeMap<OsString, OsString>,
    pub database_client: Option<Vec<OsString>>,
}

impl GuestHandle {
    pub fn new(screen: Option<Arc<Screen>>) -> (Self, Guests) {
        let (requests, queue) = mpsc::channel(1);
        (
            Self {
                requests: Some(requests),
                screen,
            },
            Guests {
                requests: Some(queue),
                ..Guests::default()
            },
        )
    }

    pub fn enter(&self, joining: Joining, mut owner: UnixStream) {
        let handle = self.clone();
        tokio::spawn(async move {
            let last = match (joining, &handle.screen) {
                // It ends when either side has gone.
                (Joining::Attach, Some(screen)) => return drop(screen.clone().show(owner).await),
                (Joining::Attach, None) => Err(anyhow!(
                    "it was not started with --detach, so it has no terminal to attach to: try `ams shell` or `ams log --follow`"
                )),
                (Joining::Shell(shell), _) => handle.run(shell, &mut owner).await,
            };
            let last = last.unwrap_or_else(|error| {
                Joined::Failed(
                    format!("{error:#}"),
                    error.downcast_ref().and_then(SpawnError::code),
                )
            });
            let _ = send(owner.as_fd(), &last, &[]);
        });
    }

    async fn run(&self, shell: Shell, owner: &mut UnixStream) -> Result<Joined> {
        let master = match shell.needs_terminal {
            true => Some(self.ask(GuestRequest::OpenTerminal).await??),
            false => None,
        };
        send(
            owner.as_fd(),
            &Joined::Ready,
            master.as_ref().map(AsFd::as_fd).as_slice(),
        )?;
        drop(master);
        let streams = owner
            .async_io(Interest::READABLE, || {
                receive::<bool>(owner.as_fd(), &mut [0])
            })
            .await?
            .fds;
        let (pid, status) = self
            .ask(|reply| GuestRequest::Spawn(shell, streams, reply))
            .await??;
        tokio::select! {
            status = status => Ok(Joined::Ended(code_of(status.ok().context(ENDED)?))),
            _ = owner.read_u8() => {
                self.tell(GuestRequest::HangUp(pid)).await?;
                Ok(Joined::Ended(128 + libc::SIGHUP as u8))
            }
        }
    }

    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> GuestRequest) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.tell(request(reply)).await?;
        answer.await.ok().context(ENDED)
    }

    async fn tell(&self, request: GuestRequest) -> Result<()> {
        let requests = self.requests.as_ref().context("it is being merged")?;
        requests.send(request).await.ok().context(ENDED)
    }
}

impl Guests {
    /// `None` if nobody can join.
    pub(super) async fn next(&mut self) -> Option<GuestRequest> {
        self.requests.as_mut()?.recv().await
    }

    /// Nothing may be reaped meanwhile.
    pub(super) async fn run(&mut self, request: GuestRequest, context: &GuestContext<'_>) {
        match request {
            GuestRequest::OpenTerminal(reply) => {
                drop(reply.send(context.init.open_terminal().await))
            }
            GuestRequest::Spawn(shell, streams, reply) => {
                let ended = context.spawn(shell, &streams).await.map(|pid| {
                    let (status, ended) = oneshot::channel();
                    self.running.insert(pid, status);
                    (pid, ended)
                });
                drop(reply.send(ended));
            }
            // Until it is reaped, its id is no other's.
            GuestRequest::HangUp(pid) if self.running.remove(&pid).is_some() => {
                let _ = [Signal::HUP, Signal::CONT].map(|signal| kill_process_group(pid, signal));
            }
            GuestRequest::HangUp(_) => {}
        }
    }

    pub(super) fn note(&mut self, pid: Pid, status: WaitStatus) {
        if !status.stopped()
            && let Some(guest) = self.running.remove(&pid)
        {
            let _ = guest.send(status);
        }
    }
}

impl GuestContext<'_> {
    async fn spawn(&self, shell: Shell, streams: &[OwnedFd]) -> Result<Pid, SpawnError> {
        let mut variables = self.variables.clone();
        variables.extend(shell.term.map(|term| ("TERM".into(), term)));
        let streams = Vec::from_iter(streams.iter().map(AsFd::as_fd));
        let spawn =
            async |command: &[OsString]| self.init.spawn(command, &variables, &streams, true).await;
        if shell.is_for_database {
            let client = self
                .database_client
                .clone()
                .context("it has no database fork")?;
            return spawn(&[client, shell.command].concat()).await;
        }
        match (&shell.command[..], variables.get(OsStr::new("SHELL"))) {
            ([], Some(own)) if let Ok(pid) = spawn(std::slice::from_ref(own)).await => Ok(pid),
            // The user's may lie where the attempt cannot see it.
            ([], _) => spawn(&["/bin/sh".into()]).await,
            (command, _) => spawn(command).await,
        }
    }
}

/// As a shell gives it.
pub(super) fn code_of(status: WaitStatus) -> u8 {
    status
        .exit_status()
        .or(status.terminating_signal().map(|number| 128 + number))
        .unwrap_or(0) as u8
}
