//! Moves bytes between sockets: small amounts by copying, bulk through a pipe inside the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, SendFlags};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::util::sync::lock;

const COPY_SIZE: usize = 32 * 1024;
const PIPE_SIZE: usize = 1024 * 1024;
/// The kernel shrinks every new pipe of a user who holds 64 MiB of them, so few are large.
const MAX_PIPES: usize = 4;
/// How long a client has to take the last bytes of a server that is gone.
const DELIVERY_TIME: Duration = Duration::from_secs(60);

/// Pipes are lent for one burst, so an idle connection holds neither a pipe nor a buffer.
pub struct Pipes {
    idle: Mutex<Vec<Pipe>>,
    available: Semaphore,
}

struct Pipe {
    read: OwnedFd,
    write: OwnedFd,
}

impl Pipes {
    pub fn new() -> Self {
        Self {
            idle: Mutex::default(),
            available: Semaphore::new(MAX_PIPES),
        }
    }

    /// Joins two sockets until both directions have ended. A half-close is passed on.
    pub async fn join(&self, client: &TcpStream, server: &TcpStream) -> io::Result<()> {
        // A server that has said everything and closed answers further bytes with a reset, while
        // the end of its reply may still be on its way through here.
        let up = async {
            let sent = self.forward(client, server, u64::MAX).await;
            if sent.is_err() && client.peer_addr().is_err() {
                return sent;
            }
            end_writing(server);
            Ok(0)
        };
        let down = async {
            let received = self.forward(server, client, u64::MAX).await;
            let _ = timeout(DELIVERY_TIME, delivered(client)).await;
            received.inspect(|_| end_writing(client))
        };
        tokio::try_join!(up, down).map(drop)
    }

    /// Moves `limit` bytes, or fewer if `from` ends first, and returns how many.
    pub async fn forward(&self, from: &TcpStream, to: &TcpStream, limit: u64) -> io::Result<u64> {
        let mut left = limit;
        let mut is_bulk = false;
        while left > 0 {
            from.readable().await?;
            let wanted = left.min(PIPE_SIZE as u64) as usize;
            let moved = match is_bulk.then(|| self.borrow()).flatten() {
                Some((pipe, _permit)) => self.through(pipe, from, to, wanted).await,
                None => copy(from, to, wanted.min(COPY_SIZE)).await,
            };
            match moved {
                Ok(0) => break,
                Ok(count) => {
                    left -= count as u64;
                    is_bulk |= count >= COPY_SIZE / 2;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            // Waiting for readiness never yields while data keeps coming.
            tokio::task::coop::consume_budget().await;
        }
        Ok(limit - left)
    }

    fn borrow(&self) -> Option<(Pipe, SemaphorePermit<'_>)> {
        let permit = self.available.try_acquire().ok()?;
        let pipe = lock(&self.idle).pop().or_else(|| {
            let (read, write) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
            // A pipe of the default size is only slower.
            let _ = fcntl_setpipe_size(&write, PIPE_SIZE);
            Some(Pipe { read, write })
        })?;
        Some((pipe, permit))
    }

    /// The pipe goes back only when it is empty: its bytes must never reach another connection.
    async fn through(
        &self,
        pipe: Pipe,
        from: &TcpStream,
        to: &TcpStream,
        wanted: usize,
    ) -> io::Result<usize> {
        let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
        let fill = || Ok(splice(from, None, &pipe.write, None, wanted, flags)?);
        let filled = from.try_io(Interest::READABLE, fill);
        let mut held = *filled.as_ref().unwrap_or(&0);
        while held > 0 {
            let drain = || Ok(splice(&pipe.read, None, to, None, held, flags)?);
            held -= to.async_io(Interest::WRITABLE, drain).await?;
        }
        lock(&self.idle).push(pipe);
        filled
    }
}

async fn copy(from: &TcpStream, to: &TcpStream, wanted: usize) -> io::Result<usize> {
    let mut buffer = Vec::with_capacity(wanted);
    let count = from.try_read_buf(&mut bytes::BufMut::limit(&mut buffer, wanted))?;
    send(to, &buffer).await?;
    Ok(count)
}

/// `write_all` for a socket that both directions share.
pub async fn send(to: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let write = || Ok(net::send(to, bytes, SendFlags::NOSIGNAL)?);
        bytes = &bytes[to.async_io(Interest::WRITABLE, write).await?..];
    }
    Ok(())
}

/// Waits until the socket has sent all that it holds, which a reset would throw away.
pub async fn delivered(socket: &TcpStream) -> io::Result<()> {
    socket2::SockRef::from(socket).set_tcp_notsent_lowat(1)?;
    let is_empty = || {
        let mut wanted = [PollFd::new(socket, PollFlags::OUT)];
        match poll(&mut wanted, Some(&Timespec::default()))? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            _ => Ok(()),
        }
    };
    socket.async_io(Interest::WRITABLE, is_empty).await
}

pub fn end_writing(socket: &TcpStream) {
    // This fails only if the peer is gone, which the other direction will notice.
    let _ = net::shutdown(socket, net::Shutdown::Write);
}

/// Makes the close a reset, so that a stream which was cut is not taken for a complete one.
pub fn reset_on_close(socket: &TcpStream) {
    let _ = net::sockopt::set_socket_linger(socket, Some(Duration::ZERO));
}
