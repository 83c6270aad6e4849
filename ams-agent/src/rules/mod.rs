//! Network rules, and what they decide. Pure: no I/O and no clock.

mod decision;
mod entries;
mod error;
mod foreign;
mod host;
mod index;
mod list;
mod parse;
mod reach;
mod request;
mod rule;
mod secret;
mod set;
mod suffix;
#[cfg(test)]
mod tests;

pub use decision::Decision;
pub use error::RuleError;
pub use host::{Host, HostName};
pub use list::split;
pub use parse::{Alias, Destination};
pub use reach::Reach;
pub use request::Requests;
pub use rule::{Ports, Rule, Target, WEB_PORTS};
pub use secret::{BrokeredSecret, SecretValue, Secrets};
pub use set::Rules;
