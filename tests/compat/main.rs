//! End-to-end tests: today's binary against every frozen release. See docs/internals/compatibility.md.

mod damaged;
mod interface;
mod losses;
mod running;
mod stored;
mod support;
