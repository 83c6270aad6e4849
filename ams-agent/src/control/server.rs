//! The attempt's end.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::protocol::{Joining, KEY, Message, Order, Reply, socket_in};
use crate::enforcer::root::is_inside_attempt;
use crate::util::fs::if_present;
use crate::util::random::random_hex;

/// A command line, in JSON.
const MAX_MESSAGE: u64 = 8 << 20;
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_PEERS: usize = 64;
const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);

/// Serves until it is dropped.
pub struct Server {
    directory: File,
    _task: AbortOnDropHandle<()>,
}

/// The caller must hold the lock of the attempt whose `directory` this is.
pub fn serve<F: Future<Output = Reply> + Send>(
    directory: &Path,
    obey: impl Fn(Order) -> F + Send + Sync + 'static,
    join: impl Fn(Joining, UnixStream) + Send + Sync + 'static,
) -> io::Result<Server> {
    let key = random_hex::<16>()?;
    fs::write(directory.join(KEY), &key)?;
    let directory = File::open(directory)?;
    // A process that was killed leaves its socket.
    if_present(fs::remove_file(socket_in(&directory)))?;
    let listener = UnixListener::bind(socket_in(&directory))?;
    let shared = Arc::new((key, obey, join));
    let accept = async move {
        let mut peers = JoinSet::new();
        loop {
            while peers.try_join_next().is_some() {}
            match listener.accept().await {
                Ok((peer, _)) if peers.len() < MAX_PEERS && !is_attempt(&peer) => {
                    let shared = shared.clone();
                    peers.spawn(async move { answer(peer, &shared.0, &shared.1, &shared.2).await });
                }
                Ok(_) => {}
                Err(_) => sleep(AFTER_ACCEPT_ERROR).await,
            }
        }
    };
    Ok(Server {
        directory,
        _task: AbortOnDropHandle::new(tokio::spawn(accept)),
    })
}

fn is_attempt(peer: &UnixStream) -> bool {
    let pid = peer
        .peer_cred()
        .ok()
        .and_then(|peer| Pid::from_raw(peer.pid()?));
    // A peer that has gone left its connection to someone else. One that /proc hides is no attempt.
    pid.is_some_and(|pid| {
        is_inside_attempt(pid).unwrap_or_else(|_| test_kill_process(pid) == Err(Errno::SRCH))
    })
}

async fn answer<F: Future<Output = Reply>>(
    mut peer: UnixStream,
    key: &str,
    obey: &impl Fn(Order) -> F,
    join: &impl Fn(Joining, UnixStream),
) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new((&mut peer).take(MAX_MESSAGE)), Vec::new());
    timeout(MESSAGE_TIMEOUT, reader.read_until(b'\n', &mut line)).await??;
    let reply = match serde_json::from_slice::<Message>(&line) {
        Ok(message) if message.key.as_bytes().ct_eq(key.as_bytes()).into() => match message.order {
            Order::Join(joining) => {
                join(joining, peer);
                return Ok(());
            }
            order => obey(order).await,
        },
        Ok(_) => Reply::Failed("the key is wrong".into()),
        Err(error) => Reply::Failed(format!("its ams does not know this order: {error}")),
    };
    peer.write_all(&serde_json::to_vec(&reply)?).await
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = fs::remove_file(socket_in(&self.directory));
    }
}
