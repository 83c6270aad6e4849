//! The backstop: every packet of every socket of the attempt, in both directions.

use core::ptr;

use ams_ebpf_common::{Address, Endpoint, FlowKey, Origin, Scope, Socket, TCP, UDP, Verdict};
use aya_ebpf::bindings::{__sk_buff, BPF_TCP_LISTEN};
use aya_ebpf::helpers::generated::{bpf_sk_fullsock, bpf_skb_load_bytes};
use aya_ebpf::macros::cgroup_skb;
use aya_ebpf::programs::SkBuffContext;
use bytemuck::Pod;

use crate::judge::{ALLOW, REFUSE, Receiver, by_rules, is_gateway, receiver};
use crate::maps::{self, FLOWS};

/// On egress: drop the packet as congestion would, so that the sender sees no error.
const LOSE: i32 = 2;
const ETH_P_IP: u16 = 0x0800;
const SYN: u8 = 0x02;
const ACK: u8 = 0x10;

struct Packet {
    from: Endpoint,
    to: Endpoint,
    /// Where the TCP or UDP header starts.
    offset: u32,
}

#[inline(always)]
fn load<T: Pod>(skb: *mut __sk_buff, offset: u32) -> Option<T> {
    let mut value = T::zeroed();
    let (target, length) = (ptr::from_mut(&mut value).cast(), size_of::<T>() as u32);
    // SAFETY: `target` holds `length` bytes, and any bytes are a valid `T`.
    (unsafe { bpf_skb_load_bytes(skb.cast(), offset, target, length) } == 0).then_some(value)
}

/// `None` for all but plain TCP and UDP. That covers IPv6 extension headers, with which a packet
/// could be routed past its stated destination.
#[inline(always)]
fn parse(skb: *mut __sk_buff) -> Option<Packet> {
    // SAFETY: the kernel passes a valid context.
    let (from, to, protocol, offset) = if unsafe { (*skb).protocol } == ETH_P_IP.to_be().into() {
        let [first, _, third, from, to]: [u32; 5] = load(skb, 0)?;
        let offset = (first & 0xf) * 4;
        (
            Address::from_v4(from),
            Address::from_v4(to),
            (third >> 8) as u8,
            offset,
        )
    } else {
        let [_, second, a, b, c, d, e, f, g, h]: [u32; 10] = load(skb, 0)?;
        (
            Address([a, b, c, d]),
            Address([e, f, g, h]),
            (second >> 16) as u8,
            40,
        )
    };
    if protocol != TCP && protocol != UDP {
        return None;
    }
    let [source, destination]: [u16; 2] = load(skb, offset)?;
    Some(Packet {
        from: Endpoint::new(from, u16::from_be(source), protocol),
        to: Endpoint::new(to, u16::from_be(destination), protocol),
        offset,
    })
}

/// The packet's socket, and whether it is a listener.
#[inline(always)]
fn socket_of<'a>(skb: *mut __sk_buff) -> Option<(&'a mut Socket, bool)> {
    // SAFETY: the kernel passes a valid context, and each pointer is checked before its use.
    unsafe {
        let sk = (*skb).__bindgen_anon_2.sk.as_mut()?;
        let sk = bpf_sk_fullsock(sk).as_mut()?;
        let listening = sk.state == BPF_TCP_LISTEN;
        Some((maps::socket(ptr::from_mut(sk).cast(), false)?, listening))
    }
}

/// Whether this is a TCP connection that was allowed under the rules now in force. It goes by the
/// socket and not by the packet, whose address the machine's own NAT rules may have changed.
#[inline(always)]
fn is_cleared(socket: &Socket, listening: bool, generation: u32) -> bool {
    socket.cleared.protocol == TCP
        && socket.cleared.port != 0
        && socket.generation == generation
        && socket.role != Socket::PASSIVE
        && !listening
}

#[cgroup_skb(egress)]
pub fn egress(context: SkBuffContext) -> i32 {
    leave(context.skb.skb).unwrap_or(REFUSE)
}

#[cgroup_skb(ingress)]
pub fn ingress(context: SkBuffContext) -> i32 {
    arrive(context.skb.skb).map_or(REFUSE, |()| ALLOW)
}

#[inline(always)]
fn leave(skb: *mut __sk_buff) -> Option<i32> {
    let generation = maps::config()?.generation;
    let (socket, listening) = socket_of(skb)?;
    let Packet { from, to, offset } = parse(skb)?;
    if is_cleared(socket, listening, generation) {
        return Some(ALLOW);
    }
    let tcp = to.protocol == TCP;
    if listening {
        // What it accepts inherits this storage, and must not inherit an earlier connect.
        (socket.role, socket.cleared.port) = (Socket::PASSIVE, 0);
    }
    let clear = |socket: &mut Socket| (socket.cleared, socket.generation) = (to, generation);
    let mut found = Receiver::Stranger;
    if to.address.scope() == Scope::Loopback {
        let opening = tcp && load::<u8>(skb, offset + 13)? & (SYN | ACK) == SYN;
        if tcp && socket.role == Socket::PASSIVE && !opening {
            // An answer to someone on this machine, such as the operator's browser.
            return Some(ALLOW);
        }
        if is_gateway(&to) {
            if opening || !tcp {
                // A query too short for an id is refused here.
                let tag = if tcp {
                    0
                } else {
                    u16::from_be(load(skb, offset + 8)?)
                };
                let flow = FlowKey {
                    source: from,
                    gateway_port: to.port,
                    tag,
                };
                FLOWS.insert(flow, socket.origin, 0).ok()?;
            } else {
                clear(socket);
            }
            return Some(ALLOW);
        }
        // Asked again, since a listener can be swapped, or shared by SO_REUSEPORT, after connect.
        found = receiver(skb.cast(), &from, &to);
        match found {
            Receiver::OwnSocket if tcp => {
                clear(socket);
                return Some(ALLOW);
            }
            Receiver::OwnSocket | Receiver::OwnListener => return Some(ALLOW),
            // The tail of a connection whose other end has gone.
            Receiver::Nobody if tcp && !opening => return Some(ALLOW),
            _ => {}
        }
    }
    let mut origin = Origin {
        destination: to,
        process: socket.origin.process,
    };
    if tcp && socket.role != Socket::PASSIVE && socket.cleared.port != 0 {
        origin.destination = socket.cleared;
    }
    if by_rules(&origin.destination) == Verdict::Direct {
        if !tcp && !socket.cleared.same(&to) {
            maps::report(origin, true);
        }
        (socket.cleared, socket.generation) = (origin.destination, generation);
        return Some(ALLOW);
    }
    if found == Receiver::Nobody {
        return Some(LOSE);
    }
    maps::report(origin, false);
    None
}

#[inline(always)]
fn arrive(skb: *mut __sk_buff) -> Option<()> {
    let (socket, listening) = socket_of(skb)?;
    if is_cleared(socket, listening, maps::config()?.generation) {
        return Some(());
    }
    let mut peer = parse(skb)?.from;
    if peer.address.scope() == Scope::Loopback {
        return Some(());
    }
    if peer.protocol == TCP
        && socket.role != Socket::PASSIVE
        && !listening
        && socket.cleared.port != 0
    {
        peer = socket.cleared;
    }
    (by_rules(&peer) == Verdict::Direct).then_some(())
}
