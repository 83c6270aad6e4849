//! The messages between a supervisor and the enforcer: postcard, one to a `SOCK_SEQPACKET` packet.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use ams_ebpf_common::{Action, Event, FlowKey, Origin, RuleKey};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, UCred, recvmsg,
    sendmsg, sockopt,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Rises with any change to these messages or to the maps' layouts.
pub const VERSION: u32 = 3;
pub const MAX_MESSAGE: usize = 64 * 1024;
/// So many map entries, or events, always fit in a message.
pub const BATCH: usize = 900;
/// How long to wait for a place in a listener's queue, or for sudo's enforcer to be called.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Each gets one [`Reply`], in order. `Hello` and `Reply::Refused` stay first in every version.
#[derive(Debug, Deserialize, Serialize)]
pub enum Call {
    /// With `load`, the programs are verified next, while the caller does other work.
    Hello {
        version: u32,
        load: bool,
    },
    Open(Open),
    /// Moves the child whose pidfd comes with it into the cgroup. The first limit stands.
    Admit {
        kill_after: Option<Duration>,
    },
    Update {
        set: Vec<(RuleKey, Action)>,
        remove: Vec<RuleKey>,
    },
    /// Cuts the open connections that the map no longer allows.
    Cut,
    /// Where a flow to the gateway was headed. Each is answered once.
    Flow(FlowKey),
    /// Kills and removes the cgroup. Another may be opened afterwards.
    Close,
    /// Kills and removes a cgroup whose enforcer is gone.
    Reclaim(Token),
    /// Has the kernel close the whole network after so long, or never. The last call stands.
    CloseAfter(Option<Duration>),
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Open {
    pub token: Token,
    pub limits: Limits,
    pub tcp_port: u16,
    pub udp_port: u16,
    pub moves_every_port: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Limits {
    pub memory_bytes: Option<u64>,
    pub processes: Option<u64>,
    /// In thousandths of one processor.
    pub millicpus: Option<u64>,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Reply {
    Refused(EnforcerError),
    /// After `Open` it brings descriptors: the event socket, `cgroup.kill` and, from an enforcer
    /// that the caller forked, the cgroup's directory.
    Done,
    Flow(Option<Origin>),
    Reclaimed(bool),
}

#[derive(Debug, Deserialize, Serialize, thiserror::Error)]
pub enum EnforcerError {
    #[error(
        "the host agent speaks protocol {0} and this ams speaks {VERSION}: \
         use the same release for both"
    )]
    Version(u32),
    #[error("the enforcer got a message that is malformed, out of order or over 64 KiB")]
    Malformed,
    #[error("the enforcer waited too long for the next message")]
    Slow,
    #[error("the host agent is at its limit of {0} connections: wait for an attempt to end")]
    Busy(usize),
    #[error("the enforcer admits only the caller's own child, with no_new_privs set")]
    NotOwnChild,
    #[error(
        "the kernel's map is full, at {} entries: use ranges, or fewer rules",
        ams_ebpf_common::MAX_ENTRIES
    )]
    MapFull,
    #[error("{0}")]
    System(String),
    #[error("its enforcer is still there, but has not ended them: it may have been stopped")]
    Held,
}

impl From<anyhow::Error> for EnforcerError {
    fn from(error: anyhow::Error) -> Self {
        Self::System(format!("{error:#}"))
    }
}

/// What the event socket carries.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Events {
    pub counted: Vec<(Event, u32)>,
    /// Decisions that were enforced but found no room in a buffer, since the last message.
    pub dropped: u64,
}

/// Names an attempt's cgroup. It is random, so that it is in the ledger before the cgroup exists.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Token([u8; 12]);

impl Token {
    pub fn random() -> anyhow::Result<Self> {
        Ok(crate::util::random::random_hex::<12>()?.parse()?)
    }
}

impl std::str::FromStr for Token {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl std::fmt::Display for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

pub struct Received<T> {
    pub message: T,
    pub fds: Vec<OwnedFd>,
    /// As the kernel vouches for it, in the receiver's namespaces; needs `SO_PASSCRED`.
    pub sender: Option<UCred>,
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((message, [])) => Ok(message),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// Never blocks, so a peer that stops reading cannot hold up a deadline.
pub fn send(socket: BorrowedFd, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(fds));
    }
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    sendmsg(socket, &[IoSlice::new(&bytes)], &mut control, flags)?;
    Ok(())
}

/// Never blocks. `buffer` has [`MAX_MESSAGE`] bytes. A closed socket is `UnexpectedEof`.
pub fn receive<T: DeserializeOwned>(
    socket: BorrowedFd,
    buffer: &mut [u8],
) -> io::Result<Received<T>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4), ScmCredentials(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let got = recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut control, flags)?;
    let (mut fds, mut sender) = (Vec::new(), None);
    for part in control.drain() {
        match part {
            RecvAncillaryMessage::ScmRights(rights) => fds.extend(rights),
            RecvAncillaryMessage::ScmCredentials(credentials) => sender = Some(credentials),
            _ => {}
        }
    }
    if got.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if got.flags.contains(ReturnFlags::TRUNC) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let message = decode(&buffer[..got.bytes])?;
    Ok(Received {
        message,
        fds,
        sender,
    })
}

/// Discards what the peer has sent. Closing with that unread would reset the connection, and the
/// peer would never see the refusal.
pub fn hang_up(socket: BorrowedFd) {
    let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
    let discard = || rustix::net::recv(socket, &mut [0_u8; 1], RecvFlags::DONTWAIT);
    while discard().is_ok_and(|(length, _)| length > 0) {}
}

pub fn new_socket() -> io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    // Set on both ends, so that even a message sent before `accept` bears credentials.
    sockopt::set_socket_passcred(&socket, true)?;
    Ok(socket)
}

pub fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    Ok(net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(7),
            failure_persistence: None,
            cases: 4096,
            ..Default::default()
        })]

        /// Small bytes, since those are the tags and lengths that get anywhere.
        #[test]
        fn a_request_is_refused_or_survives_a_round_trip(bytes in proptest::collection::vec(0_u8..9, 0..24)) {
            let found = (1..=bytes.len()).filter_map(|end| decode::<Call>(&bytes[..end]).ok());
            let found: Vec<_> = found.collect();
            assert!(found.len() <= 1, "trailing bytes were accepted");
            for request in found {
                let again: Call = decode(&postcard::to_stdvec(&request).unwrap()).unwrap();
                assert_eq!(format!("{again:?}"), format!("{request:?}"));
            }
        }
    }

    #[test]
    fn the_largest_batches_fit_in_a_message() {
        let key: RuleKey = bytemuck::cast([u32::MAX; 6]);
        let update = Call::Update {
            set: vec![(key, Action::Relay); BATCH],
            remove: vec![key; BATCH],
        };
        let events = Events {
            counted: vec![(bytemuck::cast([u32::MAX; 11]), u32::MAX); BATCH],
            dropped: u64::MAX,
        };
        assert!(postcard::to_stdvec(&update).unwrap().len() <= MAX_MESSAGE);
        assert!(postcard::to_stdvec(&events).unwrap().len() <= MAX_MESSAGE);
    }
}
