//! What a reviewer sees of an attempt: one page, or Markdown for a pull request.
//!
//! Neither has a script or loads anything, so that opening it is no way out for the attempt.

mod commands;
mod destinations;
mod diff;
mod forms;
mod lists;
mod markdown;
mod output;
mod page;
mod text;
mod timeline;
mod verdict;

pub use forms::{Report, Sources};
