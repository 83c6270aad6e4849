//! Database forks, against a real PostgreSQL and real clients.

mod chains;
mod cloud;
mod faults;
mod findings;
mod forks;
mod gate;
mod live;
mod local;
mod masks;
mod merging;
mod neon;
mod protection;
mod review;
mod roles;
mod serverless;
mod sharing;
mod shell;
mod shop;
mod sqlite;
mod tls;
mod tools;
