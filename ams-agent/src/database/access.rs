//! What a provider hands back for a new fork.

use super::Label;
use crate::postgres::Url;

/// The way into a fork. It stays with the supervisor.
pub struct ForkAccess {
    /// What the gate logs in with.
    pub login: Url,
    /// The role that owns the fork, and whatever databases the attempt creates.
    pub owner: String,
    /// May create databases for `owner`.
    pub admin: Url,
    /// The name of the parent database.
    pub parent: String,
    /// The ids of databases that `owner` had before the attempt.
    pub inherited: Vec<String>,
    pub hosting: Hosting,
    pub notices: Vec<String>,
}

/// Whose server the fork is on.
#[derive(Clone, PartialEq)]
pub enum Hosting {
    /// The parent's, which needs some of its connections.
    BesideParent,
    Branch,
    /// The attempt's own, where a client is the role that it names.
    Own {
        /// The user of the parent's URL, and the role that a pooler makes of it.
        alias: (String, String),
        /// Every client is then the role of `login`.
        is_read_only: bool,
    },
}

impl ForkAccess {
    pub fn is_own_server(&self) -> bool {
        matches!(self.hosting, Hosting::Own { .. })
    }

    /// The name of the empty database that migration tools compare with.
    pub fn shadow(&self, label: &Label) -> String {
        // A checkpoint would otherwise gain one with each attempt.
        if self.is_own_server() {
            "ams_shadow".to_owned()
        } else {
            label.shadow()
        }
    }
}
