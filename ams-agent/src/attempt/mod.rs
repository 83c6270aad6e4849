//! An attempt's life, in order.

pub mod fork;
pub mod keeping;
pub mod review;
