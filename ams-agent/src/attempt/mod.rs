//! An attempt's life cycle. Start at `run`.

mod checks;
mod finish;
mod gc;
mod merge;
mod recover;
mod result;
mod run;
mod start;
mod stop;
mod summary;

pub use merge::MergeOptions;
pub use recover::Archive;
pub use run::{Request, run};
pub use stop::Latest;
