//! The lab: hosts, servers and scratch directories that a test makes for itself.
