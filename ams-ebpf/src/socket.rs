//! The creation of IPv4 and IPv6 sockets. Other families are seccomp's job.

use ams_ebpf_common::{Event, TCP, UDP};
use aya_ebpf::helpers::generated::bpf_set_retval;
use aya_ebpf::macros::cgroup_sock;
use aya_ebpf::programs::SockContext;

use crate::judge::{ALLOW, REFUSE, note_current, opaque};
use crate::maps;

const SOCK_RAW: u32 = 3;
const IPPROTO_MPTCP: u32 = 262;
const EPROTONOSUPPORT: i32 = 93;

#[cgroup_sock(sock_create)]
pub fn sock_create(context: SockContext) -> i32 {
    // SAFETY: the kernel passes a valid context.
    let (kind, protocol) = unsafe { ((*context.sock).type_, (*context.sock).protocol) };
    if kind != SOCK_RAW && (protocol == TCP.into() || protocol == UDP.into()) {
        let Some(socket) = maps::socket(context.sock.cast(), true) else {
            return REFUSE;
        };
        note_current(&mut socket.event.origin.process);
        return ALLOW;
    }
    if protocol == IPPROTO_MPTCP {
        // Go asks for it on every listener, and falls back to TCP on this error.
        // SAFETY: the helper takes a plain number.
        unsafe { bpf_set_retval(-EPROTONOSUPPORT) };
        return REFUSE;
    }
    // A plain zero would become `memset`, which on this target is a loop over bytes.
    let mut event: Event = bytemuck::cast([*opaque(&mut 0_u32); size_of::<Event>() / 4]);
    note_current(&mut event.origin.process);
    maps::report(&mut event, false);
    REFUSE
}
