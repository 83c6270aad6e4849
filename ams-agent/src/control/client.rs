//! The owner's end. It blocks.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use socket2::{Domain, SockAddr, Socket, Type};

use super::protocol::{KEY, Message, Order, Reply, socket_in};
use crate::store::layout::StateDir;
use crate::types::id::AttemptId;

/// How long to wait for a place in the socket's queue.
const CONNECT_WITHIN: Duration = Duration::from_secs(1);

/// An order on its way, so that many attempts can work on theirs at once.
pub struct Pending(UnixStream);

/// `None` if nothing serves the attempt's socket.
pub fn send(state: &StateDir, id: &AttemptId, order: Order) -> io::Result<Option<Pending>> {
    let directory = state.attempt_dir(id);
    let send = || {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_write_timeout(Some(CONNECT_WITHIN))?;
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

impl Pending {
    pub fn reply(self, deadline: Instant) -> io::Result<Reply> {
        // A time-out of zero is refused, and a reply may be there already.
        let left = deadline.saturating_duration_since(Instant::now());
        self.0
            .set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
        Ok(serde_json::from_reader(BufReader::new(self.0))?)
    }
}
