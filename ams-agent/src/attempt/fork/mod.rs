//! An attempt's database fork.
