//! The parts of a policy that other modules consume, as plain types.
