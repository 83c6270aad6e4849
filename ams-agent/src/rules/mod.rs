//! Network rules, and what they decide.
