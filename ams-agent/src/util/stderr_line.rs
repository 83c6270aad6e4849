//! Keeps ams's messages out of the lines that a command writes to the same stream.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::sync::lock;

/// How long a message waits for the command to finish its line.
const TIMEOUT: Duration = Duration::from_millis(200);

#[derive(PartialEq)]
enum Line {
    Empty,
    Growing,
    /// Its writer has gone.
    Unfinished,
}

static LINE: Mutex<Line> = Mutex::new(Line::Empty);
static CHANGED: Condvar = Condvar::new();

/// Runs `write`, which sends the command's `bytes` to stderr.
pub fn pass<T>(bytes: &[u8], write: impl FnOnce() -> T) -> T {
    let mut line = lock(&LINE);
    *line = match bytes.last() {
        Some(b'\n') => Line::Empty,
        _ => Line::Growing,
    };
    CHANGED.notify_all();
    write()
}

/// The command will write no more.
pub fn leave() {
    let mut line = lock(&LINE);
    if *line == Line::Growing {
        *line = Line::Unfinished;
    }
    CHANGED.notify_all();
}

/// Runs `write`, which sends whole lines to stderr, with the text that has to go before them.
pub fn interject(write: impl FnOnce(&str)) {
    let waited = CHANGED.wait_timeout_while(lock(&LINE), TIMEOUT, |line| *line == Line::Growing);
    let (mut line, _) = waited.unwrap_or_else(PoisonError::into_inner);
    write(if *line == Line::Empty { "" } else { "\n" });
    *line = Line::Empty;
}
