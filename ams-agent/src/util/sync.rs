//! Locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so it suits only locks whose holders never leave the data half-changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
