//! One page that shows a reviewer what an attempt did.
//!
//! The page has no script and loads nothing, so that opening it is no way out for the attempt.

pub mod commands;
mod destinations;
pub mod diff;
pub mod output;
pub mod page;
mod text;
pub mod timeline;
mod verdict;

pub use destinations::Destinations;
pub use verdict::OverallVerdict;
