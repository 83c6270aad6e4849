//! Small helpers that know nothing of attempts.

pub mod credentials;
pub mod failpoint;
pub mod follow;
pub mod fs;
pub mod http;
pub mod links;
pub mod literals;
pub mod open_files;
pub mod outside;
pub mod parallel;
pub mod path;
pub mod progress;
pub mod random;
pub mod runtime;
pub mod small_files;
pub mod stderr_line;
pub mod stream;
pub mod sync;
pub mod sys;
pub mod text;
pub mod tls;
