//! What a provider hands back for a new fork.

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
    /// Whether the parent needs connections of the same server.
    pub shares_server: bool,
    pub notices: Vec<String>,
}
