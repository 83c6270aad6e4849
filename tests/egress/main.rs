//! The network boundary, tried with real clients on the real kernel.

mod agreement;
mod asking;
mod bad_input;
mod clients;
mod failures;
mod floods;
mod handshakes;
mod lab_itself;
mod loopback;
mod messages;
mod packets;
mod ports;
mod process;
mod relay;
mod resolvers;
mod roaming;
mod support;
