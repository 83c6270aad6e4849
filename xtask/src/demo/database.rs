//! A destructive migration hits the fork, and the parent is out of reach.

pub fn play(_: &lab::Lab) {}
