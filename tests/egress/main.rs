//! End-to-end tests: egress.
