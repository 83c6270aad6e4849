//! Ends grants that their supervisor can no longer end.
//!
//! The kernel's map does not know which entries are granted. So while there are grants, the kernel is
//! told when to close the whole network, and that moment is put off for as long as they are kept up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::enforcer::client::Filter;
use crate::store::ledger::Request;

/// The network closes if grants go unconfirmed for this long, since one may have been revoked.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(10);
/// It also closes if a grant that has run out is still there after this long.
const REMOVE_TIMEOUT: Duration = Duration::from_secs(1);

/// When the kernel closes the network, if ever.
pub struct Closing {
    filter: Arc<dyn Filter>,
    at: Option<Instant>,
}

impl Closing {
    pub fn new(filter: Arc<dyn Filter>) -> Self {
        Self { filter, at: None }
    }

    pub fn is_set(&self) -> bool {
        self.at.is_some()
    }

    /// For grants that the ledger has just confirmed.
    pub fn due(grants: &[Request]) -> Option<Instant> {
        let ends = grants.iter().filter_map(Request::time_left);
        let left = ends.map(|left| left.saturating_add(REMOVE_TIMEOUT));
        let left = left.fold(CONFIRM_TIMEOUT, Duration::min);
        (!grants.is_empty()).then(|| Instant::now() + left)
    }

    pub async fn set(&mut self, at: Option<Instant>) -> Result<()> {
        if at != self.at {
            let left = at.map(|at| at.saturating_duration_since(Instant::now()));
            self.filter.close_after(left).await?;
            self.at = at;
        }
        Ok(())
    }

    pub async fn bring_forward(&mut self, to: Option<Instant>) -> Result<()> {
        self.set(self.at.into_iter().chain(to).min()).await
    }
}
