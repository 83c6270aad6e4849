//! The backstop: every packet of every socket of the attempt, in both directions.

use core::mem::MaybeUninit;
use core::ptr;

use ams_ebpf_common::{Action, Address, Endpoint, FlowKey, RuleKey, Socket, TCP, UDP, Verdict};
use aya_ebpf::bindings::{__sk_buff, BPF_TCP_LISTEN};
use aya_ebpf::helpers::generated::{bpf_sk_fullsock, bpf_skb_load_bytes};
use aya_ebpf::macros::cgroup_skb;
use aya_ebpf::programs::SkBuffContext;
use bytemuck::{Pod, Zeroable};

use crate::judge::{ALLOW, LOOPBACK, REFUSE, Receiver, ask, opaque, receiver};
use crate::maps::{self, FLOWS};

const ETH_P_IP: u16 = 0x0800;
const SYN_BIT: u8 = 1;
const ACK_BIT: u8 = 4;

struct Packet {
    from: Endpoint,
    to: Endpoint,
    /// Where the TCP or UDP header starts.
    offset: u32,
}

/// All zeroes if the packet is too short.
#[inline(always)]
fn load<T: Pod>(skb: *mut __sk_buff, offset: u32) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper fills the whole length, with zeroes if it fails, and any bytes are a `T`.
    unsafe {
        bpf_skb_load_bytes(
            skb.cast(),
            offset,
            value.as_mut_ptr().cast(),
            size_of::<T>() as u32,
        );
        value.assume_init()
    }
}

/// `None` for all but plain TCP and UDP. That covers IPv6 extension headers, with which a packet
/// could be routed past its stated destination.
#[inline(always)]
fn parse(skb: *mut __sk_buff) -> Option<Packet> {
    // SAFETY: the kernel passes a valid context.
    let (from, to, protocol, offset) = if unsafe { (*skb).protocol } == ETH_P_IP.to_be().into() {
        let [first, _, third, from, to]: [u32; 5] = load(skb, 0);
        let offset = (first & 0xf) * 4;
        (
            Address::from_v4(from),
            Address::from_v4(to),
            (third >> 8) as u8,
            offset,
        )
    } else {
        let [_, second, a, b, c, d, e, f, g, h]: [u32; 10] = load(skb, 0);
        (
            Address([a, b, c, d]),
            Address([e, f, g, h]),
            (second >> 16) as u8,
            40,
        )
    };
    let [source, destination]: [u16; 2] = load(skb, offset);
    (protocol == TCP || protocol == UDP).then_some(Packet {
        from: Endpoint::new(from, u16::from_be(source), protocol),
        to: Endpoint::new(to, u16::from_be(destination), protocol),
        offset,
    })
}

#[inline(always)]
fn socket_of<'a>(skb: *mut __sk_buff) -> Option<&'a mut Socket> {
    // SAFETY: the kernel passes a valid context, and each pointer is checked before its use.
    unsafe {
        let sk = bpf_sk_fullsock((*skb).__bindgen_anon_2.sk.as_mut()?).as_mut()?;
        let socket = maps::socket(ptr::from_mut(sk).cast(), false)?;
        if sk.state == BPF_TCP_LISTEN {
            // Each of its peers is judged, and what it accepts inherits no earlier connect.
            (socket.role, socket.cleared) = (Socket::PASSIVE, 0);
        }
        Some(socket)
    }
}

/// A connection that a rule allowed is judged by the address that was asked for, since the
/// machine's own NAT rules may have changed the packet's.
#[inline(always)]
fn prefer_dialled(socket: &Socket, peer: &mut Endpoint) {
    if socket.role == Socket::DIALLED_BY_RULE {
        copy(&socket.event.origin.destination, peer);
    }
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
    if maps::is_closed() {
        return None;
    }
    let (generation, socket) = (maps::config().generation, socket_of(skb)?);
    let mut packet = parse(skb)?;
    if socket.cleared == generation {
        return Some(ALLOW);
    }
    prefer_dialled(socket, &mut packet.to);
    let Packet { from, to, offset } = opaque(&mut packet);
    // Arithmetic, because after a branch the verifier would walk the rest once for each outcome.
    // Bit 1 tells TCP (6) from UDP (17). Bytes 8 and 9 of a DNS datagram are its id, and byte 13
    // of TCP is its flags.
    let tcp = to.protocol >> 1 & 1;
    let word: [u8; 2] = load(skb, offset + 8 + u32::from(tcp) * 4);
    let (syn, ack) = (word[1] >> SYN_BIT, word[1] >> ACK_BIT);
    let mut bits = [tcp, tcp & (!syn | ack), tcp & !syn];
    let bits = opaque(&mut bits);
    let (tcp, under_way, established) = (|| bits[0] != 0, || bits[1] != 0, || bits[2] != 0);
    let mut key = RuleKey::zeroed();
    let (mut rules, table) = ask(&mut key, to);
    let mut closed = false;
    'judged: {
        if table == LOOPBACK {
            if under_way() && socket.role == Socket::PASSIVE {
                // An answer to someone on this machine, such as the operator's browser.
                break 'judged;
            }
            if rules.gateway() == Some(Action::Direct as u8) {
                if under_way() {
                    break 'judged;
                }
                let tag = if tcp() { 0 } else { u16::from_be_bytes(word) };
                let flow = FlowKey {
                    source: *from,
                    gateway_port: to.port,
                    tag,
                };
                #[expect(
                    clippy::needless_borrows_for_generic_args,
                    reason = "it would copy them"
                )]
                return FLOWS
                    .insert(&flow, &socket.event.origin, 0)
                    .ok()
                    .map(|()| ALLOW);
            }
            // Asked again, since a listener can be swapped, or shared by SO_REUSEPORT, after connect.
            match receiver(skb.cast(), from, to) {
                Receiver::OwnSocket => break 'judged,
                Receiver::OwnListener => return Some(ALLOW),
                // The tail of a connection whose other end has gone.
                Receiver::Nobody if under_way() => return Some(ALLOW),
                // Without a rule it is dropped, since a stranger could bind the port meanwhile.
                found => closed = found == Receiver::Nobody,
            }
        }
        let allowed = rules.verdict(table) == Verdict::Direct;
        let worth_telling = if allowed {
            !tcp() && is_news(socket, to)
        } else {
            !*opaque(&mut closed)
        };
        if worth_telling {
            copy(to, &mut socket.event.origin.destination);
            maps::report(&mut socket.event, allowed);
        }
        if !allowed {
            return opaque(&mut closed).then(|| lose());
        }
    }
    // Not on a SYN-ACK: that is sent from the listener, which other peers share.
    if established() {
        socket.cleared = generation;
    }
    Some(ALLOW)
}

/// Drops the packet as a full queue would, which the sender does not hear of. If this value shared
/// its exit with 0 and 1, newer kernels would walk the whole program four times.
#[inline(always)]
fn lose() -> ! {
    // SAFETY: everything is inlined, so this ends the program, which holds no reference here.
    unsafe { core::arch::asm!("r0 = 2", "exit", options(noreturn)) }
}

/// A stream of allowed datagrams is reported once.
#[inline(always)]
fn is_news(socket: &mut Socket, to: &Endpoint) -> bool {
    let [a, b, c, d] = to.address.0;
    let digest = (a ^ b ^ c ^ d).wrapping_mul(0x9e37_79b1) ^ u32::from(to.port);
    core::mem::replace(&mut socket.reported, digest) != digest
}

#[inline(always)]
fn arrive(skb: *mut __sk_buff) -> Option<()> {
    if maps::is_closed() {
        return None;
    }
    let socket = socket_of(skb)?;
    if socket.cleared == maps::config().generation {
        return Some(());
    }
    let mut peer = parse(skb)?.from;
    prefer_dialled(socket, &mut peer);
    let mut key = RuleKey::zeroed();
    let (mut rules, table) = ask(&mut key, opaque(&mut peer));
    (table == LOOPBACK || rules.verdict(table) == Verdict::Direct).then_some(())
}

/// An assignment would become `memmove`, which on this target is a loop over bytes.
#[inline(always)]
fn copy(from: &Endpoint, to: &mut Endpoint) {
    let (from, to): (&[u32; 5], &mut [u32; 5]) = (bytemuck::cast_ref(from), bytemuck::cast_mut(to));
    for (from, to) in from.iter().zip(to) {
        // SAFETY: a reference is valid to read.
        *to = unsafe { ptr::read_volatile(from) };
    }
}
