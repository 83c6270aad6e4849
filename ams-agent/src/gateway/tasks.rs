//! Tasks that end together.

use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Clone, Default)]
pub struct Tasks(CancellationToken);

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }

    /// Ends them all when it is dropped.
    pub fn guard(&self) -> DropGuard {
        self.0.clone().drop_guard()
    }
}
