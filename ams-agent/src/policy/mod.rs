//! The operator's policy: parse and merge.
