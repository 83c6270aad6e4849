//! The owner's end. It blocks.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::sockopt;
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use socket2::{Domain, SockAddr, Socket, Type};

use super::protocol::{KEY, Message, Order, Reply, socket_in};
use crate::store::layout::StateDir;
use crate::types::id::AttemptId;
use crate::util::fs::if_present;

/// How long to wait for a place in the socket's queue.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// A supervisor that takes longer over an order has been stopped, or is stuck.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// An order on its way, so that many attempts can work on theirs at once.
pub struct Pending(UnixStream);

/// `None` if nothing serves the attempt's socket.
pub fn send(state: &StateDir, id: &AttemptId, order: Order) -> io::Result<Option<Pending>> {
    let directory = state.attempt_dir(id);
    let send = || {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        let opened = File::open(&directory)?;
        socket.connect(&SockAddr::unix(socket_in(&opened))?)?;
        let key = fs::read_to_string(directory.join(KEY))?;
        let line = serde_json::to_string(&Message { key, order })? + "\n";
        let mut stream = UnixStream::from(socket);
        stream.write_all(line.as_bytes()).map(|()| Pending(stream))
    };
    match send() {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::ConnectionRefused
            ) =>
        {
            Ok(None)
        }
        sent => sent.map(Some),
    }
}

/// Whether the socket is there though nothing serves it, as a process that was killed leaves it.
pub fn is_abandoned(state: &StateDir, id: &AttemptId) -> io::Result<bool> {
    let Some(directory) = if_present(File::open(state.attempt_dir(id)))? else {
        return Ok(false);
    };
    Ok(send(state, id, Order::Status)?.is_none() && socket_in(&directory).try_exists()?)
}

impl Pending {
    /// For [`Order::Join`].
    pub fn into_stream(self) -> UnixStream {
        self.0
    }

    /// Kills the process that has not answered, and waits until it is gone. Its enforcer then ends
    /// the attempt, and the work waits for recovery.
    pub fn kill_supervisor(&self) -> io::Result<()> {
        let unseen = |_| io::Error::other("its supervisor is not visible from here");
        let pid = sockopt::socket_peercred(&self.0).map_err(unseen)?.pid;
        let process = match pidfd_open(pid, PidfdFlags::empty()) {
            Err(Errno::SRCH) => return Ok(()),
            process => process?,
        };
        // Only while the connection stands is the number sure to mean the same process.
        if is_ready(self.0.as_fd(), PollFlags::RDHUP, Duration::ZERO)? {
            return Ok(());
        }
        pidfd_send_signal(&process, Signal::KILL)?;
        match is_ready(process.as_fd(), PollFlags::IN, KILL_TIMEOUT)? {
            true => Ok(()),
            false => Err(io::Error::other(
                "its supervisor was killed, and has not ended yet",
            )),
        }
    }

    /// `WouldBlock` if none has come by `deadline`.
    pub fn reply(&self, deadline: Instant) -> io::Result<Reply> {
        // A time-out of zero is refused, and a reply may be there already.
        let left = deadline.saturating_duration_since(Instant::now());
        self.0
            .set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
        Ok(serde_json::from_reader(BufReader::new(&self.0))?)
    }
}

fn is_ready(fd: BorrowedFd, flags: PollFlags, within: Duration) -> io::Result<bool> {
    let within = Timespec::try_from(within).map_err(io::Error::other)?;
    Ok(poll(&mut [PollFd::from_borrowed_fd(fd, flags)], Some(&within))? > 0)
}
