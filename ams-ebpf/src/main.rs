//! The kernel programs. Each attempt has its own copy, with its own maps, on its own cgroup.
//!
//! `socket` refuses exotic sockets and marks the rest as the attempt's. `address` judges and
//! redirects destinations as a program names them. `packet` is the backstop: it judges what is
//! really sent and received, so nothing depends on `address` having run. `ports` moves a port
//! that is taken.
#![no_std]
#![no_main]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch))]

mod address;
mod judge;
mod maps;
mod packet;
mod ports;
mod socket;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier rejects a program that can reach this loop, so none that loads can panic.
    loop {}
}

// Some of the helpers are only offered to programs under a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
