//! The host agent's next enforcer, which is forked and has its programs verified before anyone calls.
//! It then serves one connection, like any other.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::Pid;

use super::programs::Programs;
use super::session::{self, Peer, wait_for};
use super::spawn;
use crate::enforcer::protocol;
use crate::util::sys;

/// The attempt that took the last spare is starting, and needs the processors first.
const LOAD_AFTER: Duration = Duration::from_millis(50);

/// Dropping it ends the process, unless that has a connection.
pub struct Spare {
    pub pid: Pid,
    channel: OwnedFd,
}

impl Spare {
    pub fn fork() -> io::Result<Self> {
        let (channel, theirs) = protocol::socket_pair()?;
        let Some(pid) = sys::fork()? else {
            // The agent learns of a failure when it hands over, and the caller when the socket closes.
            sys::live_on_with(theirs.as_fd(), || drop(wait_and_serve(theirs.as_fd())))
        };
        Ok(Self { pid, channel })
    }

    pub fn hand_over(self, socket: BorrowedFd, is_root: bool) -> io::Result<Pid> {
        protocol::send(self.channel.as_fd(), &is_root, &[socket]).map(|()| self.pid)
    }
}

fn wait_and_serve(channel: BorrowedFd) -> io::Result<()> {
    spawn::detach(c"ams-spare")?;
    let is_called = |limit| wait_for(&mut [PollFd::new(&channel, PollFlags::IN)], limit);
    // After a failure the session tries again, and tells its caller why.
    let loaded = (!is_called(Some(LOAD_AFTER))).then(Programs::load);
    is_called(None);
    let mut call = protocol::receive::<bool>(channel, &mut [0])?;
    let socket = call.fds.pop().ok_or(io::ErrorKind::InvalidData)?;
    rustix::thread::set_name(spawn::NAME)?;
    let peer = match call.message {
        true => Peer::Trusted,
        false => Peer::Stranger,
    };
    session::serve(socket.as_fd(), peer, loaded.filter(Result::is_ok));
    Ok(())
}
