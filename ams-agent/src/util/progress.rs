//! ReportMode the user about slow steps.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_secs(1);
const THEN_EVERY: Duration = Duration::from_secs(10);

/// Runs `work`, and says what it is `doing` once that has taken a second.
pub fn with_progress<T>(doing: &str, quiet: bool, work: impl FnOnce() -> T) -> T {
    if quiet {
        return work();
    }
    let started = Instant::now();
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        // Without a thread there is no progress, but the work is still done.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let mut pause = FIRST;
            while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                log::info!("{doing} ({}s so far)", started.elapsed().as_secs());
                pause = THEN_EVERY;
            }
        });
        work()
    })
}
