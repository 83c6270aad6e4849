//! The HTTP API for tenants.
