//! One connection to the ledger, for the tasks and threads of a process.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};

use super::{Ledger, LedgerError};

#[derive(Clone)]
pub struct SharedLedger(Arc<Mutex<Ledger>>);

impl SharedLedger {
    pub fn new(ledger: Ledger) -> Self {
        Self(Arc::new(Mutex::new(ledger)))
    }

    /// For a thread that may block, which a runtime's own may not.
    pub fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.blocking_lock()
    }

    /// Runs `work` off the runtime's thread. Callers that wait for their turn take no thread.
    pub async fn run<T: Send + 'static, E: From<LedgerError> + Send + 'static>(
        &self,
        work: impl FnOnce(&Ledger) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let ledger = self.0.clone().lock_owned().await;
        let done = tokio::task::spawn_blocking(move || work(&ledger)).await;
        done.map_err(|error| LedgerError::Server(error.to_string()))?
    }
}
