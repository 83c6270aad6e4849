//! All that runs as root, and the protocol to it.
