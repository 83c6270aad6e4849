//! Whom a fork is for, and where its files go.

use std::path::Path;

use super::ForkFiles;
use crate::types::id::AttemptId;

pub struct ForkContext<'a> {
    pub id: &'a AttemptId,
    pub state: &'a Path,
    pub tenant: Option<&'a str>,
    /// The caller's checkout or directory, where a relative `path` starts.
    pub checkout: &'a Path,
    pub files: ForkFiles,
}
