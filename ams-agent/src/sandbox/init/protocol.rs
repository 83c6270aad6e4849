//! What a supervisor tells its init, and the answers.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};

use crate::enforcer::protocol;
use crate::sandbox::confine::Plan;
use crate::util::fs::memory_file;

/// Init's name, which is also how the program knows that it is to be one.
pub const NAME: &str = "ams-init";

/// They come in this order, and the last two repeat.
#[derive(Deserialize, Serialize)]
pub enum Instruction {
    /// Once it is answered, the enforcer will admit init.
    Begin { with_view: bool },
    /// Comes with the three streams of the caller's commands.
    Confine {
        plan: Plan,
        directory: OsString,
        open_files: Option<u64>,
    },
    /// May come with the attempt's cgroup, which spares the enforcer a slow move.
    Enter,
    /// Comes with the command's three streams.
    Spawn {
        command: Vec<OsString>,
        variables: BTreeMap<OsString, OsString>,
        /// Whether it leads a session, of which a terminal among its streams becomes the controlling one.
        has_own_session: bool,
    },
    /// One that has a name inside the view.
    OpenTerminal,
}

#[derive(Deserialize, Serialize)]
pub enum InitReply {
    Begun,
    Confined,
    /// Init is then of no further use.
    NoNamespaces,
    /// The id of a new child of the supervisor's.
    Started(i32),
    /// The error number of exec.
    NotRun(i32),
    Failed(String),
    /// Comes with the master, if there is one to be had.
    Terminal,
}

/// An instruction travels in a file, since a command line can be longer than a packet.
pub fn send(socket: BorrowedFd, instruction: &Instruction, fds: &[BorrowedFd]) -> io::Result<()> {
    let mut file = memory_file(NAME)?;
    file.write_all(&postcard::to_stdvec(instruction).map_err(io::Error::other)?)?;
    file.rewind()?;
    protocol::send(socket, &true, &[&[file.as_fd()], fds].concat())
}

/// Waits for an instruction.
pub fn receive(socket: BorrowedFd) -> io::Result<(Instruction, Vec<OwnedFd>)> {
    while poll(&mut [PollFd::new(&socket, PollFlags::IN)], None) == Err(rustix::io::Errno::INTR) {}
    let mut fds = protocol::receive::<bool>(socket, &mut [0])?.fds.into_iter();
    let mut bytes = Vec::new();
    File::from(fds.next().ok_or(io::ErrorKind::InvalidData)?).read_to_end(&mut bytes)?;
    Ok((protocol::decode(&bytes)?, fds.collect()))
}
