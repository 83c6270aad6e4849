//! End-to-end tests: boundary.
