//! Database forks, against a real PostgreSQL and real clients.

mod chains;
mod cloud;
mod faults;
mod findings;
mod forks;
mod gate;
mod live;
mod merging;
mod neon;
mod protection;
mod review;
mod sharing;
mod shop;
mod tls;
mod tools;
