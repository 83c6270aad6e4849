//! Small helpers that know nothing of attempts.

pub mod fs;
pub mod progress;
pub mod random;
pub mod runtime;
pub mod step;
pub mod sys;
pub mod text;
