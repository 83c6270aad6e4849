//! What can be wrong with a rule.

pub(super) const MAX_RULE: usize = 4096;
pub(super) const MAX_PATH: usize = 1024;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum RuleError {
    #[error("the rule is empty: name a host, such as api.example.com")]
    Empty,
    #[error("the rule is longer than {MAX_RULE} bytes: split it")]
    TooLong,
    #[error(
        "{0:?} is not a host name: use letters, digits, '-' and dots, as in api.example.com, \
         and one host for each rule"
    )]
    Name(String),
    #[error(
        "{0:?} is not an address or range: write 203.0.113.7, 203.0.113.0/24 or \
         [2001:db8::1]:443"
    )]
    Address(String),
    #[error("{0:?} is not a port: use one number from 1 to 65535, or * for all")]
    Port(String),
    #[error("{0:?} misplaces the wildcard: it stands first, before a domain, as in *.example.com")]
    Wildcard(String),
    #[error(
        "*.{0} is a wildcard over a public suffix, where anyone can get a name: \
         name the host, or a domain beneath it, as in *.example.{0}"
    )]
    PublicSuffix(String),
    #[error("{0:?} needs a port, as in {0}:123")]
    NeedsPort(String),
    #[error("{0:?} is not an HTTP method: use GET, HEAD, POST, PUT, PATCH, DELETE or the like")]
    Method(String),
    #[error(
        "{0:?} is not a path pattern: start with /, use * within a segment and ** for whole \
         segments, and leave out queries and dot segments, as in /repos/acme/**"
    )]
    Path(String),
    #[error("a path is longer than {MAX_PATH} bytes once percent-encoded: shorten it with * or **")]
    PathTooLong,
    #[error(
        "requests to {0} cannot be inspected: methods, paths and secrets need a host name other \
         than localhost, and at most one TCP port"
    )]
    NotInspectable(String),
    #[error("{0:?} is not one rule: give each host its own entry, or its own --allow")]
    Several(String),
    #[error("{0:?} is a pattern: name one destination, such as api.example.com:443")]
    NotOneDestination(String),
}
