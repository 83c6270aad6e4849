//! End-to-end tests: secrets.
