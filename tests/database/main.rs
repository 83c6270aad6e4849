//! Database forks, against a real PostgreSQL and real clients.

mod chains;
mod cloud;
mod faults;
mod forks;
mod gate;
mod live;
mod neon;
mod protection;
mod review;
mod shop;
mod tls;
mod tools;
