//! The hooks on system calls that take or give an address.

use core::ptr;

use ams_ebpf_common::{Action, Address, Endpoint, RuleKey, Socket, TCP, Verdict};
use aya_ebpf::bindings::bpf_sock_addr;
use aya_ebpf::helpers::generated::bpf_set_retval;
use aya_ebpf::macros::cgroup_sock_addr;
use aya_ebpf::programs::SockAddrContext;
use aya_log_ebpf::debug;
use bytemuck::Zeroable;

use crate::judge::{ALLOW, LOOPBACK, REFUSE, Receiver, ask, note_current, opaque, receiver};
use crate::{maps, ports};

const DNS_PORT: u16 = 53;
const EACCES: i32 = 13;
const ECONNREFUSED: i32 = 111;

/// The address of one call. The verifier lets a hook touch only its own family's field, a word
/// at a time and at a constant offset: hence the const parameter and the volatile accesses.
struct Call<const V6: bool>(*mut bpf_sock_addr);

impl<const V6: bool> Call<V6> {
    #[inline(always)]
    fn endpoint(&self) -> Endpoint {
        // SAFETY: the kernel passes a valid context.
        unsafe {
            let word = |i: usize| ptr::read_volatile(&raw const (*self.0).user_ip6[i]);
            let address = if V6 {
                Address([word(0), word(1), word(2), word(3)])
            } else {
                Address::from_v4(ptr::read_volatile(&raw const (*self.0).user_ip4))
            };
            let port = ptr::read_volatile(&raw const (*self.0).user_port);
            Endpoint::new(address, u16::from_be(port as u16), (*self.0).protocol as u8)
        }
    }

    #[inline(always)]
    fn rewrite(&self, Address([a, b, c, d]): Address, port: u16) {
        // SAFETY: the kernel passes a valid context, and these fields are writable.
        unsafe {
            let word = |i: usize, w| ptr::write_volatile(&raw mut (*self.0).user_ip6[i], w);
            if V6 {
                word(0, a);
                word(1, b);
                word(2, c);
                word(3, d);
            } else {
                ptr::write_volatile(&raw mut (*self.0).user_ip4, d);
            }
        }
        self.set_port(port);
    }

    #[inline(always)]
    fn set_port(&self, port: u16) {
        // SAFETY: the kernel passes a valid context, and the field is writable.
        unsafe { ptr::write_volatile(&raw mut (*self.0).user_port, port.to_be().into()) };
    }

    #[inline(always)]
    fn socket<'a>(&self) -> Option<&'a mut Socket> {
        // SAFETY: the kernel passes a valid context.
        maps::socket(unsafe { (*self.0).__bindgen_anon_1.sk }.cast(), false)
    }

    /// Remembers the destination, for events and so that a redirection can be undone.
    #[inline(always)]
    fn note<'a>(&self) -> Option<(&'a mut Socket, Endpoint)> {
        let socket = self.socket()?;
        let mut to = self.endpoint();
        to.address = to.address.routed();
        socket.event.origin.destination = to;
        note_current(&mut socket.event.origin.process);
        Some((socket, to))
    }

    #[inline(always)]
    fn redirect(&self, to: &Endpoint, port: u16) {
        self.rewrite(to.address.loopback(), port);
    }

    #[inline(always)]
    fn bind(&self) -> Option<()> {
        let (_, asked) = self.note()?;
        if asked.port == DNS_PORT {
            // SAFETY: the helper takes a plain number.
            unsafe { bpf_set_retval(-EACCES) };
            return None;
        } else if asked.port != 0 {
            self.set_port(ports::choose(self.0.cast(), &asked));
        }
        Some(())
    }

    /// `None` unless `to` is a port that was moved. Then: whether the call now goes to its socket.
    #[inline(always)]
    fn follow_move(&self, to: &Endpoint) -> Option<bool> {
        let real = ports::real(to).filter(|_| to.address.is_loopback())?;
        let holder = ports::holder(self.0.cast(), to.address, real, to.protocol);
        let is_own = matches!(holder, Receiver::OwnListener | Receiver::OwnSocket);
        if is_own {
            self.set_port(real);
        }
        Some(is_own)
    }

    #[inline(always)]
    fn connect(&self) -> Option<()> {
        // Read before the rules, so that a change in between leaves the clearance stale.
        let config = maps::config();
        let (socket, to) = self.note()?;
        if maps::is_closed() {
            maps::report(&mut socket.event, false);
            return None;
        }
        socket.role = Socket::DIALLED;
        socket.cleared = 0;
        let mut moved = self.follow_move(&to);
        let moved = opaque(&mut moved);
        if *moved == Some(true) {
            return Some(());
        }
        let tcp = to.protocol == TCP;
        let relayed =
            to.port == DNS_PORT || (tcp && self.judge(socket, &to, config.generation, moved)?);
        // Connecting a UDP socket sends nothing, and glibc does it just to sort addresses. Its
        // datagrams are judged as they leave.
        if *opaque(&mut { relayed }) {
            self.redirect(
                &to,
                if tcp {
                    config.tcp_port
                } else {
                    config.udp_port
                },
            );
        }
        Some(())
    }

    /// `None` refuses the connection, and true hands it to the relay.
    #[inline(always)]
    fn judge(
        &self,
        socket: &mut Socket,
        to: &Endpoint,
        generation: u32,
        moved: &Option<bool>,
    ) -> Option<bool> {
        let mut key = RuleKey::zeroed();
        let (mut rules, table) = ask(&mut key, to);
        let mut found = Receiver::Stranger;
        if table == LOOPBACK {
            if let Some(action) = rules.gateway() {
                return Some(action == Action::Relay as u8);
            }
            found = receiver(self.0.cast(), &Endpoint::new(to.address, 0, TCP), to);
        }
        let (found, table) = *opaque(&mut (found, table));
        if matches!(found, Receiver::OwnListener | Receiver::OwnSocket) {
            return Some(false);
        }
        let verdict = rules.verdict(table);
        let allowed = verdict == Verdict::Direct;
        if verdict == Verdict::Relay {
            return Some(true);
        } else if allowed {
            (socket.role, socket.cleared) = (Socket::DIALLED_BY_RULE, generation);
        } else if found == Receiver::Nobody || moved.is_some() {
            // A loop that waits for the attempt's own server expects this, and it is no refusal.
            // SAFETY: the helper takes a plain number.
            unsafe { bpf_set_retval(-ECONNREFUSED) };
            return None;
        }
        maps::report(&mut socket.event, *opaque(&mut { allowed }));
        allowed.then_some(false)
    }

    #[inline(always)]
    fn log(&self, context: &SockAddrContext) -> i32 {
        if let Some(socket) = self.socket() {
            let (asked, now) = (socket.event.origin.destination, self.endpoint());
            let address: [u8; 16] = bytemuck::cast(asked.address);
            debug!(
                context,
                "connect to {:i} port {}, sent to port {}", address, asked.port, now.port
            );
        }
        ALLOW
    }

    /// A datagram with an address of its own.
    #[inline(always)]
    fn send(&self) -> Option<()> {
        let (socket, to) = self.note()?;
        if to.port == DNS_PORT {
            self.redirect(&to, maps::config().udp_port);
            return Some(());
        }
        if self.follow_move(&to) == Some(true) {
            return Some(());
        }
        // On loopback the receiver depends on the source too, which only the packet has.
        let mut key = RuleKey::zeroed();
        let (mut rules, table) = ask(&mut key, &to);
        if table == LOOPBACK || rules.verdict(table) == Verdict::Direct {
            return Some(());
        }
        maps::report(&mut socket.event, false);
        None
    }

    /// Shows the address that was asked for in place of the gateway's: resolvers drop a reply
    /// from anywhere else.
    #[inline(always)]
    fn restore(&self) -> Option<()> {
        let (config, seen) = (maps::config(), self.endpoint());
        let port = match seen.protocol {
            TCP => config.tcp_port,
            _ => config.udp_port,
        };
        if seen.port == port && seen.address.same(&seen.address.loopback()) {
            let asked = self.socket()?.event.origin.destination;
            if asked.port != 0 {
                self.rewrite(asked.address, asked.port);
            }
        } else if seen.address.is_loopback() {
            self.restore_port();
        }
        Some(())
    }

    #[inline(always)]
    fn restore_port(&self) -> Option<()> {
        ports::asked(&self.endpoint()).map(|port| self.set_port(port))
    }
}

macro_rules! hooks {
    ($($name:ident: $v6:literal, $method:ident, $otherwise:ident;)*) => {$(
        #[cgroup_sock_addr($name)]
        pub fn $name(context: SockAddrContext) -> i32 {
            Call::<$v6>(context.sock_addr).$method().map_or($otherwise, |()| ALLOW)
        }
    )*};
}

hooks! {
    bind4: false, bind, REFUSE;
    bind6: true, bind, REFUSE;
    getsockname4: false, restore_port, ALLOW;
    getsockname6: true, restore_port, ALLOW;
    connect4: false, connect, REFUSE;
    connect6: true, connect, REFUSE;
    sendmsg4: false, send, REFUSE;
    sendmsg6: true, send, REFUSE;
    recvmsg4: false, restore, ALLOW;
    recvmsg6: true, restore, ALLOW;
    getpeername4: false, restore, ALLOW;
    getpeername6: true, restore, ALLOW;
}

// Loaded only for debugging, after the others: logging would double their time in the verifier.

#[cgroup_sock_addr(connect4)]
pub fn debug_connect4(context: SockAddrContext) -> i32 {
    Call::<false>(context.sock_addr).log(&context)
}

#[cgroup_sock_addr(connect6)]
pub fn debug_connect6(context: SockAddrContext) -> i32 {
    Call::<true>(context.sock_addr).log(&context)
}
