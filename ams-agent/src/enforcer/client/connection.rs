//! The supervisor's end of the protocol.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ams_ebpf_common::{Action, FlowKey, Origin, RuleKey};
use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::BoxFuture;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::filter::Filter;
use crate::enforcer::protocol::{
    self, BATCH, Call, Events, MAX_MESSAGE, Open, Received, Reply, Token,
};

/// Longer than the enforcer waits for a cgroup to empty.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// The replies to so many requests always fit in the socket, which the enforcer never waits on.
const IN_FLIGHT: usize = 64;

type Waiting = VecDeque<oneshot::Sender<Received<Reply>>>;

struct Shared {
    socket: AsyncFd<OwnedFd>,
    waiting: Mutex<Waiting>,
    lost: CancellationToken,
    /// Why the enforcer hung up, if it said.
    last_word: Mutex<Option<String>>,
}

pub struct Client {
    /// The enforcer, if this process or its parent started it.
    pub forked: Option<Pid>,
    shared: Arc<Shared>,
    in_flight: Semaphore,
    _reader: AbortOnDropHandle<()>,
}

/// What an open cgroup gives its supervisor.
pub struct OpenCgroup {
    pub events: Option<EventStream>,
    pub kill: Kill,
    pub directory: Option<OwnedFd>,
}

/// Kills every process of the attempt, with or without a live enforcer.
pub struct Kill(File);

impl Kill {
    pub fn all(&self) {
        // It fails only once the cgroup is gone, and its processes with it.
        let _ = (&self.0).write_all(b"1");
    }
}

pub struct EventStream(AsyncFd<OwnedFd>, Vec<u8>);

impl EventStream {
    pub async fn next(&mut self) -> Option<Events> {
        let received = receive(&self.0, &mut self.1).await;
        received.ok().map(|received| received.message)
    }
}

impl Client {
    /// The greeting has been sent, and this reads its answer.
    pub(super) fn new(socket: OwnedFd, forked: Option<Pid>) -> Result<Self> {
        let shared = Arc::new(Shared {
            socket: crate::util::sys::watch(socket)?,
            waiting: Mutex::new([oneshot::channel().0].into()),
            lost: CancellationToken::new(),
            last_word: Mutex::default(),
        });
        Ok(Self {
            _reader: AbortOnDropHandle::new(tokio::spawn(read_replies(shared.clone()))),
            shared,
            forked,
            in_flight: Semaphore::new(IN_FLIGHT),
        })
    }

    pub async fn open(&self, open: Open) -> Result<OpenCgroup> {
        let mut fds = self.ask(&Call::Open(open), &[]).await?.fds.into_iter();
        let mut next = || fds.next().context("the enforcer sent too few descriptors");
        Ok(OpenCgroup {
            events: Some(EventStream(
                crate::util::sys::watch(next()?)?,
                vec![0; MAX_MESSAGE],
            )),
            kill: Kill(next()?.into()),
            directory: next().ok(),
        })
    }

    pub async fn admit(&self, pidfd: BorrowedFd<'_>, kill_after: Option<Duration>) -> Result<()> {
        self.ask(&Call::Admit { kill_after }, &[pidfd])
            .await
            .map(drop)
    }

    /// Returns once the attempt's processes and cgroup are gone. Another may be opened afterwards.
    pub async fn close(&self) -> Result<()> {
        self.ask(&Call::Close, &[]).await.map(drop)
    }

    pub(super) async fn reclaim(&self, token: Token) -> Result<()> {
        self.ask(&Call::Reclaim(token), &[]).await.map(drop)
    }

    /// Also sees a hang-up that came while the runtime was not running.
    pub(super) fn is_lost(&self) -> bool {
        let mut socket = [PollFd::new(self.shared.socket.get_ref(), PollFlags::HUP)];
        self.shared.lost.is_cancelled() || poll(&mut socket, Some(&Timespec::default())) != Ok(0)
    }

    /// Resolves when the enforcer has gone or has stopped answering.
    pub async fn lost(&self) {
        self.shared.lost.cancelled().await;
    }

    async fn ask(&self, request: &Call, fds: &[BorrowedFd<'_>]) -> Result<Received<Reply>> {
        let shared = &self.shared;
        let exchange = async {
            let _permit = self.in_flight.acquire().await.ok()?;
            let send = |socket: &OwnedFd| {
                let mut waiting = shared.waiting.lock().map_err(|_| io::ErrorKind::Other)?;
                protocol::send(socket.as_fd(), request, fds)?;
                let (sender, reply) = oneshot::channel();
                waiting.push_back(sender);
                Ok(reply)
            };
            // Tried at once: on a new runtime, waiting to be told that there is room takes a turn.
            let sent = match send(shared.socket.get_ref()) {
                Err(_) => shared.socket.async_io(Interest::WRITABLE, send).await,
                sent => sent,
            };
            match sent {
                Ok(reply) => reply.await.ok(),
                // The reader is about to find out why.
                Err(_) => std::future::pending().await,
            }
        };
        let exchange = shared.lost.run_until_cancelled(exchange);
        match tokio::time::timeout(REPLY_TIMEOUT, exchange).await {
            Ok(Some(Some(Received {
                message: Reply::Refused(refusal),
                ..
            }))) => Err(refusal.into()),
            Ok(Some(Some(received))) => Ok(received),
            Ok(_) => {
                let word = shared.last_word.lock().ok().and_then(|word| word.clone());
                Err(anyhow!(word.unwrap_or("the enforcer has gone".into())))
            }
            Err(_) => {
                shared.lost.cancel();
                bail!("the enforcer does not answer")
            }
        }
    }

    async fn change(&self, set: &[(RuleKey, Action)], remove: &[RuleKey]) -> Result<()> {
        let setting = |set: &[_]| (set.to_vec(), vec![]);
        let (denies, allows): (Vec<_>, Vec<_>) = set.iter().partition(|(key, _)| key.is_deny());
        // In this order the map never allows what neither the old rules nor the new ones do.
        let batches = (denies.chunks(BATCH).map(setting))
            .chain(allows.chunks(BATCH).map(setting))
            .chain(remove.chunks(BATCH).map(|remove| (vec![], remove.to_vec())));
        for (set, remove) in batches.collect::<Vec<_>>() {
            self.ask(&Call::Update { set, remove }, &[]).await?;
        }
        if !remove.is_empty() || !denies.is_empty() {
            self.ask(&Call::Cut, &[]).await?;
        }
        Ok(())
    }
}

impl Filter for Client {
    fn update(
        &self,
        set: Vec<(RuleKey, Action)>,
        remove: Vec<RuleKey>,
    ) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move { self.change(&set, &remove).await.map_err(io::Error::other) })
    }

    fn close_after(&self, time: Option<Duration>) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            let asked = self.ask(&Call::CloseAfter(time), &[]).await;
            asked.map(drop).map_err(io::Error::other)
        })
    }

    fn take_flow(&self, flow: FlowKey) -> BoxFuture<'_, Option<Origin>> {
        Box::pin(async move {
            match self.ask(&Call::Flow(flow), &[]).await.ok()?.message {
                Reply::Flow(origin) => origin,
                _ => None,
            }
        })
    }
}

pub async fn receive<T: serde::de::DeserializeOwned>(
    socket: &AsyncFd<OwnedFd>,
    buffer: &mut [u8],
) -> io::Result<Received<T>> {
    let read = |socket: &OwnedFd| protocol::receive(socket.as_fd(), buffer);
    socket.async_io(Interest::READABLE, read).await
}

async fn read_replies(shared: Arc<Shared>) {
    let mut buffer = vec![0; MAX_MESSAGE];
    let read = async {
        while let Ok(received) = receive::<Reply>(&shared.socket, &mut buffer).await {
            let asker = shared
                .waiting
                .lock()
                .ok()
                .and_then(|mut waiting| waiting.pop_front());
            let unheard = match asker {
                Some(asker) => asker.send(received).err(),
                None => Some(received),
            };
            if let Some(Reply::Refused(refusal)) = unheard.map(|received| received.message)
                && let Ok(mut word) = shared.last_word.lock()
            {
                *word = Some(refusal.to_string());
            }
        }
    };
    shared.lost.run_until_cancelled(read).await;
    shared.lost.cancel();
}
