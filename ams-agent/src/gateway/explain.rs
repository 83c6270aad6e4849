//! Puts names and reasons to the kernel's decisions.

use ams_ebpf_common::{TCP, UDP};

use super::addresses::Addresses;
use crate::rules::{Decision, Host, Rules};
use crate::types::event::{Event, Protocol, Verdict};

pub fn explain(kernel: &ams_ebpf_common::Event, rules: &Rules, addresses: &Addresses) -> Event {
    let (destination, process) = (kernel.origin.destination, &kernel.origin.process);
    let (address, port) = (destination.socket().ip(), destination.port);
    let protocol = match destination.protocol {
        TCP => Protocol::Tcp,
        UDP => Protocol::Udp,
        _ => Protocol::Other,
    };
    let by_address = rules.decide(&Host::Address(address), port, protocol);
    if protocol == Protocol::Other {
        let host = match destination.protocol {
            1 | 58 => "ICMP".to_owned(),
            number => format!("IP protocol {number}"),
        };
        return by_address.fill(Event::now(Verdict::Refused, host, None, protocol).by(process));
    }

    let allowed = kernel.allowed != 0;
    let by_name = |name| match addresses.stood_for(address) {
        Some(_) => rules.decide(&Host::Name(name), port, protocol),
        None => rules.decide_resolved(&name, address, port, protocol),
    };
    // The hosts file gives loopback many names, none of which a rule can use.
    let names = addresses.names_of(address).into_iter();
    let mut readings: Vec<_> = (names.filter(|_| !address.is_loopback()))
        .map(|name| (name.to_string(), by_name(name)))
        .collect();
    readings.push((address.to_string(), by_address));
    let agreeing = readings.iter().position(|(_, d)| d.passes() == allowed);
    let (host, mut decision) = readings.swap_remove(agreeing.unwrap_or(0));
    if decision.passes() != allowed {
        decision = overruled(allowed);
    }
    decision.fill(Event {
        address: Some(address),
        ..Event::now(Verdict::Refused, host, Some(port), protocol).by(process)
    })
}

/// The kernel also knows the attempt's own listeners, and the rules may have changed since.
fn overruled(allowed: bool) -> Decision {
    let (verdict, reason) = match allowed {
        true => (Verdict::Allowed, ""),
        false => (Verdict::Refused, "the address was closed at that moment"),
    };
    Decision {
        verdict,
        rule: None,
        reason: reason.to_owned(),
        remedy: None,
    }
}
