//! One suite over both stores.
