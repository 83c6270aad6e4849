//! The cable between the lab's two sides.

use std::fs;
use std::os::fd::AsRawFd;

use crate::hosts::{CLIENT, CLIENT6, RESOLVER, SILENT6};
use crate::{Lab, Side};

const ROUTER: &str = "198.51.100.1";
const ROUTER6: &str = "2001:db8::1";
const CLIENT_MAC: &str = "02:00:00:00:00:02";
const ROUTER_MAC: &str = "02:00:00:00:00:01";

impl Lab {
    pub(crate) fn connect_sides(&self) {
        let server = self.namespaces.network(Side::Server).as_raw_fd();
        let server = format!("/proc/{}/fd/{server}", std::process::id());
        // With equal indexes the kernel takes up to a second to notice the link. Fixed
        // neighbours spare the first packet a like wait.
        self.configure(
            Side::Client,
            format!(
                "link set lo up
                 link add eth0 index 10 address {CLIENT_MAC} type veth \
                   peer name eth0 index 11 address {ROUTER_MAC} netns {server}
                 link set eth0 up
                 address add {CLIENT}/32 dev eth0
                 address add {CLIENT6}/128 dev eth0 nodad
                 neighbour add {ROUTER} lladdr {ROUTER_MAC} dev eth0
                 neighbour add {ROUTER6} lladdr {ROUTER_MAC} dev eth0
                 route add 198.51.100.0/24 via {ROUTER} dev eth0 onlink
                 route add 203.0.113.0/24 via {ROUTER} dev eth0 onlink
                 route add 2001:db8::/32 via {ROUTER6} dev eth0 onlink\n"
            ),
        );
        self.configure(
            Side::Server,
            format!(
                "link set lo up
                 link set eth0 up
                 address add {ROUTER}/32 dev eth0
                 address add {RESOLVER}/32 dev eth0
                 address add {ROUTER6}/128 dev eth0 nodad
                 neighbour add {CLIENT} lladdr {CLIENT_MAC} dev eth0
                 neighbour add {CLIENT6} lladdr {CLIENT_MAC} dev eth0
                 route add local 198.51.100.0/24 dev lo
                 route add local 203.0.113.0/24 dev lo
                 route add local 2001:db8::/32 dev lo
                 route add {CLIENT}/32 dev eth0 table local
                 route add {CLIENT6}/128 dev eth0 table local
                 route add blackhole {SILENT6}/128 table local\n"
            ),
        );
        // IPv6, unlike IPv4, does not bind to an address that is local only by a route.
        self.on(Side::Server, || {
            fs::write("/proc/sys/net/ipv6/ip_nonlocal_bind", "1").unwrap();
        });
    }

    fn configure(&self, side: Side, commands: String) {
        let ip = self.daemon(side, "ip").args(["-batch", "-"]);
        ip.stdin(commands).run().ok();
    }
}
