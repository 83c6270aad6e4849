//! The guarantees.
