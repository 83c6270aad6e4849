//! Requests for rules, the operator's grants, and the endpoint inside an attempt.

mod client;
mod endpoint;
mod grants;
mod requests;

pub use client::Endpoint;
pub use grants::Grants;
pub use requests::{Answer, RequestError, answer, checked, file, file_remote};
