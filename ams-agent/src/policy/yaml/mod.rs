//! YAML as people save it, read into types with the line of every fault.

mod hints;
mod read;
mod text;
mod tree;

pub use read::{Located, field, read};
pub use text::{MAX_BYTES, decode};
pub use tree::{Entry, Node, Value, parse};
