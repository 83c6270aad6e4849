//! The network boundary, tried with real clients on the real kernel.

mod lab_itself;
