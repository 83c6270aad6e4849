//! The questions that both the address hooks and the packet hooks ask.

use core::ffi::c_void;
use core::ptr;

use ams_ebpf_common::{Endpoint, Process, Query, RuleKey, TCP, Table};
use aya_ebpf::bindings::{BPF_F_CURRENT_NETNS, BPF_TCP_LISTEN};
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::{
    bpf_get_current_comm, bpf_sk_lookup_tcp, bpf_sk_lookup_udp, bpf_sk_release,
};

use crate::maps;

pub const ALLOW: i32 = 1;
/// The caller sees EPERM.
pub const REFUSE: i32 = 0;

/// Who would receive a packet on loopback.
#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Nobody,
    Stranger,
    OwnListener,
    /// A UDP socket, or one end of a TCP connection.
    OwnSocket,
}

pub const LOOPBACK: u8 = Table::AllowLoopback as u8;

/// Also gives the table that allows in the destination's scope, such as [`LOOPBACK`].
#[inline(always)]
pub fn ask<'a>(
    key: &'a mut RuleKey,
    to: &'a Endpoint,
) -> (Query<'a, impl Fn(&RuleKey) -> Option<u8> + use<>>, u8) {
    let mut query = Query::new(key, to, maps::rule);
    let table = query.allowing_table();
    (query, table)
}

#[inline(always)]
pub fn receiver(context: *mut c_void, from: &Endpoint, to: &Endpoint) -> Receiver {
    // `bpf_sock_tuple`: both addresses, then both ports. Its length gives the family.
    let ([a, b, c, d], [e, f, g, h]) = (from.address.0, to.address.0);
    let ports = bytemuck::cast([from.port.to_be(), to.port.to_be()]);
    let mut tuple: [u32; 9] = [a, b, c, d, e, f, g, h, ports];
    let mut length = 36;
    if to.address.is_v4() {
        (tuple[0], tuple[1], tuple[2], length) = (d, h, ports, 12);
    }
    let (tuple, netns) = (ptr::from_mut(&mut tuple).cast(), BPF_F_CURRENT_NETNS as u64);
    // SAFETY: `tuple` holds `length` bytes, and the socket is released before it goes out of reach.
    unsafe {
        let sk = if to.protocol == TCP {
            bpf_sk_lookup_tcp(context, tuple, length, netns, 0)
        } else {
            bpf_sk_lookup_udp(context, tuple, length, netns, 0)
        };
        if sk.is_null() {
            return Receiver::Nobody;
        }
        let found = match maps::socket(sk.cast(), false) {
            None => Receiver::Stranger,
            Some(_) if (*sk).state == BPF_TCP_LISTEN => Receiver::OwnListener,
            Some(_) => Receiver::OwnSocket,
        };
        bpf_sk_release(sk.cast());
        found
    }
}

#[inline(always)]
pub fn note_current(process: &mut Process) {
    process.pid = (bpf_get_current_pid_tgid() >> 32) as u32;
    // SAFETY: the buffer has the length given.
    unsafe { bpf_get_current_comm(process.name.as_mut_ptr().cast(), process.name.len() as u32) };
}

/// Keeps a value in memory, and the compiler from copying the code that follows for each way in
/// which it was made. The verifier walks every copy, on every start of an attempt.
#[inline(always)]
pub fn opaque<T>(value: &mut T) -> &T {
    core::hint::black_box(ptr::from_mut(value));
    value
}
