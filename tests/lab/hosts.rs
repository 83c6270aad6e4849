//! The addresses that every lab has.

pub const CLIENT: &str = "198.51.100.2";
pub const CLIENT6: &str = "2001:db8::2";
pub const RESOLVER: &str = "198.51.100.53";
pub const API: &str = "198.51.100.10";
pub const API6: &str = "2001:db8::10";
pub const OTHER: &str = "198.51.100.99";
pub const OTHER6: &str = "2001:db8::99";
pub const GIT: &str = "198.51.100.22";
pub const GIT6: &str = "2001:db8::22";
/// Swallows every packet.
pub const SILENT6: &str = "2001:db8::11";

/// The names that [`Lab::web`](crate::Lab::web) serves.
pub const SITES: &[(&str, &[&str])] = &[
    ("api.test", &[API, API6]),
    // A neighbour on the same addresses, as on a CDN.
    ("shared.test", &[API, API6]),
    ("other.test", &[OTHER, OTHER6]),
    ("dual.test", &["198.51.100.11", SILENT6]),
    ("h3.test", &["198.51.100.12"]),
    ("dl.test", &["198.51.100.14"]),
    ("assets.cdn.test", &["203.0.113.20"]),
    ("git.test", &[GIT, GIT6]),
    ("npm.test", &["198.51.100.30", "2001:db8::30"]),
    ("pypi.test", &["198.51.100.31", "2001:db8::31"]),
    ("files.pypi.test", &["198.51.100.32", "2001:db8::32"]),
];

/// Names that resolve, for servers that a test starts itself.
pub const VACANT: &[(&str, &[&str])] = &[
    ("cache.test", &["198.51.100.13", "2001:db8::13"]),
    ("db.test", &["198.51.100.40"]),
    ("db-pooler.test", &["198.51.100.41"]),
    ("proxy.corp.test", &["203.0.113.30"]),
];
