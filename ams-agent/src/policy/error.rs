//! What can be wrong with a policy, and its limits.

use std::io;
use std::path::PathBuf;

/// Each rule takes up to two of the kernel map's entries, and lookups need room too.
pub const MAX_RULES: usize = 50_000;
pub const MAX_BYTES: usize = 4 << 20;
pub const MAX_DEPTH: usize = 32;
pub const MAX_ALIASES: usize = 1000;
/// These two count with every alias written out.
pub const MAX_VALUES: usize = 500_000;
pub const MAX_TEXT: usize = 4 * MAX_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("the policy {0} cannot be read: {1}; check the path, or write one with `ams init`")]
    Unreadable(PathBuf, io::Error),
    #[error("{file}:{line}: {problem}")]
    Invalid {
        file: PathBuf,
        line: usize,
        problem: String,
    },
    #[error("{flag}: {problem}")]
    Flag { flag: String, problem: String },
    #[error("the policy has no tenant {0:?}: add it under server.tenants")]
    NoSuchTenant(String),
    #[error("the policy and the options give over {MAX_RULES} rules: use ranges and wildcards")]
    TooManyRules,
}

/// A problem and its fix, before it is known which file they are in.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Fault {
    pub line: Option<usize>,
    pub problem: String,
}

impl Fault {
    pub fn at(line: usize, problem: impl ToString) -> Self {
        Self {
            line: Some(line),
            problem: problem.to_string(),
        }
    }

    pub fn in_file(self, file: impl Into<PathBuf>) -> PolicyError {
        PolicyError::Invalid {
            file: file.into(),
            line: self.line.unwrap_or(1),
            problem: self.problem,
        }
    }
}

/// The fix for a word that is none of `known`.
pub fn choices(word: &str, known: &[&str]) -> String {
    let word = word.to_lowercase();
    let scored = known
        .iter()
        .map(|k| (strsim::normalized_damerau_levenshtein(&word, k), k));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((0.6.., closest)) => format!("did you mean `{closest}`?"),
        _ => format!("use one of {}", known.join(", ")),
    }
}
