//! A tap on the cable, to show that not one packet arrived.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType, eth, sockopt};

use crate::hosts::{CLIENT, CLIENT6};
use crate::{Lab, Side};

/// Packets wait in the kernel until the test asks, so this bounds what it may send meanwhile.
const BUFFER_BYTES: usize = 256 << 20;

pub struct Wire {
    sockets: [OwnedFd; 2],
    seen: Mutex<Vec<Packet>>,
}

#[derive(Clone, Copy)]
struct Packet {
    to: SocketAddr,
    /// Whether it asks for a TCP connection.
    opens: bool,
}

impl Lab {
    /// Starts to count the packets that reach the server's side from the client's.
    pub fn wire(&self) -> Wire {
        let tap = |protocol| {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket = net::socket_with(
                AddressFamily::PACKET,
                SocketType::DGRAM,
                flags,
                Some(protocol),
            );
            let socket = socket.expect("the lab needs packet sockets");
            sockopt::set_socket_recv_buffer_size_force(&socket, BUFFER_BYTES).unwrap();
            socket
        };
        Wire {
            sockets: self.on(Side::Server, || [tap(eth::IP), tap(eth::IPV6)]),
            seen: Mutex::default(),
        }
    }
}

impl Wire {
    fn seen(&self) -> Vec<Packet> {
        let mut seen = self.seen.lock().unwrap();
        let mut head = [0; 80];
        for socket in &self.sockets {
            while net::recv(socket, &mut head, RecvFlags::empty()).is_ok() {
                seen.extend(parse(&head));
            }
        }
        seen.clone()
    }

    fn seen_at(&self, target: &str) -> impl Iterator<Item = Packet> {
        let (address, port): (IpAddr, _) = match target.parse::<SocketAddr>() {
            Ok(both) => (both.ip(), Some(both.port())),
            Err(_) => (target.parse().expect(target), None),
        };
        let matches =
            move |to: SocketAddr| to.ip() == address && port.is_none_or(|port| port == to.port());
        self.seen()
            .into_iter()
            .filter(move |packet| matches(packet.to))
    }

    /// The destination of every packet so far. The port is 0 unless it is TCP or UDP.
    pub fn packets(&self) -> Vec<(IpAddr, u16)> {
        self.seen()
            .iter()
            .map(|packet| (packet.to.ip(), packet.to.port()))
            .collect()
    }

    /// How many packets went to `target`: an address, or an address and a port.
    pub fn packets_to(&self, target: &str) -> usize {
        self.seen_at(target).count()
    }

    /// How many of them asked for a TCP connection, for when earlier ones may still be closing.
    pub fn connections_to(&self, target: &str) -> usize {
        self.seen_at(target).filter(|packet| packet.opens).count()
    }

    /// Not one packet went to any of `targets`.
    #[track_caller]
    pub fn assert_silent(&self, targets: &[&str]) {
        for target in targets {
            assert_eq!(self.packets_to(target), 0, "packets arrived at {target}");
        }
    }
}

fn parse(packet: &[u8; 80]) -> Option<Packet> {
    let v4 = |at: usize| IpAddr::from(<[u8; 4]>::try_from(&packet[at..at + 4]).unwrap());
    let v6 = |at: usize| IpAddr::from(<[u8; 16]>::try_from(&packet[at..at + 16]).unwrap());
    let (from, to, protocol, payload) = match packet[0] >> 4 {
        4 => (v4(12), v4(16), packet[9], usize::from(packet[0] & 15) * 4),
        _ => (v6(8), v6(24), packet[6], 40),
    };
    let port = match i32::from(protocol) {
        libc::IPPROTO_TCP | libc::IPPROTO_UDP => {
            u16::from_be_bytes([packet[payload + 2], packet[payload + 3]])
        }
        _ => 0,
    };
    const SYN: u8 = 2;
    let opens = i32::from(protocol) == libc::IPPROTO_TCP && packet[payload + 13] & SYN != 0;
    [CLIENT, CLIENT6]
        .iter()
        .any(|client| client.parse() == Ok(from))
        .then_some(Packet {
            to: SocketAddr::new(to, port),
            opens,
        })
}
