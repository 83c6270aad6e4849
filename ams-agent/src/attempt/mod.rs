//! An attempt's life. This is the only module that knows all the others; start at `life`.

mod aside;
mod console;
pub mod doctor;
pub mod fork;
pub mod identity;
mod journal;
pub mod keeping;
mod life;
mod result;
pub mod review;
mod sandbox;
mod surroundings;
mod watch;

pub use aside::{Gate, new_token, reclaim_cgroup, run_gate};
pub use life::{Request, run};
pub use surroundings::Places;
pub use watch::FAILED;

/// One thread does all the waiting, and is the parent of every confined child.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

/// Says why ams itself failed, and gives the exit code for that.
pub fn failure(error: anyhow::Error) -> u8 {
    crate::model::text::say(format_args!("{error:#}"));
    FAILED
}
