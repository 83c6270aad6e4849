//! The policy in force for an attempt, and the review gate that widens it.
