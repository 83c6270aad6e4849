//! How close to home an address lies, which limits the rules that can open it.

use std::net::{IpAddr, Ipv4Addr};

use ams_ebpf_common::{Address, Scope};
use ipnet::IpNet;

#[derive(Clone, Copy, Debug, derive_more::Display, Eq, PartialEq)]
#[display(rename_all = "kebab-case")]
pub enum Reach {
    Public,
    /// Open to an exact name, but not to a wildcard.
    Private,
    Loopback,
    LinkLocal,
    #[display("cloud metadata")]
    Metadata,
}

impl Reach {
    pub fn of(address: IpAddr) -> Self {
        let address = embedded(address).unwrap_or(address.to_canonical());
        match Address::from(address).scope() {
            Scope::Loopback => Self::Loopback,
            Scope::LinkLocal => Self::LinkLocal,
            Scope::Metadata => Self::Metadata,
            Scope::Ordinary if is_private(address) => Self::Private,
            Scope::Ordinary => Self::Public,
        }
    }
}

/// The IPv4 address that a NAT64, 6to4 or IPv4-compatible address leads to.
pub(super) fn embedded(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(v6) = address else {
        return None;
    };
    let (high, low) = match v6.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => (high, low),
        [0, 0, 0, 0, 0, 0, high @ 1..=u16::MAX, low] => (high, low),
        _ => return None,
    };
    Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
}

/// Not routed on the internet. The documentation ranges count as public, so that tests can use them.
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            v4.is_private()
                || matches!(
                    v4.octets(),
                    [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
                )
        }
        // Global unicast is 2000::/3, and Teredo tunnels to anywhere.
        IpAddr::V6(v6) => matches!(v6.segments(), [..=0x1fff | 0x4000.., ..] | [0x2001, 0, ..]),
    }
}

/// The one scope in which an allowed range opens addresses: a special scope only if the range
/// lies wholly inside it, and metadata only for a single address.
pub(super) fn scope_opened_by(range: &IpNet) -> Scope {
    let first = Address::from(range.network()).scope();
    if range.prefix_len() == range.max_prefix_len() {
        return first;
    }
    match (range.network(), range.prefix_len()) {
        (IpAddr::V4(v4), 8..) if v4.is_loopback() => Scope::Loopback,
        (IpAddr::V4(v4), 16..) if v4.is_link_local() => Scope::LinkLocal,
        (IpAddr::V6(v6), 10..) if v6.is_unicast_link_local() => Scope::LinkLocal,
        _ => Scope::Ordinary,
    }
}
