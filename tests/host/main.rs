//! The host agent, its HTTP API, wrappers, containers and packages.

mod api;
mod bad_requests;
mod containers;
mod docker;
mod engine;
mod installs;
mod limits;
mod operation;
mod products;
mod reloading;
mod server;
mod shared_ledger;
mod shims;
mod socket;
mod systemd;
mod tenants;
