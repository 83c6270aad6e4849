//! DNS, relay, upstream proxy and TLS inspection.
