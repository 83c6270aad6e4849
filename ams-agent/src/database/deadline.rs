//! Waiting that ends.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Each copy backs off by itself, so pass a copy to each loop.
#[derive(Clone, Copy)]
pub struct Deadline {
    limit: Duration,
    at: Instant,
    pause: Duration,
}

impl Deadline {
    pub fn new(limit: Duration) -> Self {
        let limit = limit.min(Duration::from_secs(24 * 60 * 60));
        Self {
            limit,
            at: Instant::now() + limit,
            pause: FIRST_PAUSE,
        }
    }

    pub fn left(&self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// Waits before the next try, or fails with `cause` if no time would be left for one.
    pub async fn pause(&mut self, at_least: Duration, cause: impl Display) -> Result<(), Error> {
        // Jitter keeps attempts that started together from retrying together.
        let jitter = getrandom::u32().unwrap_or_default() % 256;
        let pause = (self.pause / 2 + self.pause * jitter / 256).max(at_least);
        if pause >= self.left() {
            return Err(Error::NotReady(self.limit, cause.to_string()));
        }
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        sleep(pause).await;
        Ok(())
    }

    pub async fn bound<T>(
        &self,
        doing: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let late = |_| Error::NotReady(self.limit, format!("still {doing}"));
        timeout_at(self.at, work).await.map_err(late)?
    }
}
