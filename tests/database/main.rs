//! End-to-end tests: database.
