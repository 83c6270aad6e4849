//! The async runtime.

use std::io;

use tokio::runtime::{Builder, Runtime};

/// One thread does all the waiting, so nothing that it runs may block.
pub fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// Runs `work` on a runtime of its own.
pub fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = runtime()?;
    let done = runtime.block_on(work);
    // Dropping it would wait for calls that have been given up on.
    runtime.shutdown_background();
    Ok(done)
}
