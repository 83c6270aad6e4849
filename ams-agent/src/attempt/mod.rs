//! An attempt's life cycle. `run` has it in order.

mod catalog;
mod chain;
mod checks;
mod chores;
mod discard;
mod files;
mod finish;
mod gc;
mod handle;
mod merge;
mod parent;
mod recover;
mod result;
mod review;
mod run;
mod save;
mod schema_gate;
mod scratch;
mod session;
mod space;
mod spec;
mod start;
mod stop;
mod summary;
mod upkeep;

pub use catalog::{Catalog, Latest, Remarks};
pub use chain::still_open;
pub use discard::discard;
pub use files::check_file;
pub use gc::collect;
pub use merge::{MergeOptions, merge};
pub use review::Review;
pub use run::{Audience, run};
pub use spec::{Continuing, RunSpec, Started};
pub use stop::stop;
pub use upkeep::KEEP_FOR;
