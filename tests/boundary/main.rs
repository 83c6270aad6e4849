//! End-to-end tests: what an attempt can reach besides the network, and that ordinary work goes on.

mod ci;
mod control;
mod crashes;
mod doctor;
mod files;
mod grants;
mod init;
mod joining;
mod manual;
mod processes;
mod projects;
mod sockets;
mod support;
mod terminal;
mod watching;
mod weaker;
