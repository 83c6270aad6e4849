//! End-to-end tests: attempts.
