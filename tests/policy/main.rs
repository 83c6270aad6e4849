//! Policies, presets and the review gate.

mod acknowledgements;
mod agents;
mod bad_input;
mod commands;
mod learning;
mod loopover;
mod own_presets;
mod pasted;
mod registries;
mod repository;
mod requirement;
mod review;
mod sections;
mod support;
