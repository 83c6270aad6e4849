//! End-to-end tests: host.
