//! A tap on the cable, to show that not one packet arrived.

use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType, eth, sockopt};

use crate::hosts::{CLIENT, CLIENT6};
use crate::{Lab, Side};

/// Packets wait in the kernel until the test asks, so this bounds what it may send meanwhile.
const BUFFER_BYTES: usize = 256 << 20;

pub struct Wire {
    sockets: [OwnedFd; 2],
    seen: Mutex<Vec<(IpAddr, u16)>>,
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
    /// The destination of every packet so far. The port is 0 unless it is TCP or UDP.
    pub fn packets(&self) -> Vec<(IpAddr, u16)> {
        let mut seen = self.seen.lock().unwrap();
        let mut head = [0; 80];
        for socket in &self.sockets {
            while net::recv(socket, &mut head, RecvFlags::empty()).is_ok() {
                seen.extend(destination(&head));
            }
        }
        seen.clone()
    }

    /// How many packets went to `target`: an address, or an address and a port.
    pub fn packets_to(&self, target: &str) -> usize {
        let (address, port) = match target.parse::<std::net::SocketAddr>() {
            Ok(both) => (both.ip(), Some(both.port())),
            Err(_) => (target.parse().expect(target), None),
        };
        let matches = |to: &&(IpAddr, u16)| to.0 == address && port.is_none_or(|port| port == to.1);
        self.packets().iter().filter(matches).count()
    }

    /// Not one packet went to any of `targets`.
    #[track_caller]
    pub fn assert_silent(&self, targets: &[&str]) {
        for target in targets {
            assert_eq!(self.packets_to(target), 0, "packets arrived at {target}");
        }
    }
}

fn destination(packet: &[u8; 80]) -> Option<(IpAddr, u16)> {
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
    [CLIENT, CLIENT6]
        .iter()
        .any(|client| client.parse() == Ok(from))
        .then_some((to, port))
}
