//! Keeps a running sandbox's rules in step with the operator's grants.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::{Mutex, Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::closing::Closing;
use crate::enforcer::client::Filter;
use crate::gateway::{Gateway, GatewayError};
use crate::rules::{Rule, Rules, Target};
use crate::store::ledger::{Asker, Notices, Request, RequestId, SharedLedger};

/// On a shared ledger, whoever changes a grant sends a name for that change here.
pub(super) const CHANGES: &str = "ams_grants";
/// Each attempt then sends that name and its own id here, once the change is in force.
pub(super) const IN_FORCE: &str = "ams_grants_in_force";
/// While a lost announcement could matter, the ledger is also read this often.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const LEDGER_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Grants {
    pub(super) ledger: SharedLedger,
    pub(super) asker: Asker,
    /// `None` until the gateway starts.
    applied: Arc<Mutex<Option<Applied>>>,
    /// Tells [`follow`] that it may have to look sooner.
    changed: Notify,
    /// Told each time that the ledger has been read, which follows every answer.
    pub(super) synced: watch::Sender<()>,
}

struct Applied {
    gateway: Weak<Gateway>,
    closing: Closing,
    /// The rules without any grant.
    base: Arc<Rules>,
    /// The rules from which the gateway made the attempt's certificate authority.
    at_start: Arc<Rules>,
    grants: Vec<Request>,
    /// False while the gateway may have other grants than these.
    is_in_force: bool,
    is_suspended: bool,
}

impl Grants {
    pub fn new(ledger: SharedLedger, asker: Asker) -> Arc<Self> {
        Arc::new(Self {
            ledger,
            asker,
            applied: Arc::default(),
            changed: Notify::new(),
            synced: watch::Sender::new(()),
        })
    }

    /// Starts a gateway with the standing grants added to `base`, and keeps it in step.
    pub async fn start(
        self: &Arc<Self>,
        base: Arc<Rules>,
        filter: Arc<dyn Filter>,
        start_gateway: impl AsyncFnOnce(Arc<Rules>) -> Result<Arc<Gateway>>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Arc<Gateway>> {
        // Held from before the ledger is read, so that no change is acknowledged and then missed.
        let mut applied = self.applied.lock().await;
        let asker = self.asker.clone();
        let read = self
            .ledger
            .run(move |ledger| anyhow::Ok((ledger.listen(CHANGES)?, ledger.grants(&asker)?)));
        let (notices, grants) = read.await?;
        let mut closing = Closing::new(filter);
        closing.set(Closing::due(&grants)).await?;
        let at_start = widened(&base, grants.iter());
        let gateway = start_gateway(at_start.clone()).await?;
        *applied = Some(Applied {
            gateway: Arc::downgrade(&gateway),
            closing,
            base,
            at_start,
            grants,
            is_in_force: true,
            is_suspended: false,
        });
        tasks.spawn(follow(self.clone(), notices));
        Ok(gateway)
    }

    /// Returns once the grants that the ledger has now are in force, with their ids.
    pub async fn sync(self: &Arc<Self>) -> Result<Vec<RequestId>> {
        let (grants, mut applied) = (self.clone(), self.applied.clone().lock_owned().await);
        // A task of its own: a caller that hangs up must not leave the kernel's map half changed.
        let apply = async move {
            let in_force = grants.apply(applied.as_mut()).await;
            grants.synced.send_replace(());
            in_force
        };
        tokio::spawn(apply).await?
    }

    async fn apply(&self, applied: Option<&mut Applied>) -> Result<Vec<RequestId>> {
        let Some((gateway, applied)) = applied.and_then(|a| Some((a.gateway.upgrade()?, a))) else {
            return Ok(Vec::new());
        };
        self.changed.notify_one();
        let asker = self.asker.clone();
        let read = timeout(
            LEDGER_TIMEOUT,
            self.ledger.run(move |ledger| ledger.grants(&asker)),
        )
        .await;
        let read = read.ok().and_then(Result::ok);
        applied.is_suspended = read.is_none();
        if applied.is_suspended && !applied.grants.is_empty() {
            log::warn!(
                "the ledger does not answer, so approved requests are suspended until it does"
            );
        }
        // A revocation could go unseen, so no grant stands meanwhile.
        let grants = read.unwrap_or_default();
        let due = Closing::due(&grants);
        let (was_in_force, is_same) = (applied.is_in_force, ids(&grants) == ids(&applied.grants));
        (applied.grants, applied.is_in_force) = (grants, was_in_force && is_same);
        if !applied.is_in_force {
            // It is put off only once the old grants are gone.
            applied.closing.bring_forward(due).await?;
            let usable = applied
                .grants
                .iter()
                .filter(|grant| applied.can_apply(&grant.rule));
            let set = gateway.set_rules(widened(&applied.base, usable)).await;
            if let (Err(error), true) = (&set, was_in_force) {
                log::warn!("changed rules are not all in force, and are tried again: {error}");
            }
            if set.as_ref().is_err_and(GatewayError::is_full) {
                applied.closing.set(due).await?;
            }
            set?;
            applied.is_in_force = true;
        }
        applied.closing.set(due).await?;
        match applied.is_suspended {
            true => Err(anyhow!(
                "it cannot read the ledger, and has suspended all its grants"
            )),
            false => Ok(ids(&applied.grants)),
        }
    }

    /// Why approving this rule would change nothing.
    pub(super) async fn why_ungrantable(&self, rule: &Rule) -> Option<String> {
        let applied = self.applied.lock().await;
        if !applied.as_ref()?.can_apply(rule) {
            let host = rule.target();
            return Some(format!(
                "methods and paths cannot be added for {host} while an attempt runs: ask for the whole host"
            ));
        }
        let denial = applied.as_ref()?.base.denial_of(rule)?;
        Some(format!("no approval can open {rule}: {}", denial.reason))
    }

    /// `None` if only an announcement can change anything.
    async fn next_poll(&self, is_shared: bool) -> Option<Duration> {
        let applied = self.applied.lock().await;
        let Applied {
            grants,
            is_in_force,
            is_suspended,
            closing,
            ..
        } = applied.as_ref()?;
        let left = grants.iter().filter_map(Request::time_left);
        let must_poll = is_shared || *is_suspended || !is_in_force || closing.is_set();
        left.chain(must_poll.then_some(POLL_INTERVAL)).min()
    }
}

impl Applied {
    /// Methods and paths need a certificate, and the authority's names were fixed at the start.
    fn can_apply(&self, rule: &Rule) -> bool {
        let covers = |pattern: &Target| match rule.target() {
            Target::Name(name) => pattern.names(name),
            other => other == pattern,
        };
        rule.requests().is_none() || self.at_start.inspected_patterns().into_iter().any(covers)
    }
}

fn widened<'a>(base: &Arc<Rules>, grants: impl Iterator<Item = &'a Request>) -> Arc<Rules> {
    let mut rules = base.clone();
    grants.for_each(|grant| Arc::make_mut(&mut rules).allow(grant.rule.clone()));
    rules
}

fn ids(grants: &[Request]) -> Vec<RequestId> {
    grants.iter().map(|grant| grant.id).collect()
}

/// This host's changes come through the control socket. This has the rest: other hosts' changes,
/// grants that run out, and whatever failed before.
async fn follow(grants: Arc<Grants>, mut notices: Option<Notices>) {
    loop {
        let pause = grants.next_poll(notices.is_some()).await;
        let change = tokio::select! {
            Some(change) = async { notices.as_mut()?.recv().await } => Some(change),
            () = sleep(pause.unwrap_or_default()), if pause.is_some() => None,
            () = grants.changed.notified() => continue,
        };
        if let (Ok(_), Some(change), Some(id)) =
            (grants.sync().await, change, &grants.asker.attempt_id)
        {
            let text = format!("{change} {id}");
            // Without it, the operator is told that this host did not answer.
            let _ = grants
                .ledger
                .run(move |ledger| ledger.notify(IN_FORCE, &text))
                .await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::io;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use ams_ebpf_common::{Action, FlowKey, RuleKey};
    use futures_util::future::BoxFuture;

    use super::*;
    use crate::approvals::{Answer, answer, file};
    use crate::enforcer::client::Filter;
    use crate::store::layout::StateDir;
    use crate::store::ledger::Ledger;

    #[derive(Default)]
    struct Kernel {
        entries: std::sync::Mutex<HashSet<RuleKey>>,
        fails_once: AtomicBool,
        closes: AtomicBool,
    }

    impl Filter for Kernel {
        fn update(
            &self,
            set: Vec<(RuleKey, Action)>,
            remove: Vec<RuleKey>,
        ) -> BoxFuture<'_, io::Result<()>> {
            Box::pin(async move {
                if self.fails_once.swap(false, Relaxed) {
                    return Err(io::ErrorKind::OutOfMemory.into());
                }
                let mut entries = self.entries.lock().unwrap();
                entries.extend(set.iter().map(|(key, _)| *key));
                entries.retain(|key| !remove.contains(key));
                Ok(())
            })
        }

        fn close_after(&self, time: Option<Duration>) -> BoxFuture<'_, io::Result<()>> {
            self.closes.store(time.is_some(), Relaxed);
            Box::pin(async { Ok(()) })
        }

        fn take_flow(&self, _: FlowKey) -> BoxFuture<'_, Option<ams_ebpf_common::Origin>> {
            Box::pin(async { None })
        }
    }

    #[tokio::test]
    async fn a_revocation_that_fails_is_not_acknowledged_and_is_tried_again() {
        let directory = tempfile::tempdir().unwrap();
        let open = || Ledger::open(&StateDir::at(directory.path()).unwrap(), None).unwrap();
        let asker = Asker {
            repo: Some("/shop".into()),
            ..Asker::default()
        };
        let id = file(&open(), asker.clone(), "203.0.113.5:22", "needed")
            .unwrap()
            .id;
        let decide = |decision| answer(&open(), id, decision, "operator".into(), None).unwrap();
        let (kernel, grants) = (
            Arc::<Kernel>::default(),
            Grants::new(SharedLedger::new(open()), asker),
        );
        let start = async |rules| {
            let (sockets, sink) = (crate::gateway::Sockets::bind()?, Arc::new(drop));
            Ok(Arc::new(
                Gateway::start(sockets, Default::default(), rules, kernel.clone(), sink).await?,
            ))
        };
        let mut tasks = JoinSet::new();
        let _gateway = grants
            .start(Arc::default(), kernel.clone(), start, &mut tasks)
            .await
            .unwrap();
        let count = || kernel.entries.lock().unwrap().len();
        let closed = count();
        decide(Answer::Approve {
            scope: None,
            span: None,
        });
        assert_eq!(
            (grants.sync().await.unwrap(), count()),
            (vec![id], closed + 1)
        );

        decide(Answer::Revoke);
        kernel.fails_once.store(true, Relaxed);
        assert!(grants.sync().await.is_err() && count() > closed);
        assert!(kernel.closes.load(Relaxed));
        let retried = async {
            while count() > closed || kernel.closes.load(Relaxed) {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(POLL_INTERVAL * 30, retried).await.unwrap();
    }
}
