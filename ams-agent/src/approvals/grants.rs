//! Keeps a running attempt's rules in step with the operator's grants.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

use super::endpoint;
use super::requests::RequestError;
use crate::enforcer::client::{Filter, PrivateListener};
use crate::policy::{Effective, asker};
use crate::rules::{Rule, Rules, Target};
use crate::store::layout::StateDir;
use crate::store::ledger::{Asker, Ledger, LedgerError, Request, RequestId};
use crate::types::id::AttemptId;
use crate::types::secret::SecretSource;

/// A decision must reach the attempt within a second, also from another machine.
const POLL: Duration = Duration::from_millis(200);
const LEDGER_PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it stops it.
pub struct Grants {
    endpoint: String,
    _tasks: JoinSet<()>,
}

impl Grants {
    /// Grants are added to the rules that `rules` holds now. Standing ones are in when it returns.
    pub async fn open(
        effective: &Effective,
        attempt: &AttemptId,
        state: &StateDir,
        filter: Arc<dyn Filter>,
        rules: watch::Sender<Arc<Rules>>,
    ) -> anyhow::Result<Self> {
        let base = rules.borrow().clone();
        let shared = Arc::new(Shared {
            asker: asker(effective, Some(attempt)),
            state: state.clone(),
            url: effective.ledger.url.clone(),
            ledger: Mutex::new(None),
            settled: watch::Sender::default(),
            at_start: watch::Sender::new(base.clone()),
            base,
        });
        let (listener, grants) = tokio::join!(PrivateListener::open(filter), shared.grants());
        let listener = listener.context("the review gate cannot listen on loopback")?;
        let grants = grants?;
        if !grants.is_empty() {
            rules.send_replace(shared.widened(grants.iter()));
            shared.at_start.send_replace(rules.borrow().clone());
        }
        let endpoint = format!("http://{}", listener.address());
        let mut tasks = JoinSet::new();
        tasks.spawn(endpoint::serve(listener, shared.clone()));
        tasks.spawn(follow(shared, rules, ids(&grants)));
        Ok(Self {
            endpoint,
            _tasks: tasks,
        })
    }

    /// The value of `AMS_ENDPOINT`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }
}

pub(super) struct Shared {
    pub asker: Asker,
    pub base: Arc<Rules>,
    /// The grants that were published a whole poll ago, so that the kernel has them by now.
    pub settled: watch::Sender<BTreeSet<RequestId>>,
    /// The rules from which the gateway made the attempt's certificate authority.
    at_start: watch::Sender<Arc<Rules>>,
    state: StateDir,
    url: Option<SecretSource>,
    ledger: Mutex<Option<Ledger>>,
}

impl Shared {
    /// Runs `work` off the runtime's thread. After a fault, the ledger is opened afresh.
    pub async fn with_ledger<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Ledger, &Asker) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let shared = self.clone();
        let task = spawn_blocking(move || {
            let mut slot = shared.ledger.lock().unwrap_or_else(PoisonError::into_inner);
            let open = || Ledger::open(&shared.state, shared.url.as_ref());
            let ledger = slot.take().map_or_else(open, Ok)?;
            let result = work(&ledger, &shared.asker);
            if !matches!(result, Err(RequestError::Ledger(_))) {
                *slot = Some(ledger);
            }
            result
        });
        task.await
            .map_err(|error| LedgerError::Server(error.to_string()))?
    }

    async fn grants(self: &Arc<Self>) -> Result<Vec<Request>, RequestError> {
        self.with_ledger(|ledger, asker| Ok(ledger.grants(asker)?))
            .await
    }

    fn widened<'a>(&self, grants: impl Iterator<Item = &'a Request>) -> Arc<Rules> {
        let mut rules = Rules::clone(&self.base);
        grants.for_each(|grant| rules.allow(grant.rule.clone()));
        Arc::new(rules)
    }

    /// Methods and paths need a certificate, and the authority's names were fixed at the start.
    pub fn can_apply(&self, rule: &Rule) -> bool {
        let covers = |pattern: &Target| match rule.target() {
            Target::Name(name) => pattern.names(name),
            other => other == pattern,
        };
        rule.requests().is_none()
            || self
                .at_start
                .borrow()
                .inspected_patterns()
                .into_iter()
                .any(covers)
    }
}

fn ids(grants: &[Request]) -> BTreeSet<RequestId> {
    grants.iter().map(|grant| grant.id).collect()
}

async fn follow(
    shared: Arc<Shared>,
    rules: watch::Sender<Arc<Rules>>,
    mut published: BTreeSet<RequestId>,
) {
    loop {
        tokio::time::sleep(POLL).await;
        shared.settled.send_replace(published.clone());
        let grants = match tokio::time::timeout(LEDGER_PATIENCE, shared.grants()).await {
            Ok(Ok(grants)) => grants,
            // A revocation could go unseen, so no grant stands meanwhile.
            _ if published.is_empty() => continue,
            _ => {
                log::warn!(
                    "the ledger does not answer, so approved requests are suspended until it does"
                );
                Vec::new()
            }
        };
        if ids(&grants) != published {
            published = ids(&grants);
            rules.send_replace(shared.widened(grants.iter().filter(|g| shared.can_apply(&g.rule))));
        }
    }
}
