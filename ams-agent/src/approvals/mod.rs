//! Requests for rules, the operator's grants, and the endpoint inside an attempt.

mod advice;
mod announce;
mod client;
mod closing;
mod endpoint;
mod grants;
mod questions;
mod requests;

pub use advice::{explanation, how_to_ask};
pub use announce::announce;
pub use client::Endpoint;
pub use endpoint::serve;
pub use grants::Grants;
pub use questions::Questions;
pub use requests::{Answer, RequestError, answer, checked, file};
