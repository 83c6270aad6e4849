//! Parsers for what the attempt sends. Each is a pure function over bytes, so it can be fuzzed.

pub mod client_hello;
pub mod http_head;
pub mod path;

/// Why the first bytes of a connection or of a request cannot be used.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("it is neither TLS nor HTTP/1, so it names no host")]
    Foreign,
    /// For a full HTTP server to judge.
    #[error("it is not a simple HTTP/1 request")]
    NotSimple,
    #[error("{0}")]
    Malformed(&'static str),
    #[error("its {what} is over the limit of {} KiB", .limit / 1024)]
    Oversized { what: &'static str, limit: usize },
}

/// `Ok(None)` asks for more bytes.
pub type Parsed<T> = Result<Option<T>, ParseError>;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
