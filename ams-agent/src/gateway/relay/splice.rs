//! Moves bytes between sockets: small amounts by copying, bulk through a pipe inside the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::time::Duration;

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::gateway::lock;

const COPY_SIZE: usize = 32 * 1024;
const PIPE_SIZE: usize = 1024 * 1024;
/// The kernel shrinks every new pipe of a user who holds 64 MiB of them, so few are large.
const MAX_PIPES: usize = 4;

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
    pub async fn join(&self, a: &TcpStream, b: &TcpStream) -> io::Result<()> {
        let one_way = async |from, to| {
            self.forward(from, to, u64::MAX).await?;
            end_writing(to);
            io::Result::Ok(())
        };
        tokio::try_join!(one_way(a, b), one_way(b, a)).map(drop)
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
        let write = || {
            Ok(rustix::net::send(
                to,
                bytes,
                rustix::net::SendFlags::NOSIGNAL,
            )?)
        };
        bytes = &bytes[to.async_io(Interest::WRITABLE, write).await?..];
    }
    Ok(())
}

pub fn end_writing(socket: &TcpStream) {
    // This fails only if the peer is gone, which the other direction will notice.
    let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Write);
}

/// Makes the close a reset, so that a stream which was cut is not taken for a complete one.
pub fn reset_on_close(socket: &TcpStream) {
    let _ = rustix::net::sockopt::set_socket_linger(socket, Some(Duration::ZERO));
}
