//! What the child does to itself before exec.
