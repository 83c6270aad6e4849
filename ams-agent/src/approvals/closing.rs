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

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_network_closes_after_the_first_end_or_when_grants_go_unconfirmed() {
        let grant = |end: Option<&str>| -> Request {
            from_value(json!({
                "id": "r1", "rule": "api.test", "reason": "", "risk": "", "status": "approved",
                "requested_at": "2000-01-01T00:00:00Z", "expires_at": end, "decisions": [],
            }))
            .unwrap()
        };
        let (ended, distant) = (Some("2000-01-02T00:00:00Z"), Some("9000-01-01T00:00:00Z"));
        assert_eq!(Closing::due(&[]), None);
        for (ends, left) in [
            ([None, None], CONFIRM_TIMEOUT),
            ([None, distant], CONFIRM_TIMEOUT),
            ([distant, ended], REMOVE_TIMEOUT),
        ] {
            let before = Instant::now();
            let due = Closing::due(&ends.map(grant)).unwrap();
            assert!(
                (before..=Instant::now()).contains(&(due - left)),
                "{ends:?}"
            );
        }
    }
}
