//! Turns an attempt's refusals into requests, under `--ask`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::grants::Grants;
use super::requests::{RequestError, checked};
use crate::gateway::Operator;
use crate::policy::Risk;
use crate::store::ledger::{LedgerError, Request, RequestId, RequestStatus};
use crate::types::event::{Event, EventSink, Protocol, Verdict, place};

/// Further connections are refused at once, so that the relay has room for the allowed ones.
const MAX_HELD: usize = 256;
/// So many refusals wait to be filed.
const BACKLOG: usize = 64;

pub struct Questions {
    grants: Arc<Grants>,
    ask_timeout: Duration,
    /// Whether an agent does without it.
    is_expected: Box<dyn Fn(&Event) -> bool + Send + Sync>,
    /// Gets the words for each new request.
    tell: Box<dyn Fn(&str) + Send + Sync>,
    /// By rule. The operator is not asked again about one that was turned down.
    asked: Mutex<HashMap<String, RequestId>>,
    held: Semaphore,
}

impl Questions {
    pub fn new(
        grants: Arc<Grants>,
        ask_timeout: Duration,
        is_expected: impl Fn(&Event) -> bool + Send + Sync + 'static,
        tell: impl Fn(&str) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            grants,
            ask_timeout,
            is_expected: Box::new(is_expected),
            tell: Box::new(tell),
            asked: Mutex::default(),
            held: Semaphore::new(MAX_HELD),
        })
    }

    /// Also files the connections that could not be held, such as those to a bare address.
    pub fn filing(self: Arc<Self>, sink: EventSink, tasks: &mut JoinSet<()>) -> EventSink {
        let ((refusals, mut queue), questions) = (mpsc::channel::<Event>(BACKLOG), self.clone());
        tasks.spawn(async move {
            while let Some(refusal) = queue.recv().await {
                // It is in the record either way.
                let _ = questions.file(&refusal).await;
            }
        });
        Arc::new(move |event| {
            if event.protocol == Protocol::Tcp && event.request.is_none() && self.would_ask(&event)
            {
                let _ = refusals.try_send(event.clone());
            }
            sink(event);
        })
    }

    /// Returns the request as it stands.
    async fn file(&self, refusal: &Event) -> Result<Request, RequestError> {
        let rule = refusal.remedy.clone().unwrap_or_default();
        let mut asked = self.asked.lock().await;
        if let Some(id) = asked.get(&rule).copied()
            && let Some(earlier) = self
                .grants
                .ledger
                .run(move |ledger| ledger.request(id))
                .await?
            && earlier.status != RequestStatus::Expired
        {
            return Ok(earlier);
        }
        let wanted = format!(
            "{} wanted {}",
            refusal.program.as_deref().unwrap_or("a program"),
            place(&refusal.host, refusal.port, refusal.protocol)
        );
        let (parsed, reason) = checked(&rule, &wanted)?;
        let risk = Risk::of(&parsed).to_string();
        let request = Request {
            program: refusal.program.clone(),
            port: refusal.port,
            ..Request::new(self.grants.asker.clone(), parsed, reason, risk)
        };
        let request = self
            .grants
            .ledger
            .run(move |ledger| ledger.file_request(request))
            .await?;
        let Request { id, risk, .. } = &request;
        asked.insert(rule, *id);
        (self.tell)(&format!(
            "waiting for you: {wanted} (risk: {risk}); answer in `ams watch`, or with `ams approve {id}` or `ams reject {id}`"
        ));
        Ok(request)
    }

    async fn wait(&self, refusal: &Event) -> String {
        let mut syncs = self.grants.synced.subscribe();
        loop {
            match self.file(refusal).await {
                Ok(Request {
                    id,
                    status: status @ (RequestStatus::Rejected | RequestStatus::Revoked),
                    decisions,
                    ..
                }) => {
                    let note = decisions
                        .last()
                        .and_then(|ruling| ruling.note.as_ref())
                        .map(|note| format!(" ({note})"));
                    return format!("the operator has {status} {id}{}", note.unwrap_or_default());
                }
                Ok(_) => drop(syncs.changed().await),
                Err(RequestError::Ledger(LedgerError::TooManyRequests(most))) => {
                    return format!("{most} requests wait for the operator already");
                }
                // Its message may name a host path or the ledger's server.
                Err(_) => return "no request could be filed".to_owned(),
            }
        }
    }
}

impl Operator for Questions {
    fn would_ask(&self, refusal: &Event) -> bool {
        // Libraries probe for cloud credentials unasked, and one key must not hand those over.
        let is_grantable = |rule: &str| {
            rule.parse()
                .is_ok_and(|rule| Risk::of(&rule) != Risk::Metadata)
        };
        refusal.verdict == Verdict::Refused
            && refusal.remedy.as_deref().is_some_and(is_grantable)
            && !(self.is_expected)(refusal)
    }

    fn ask(&self, refusal: Event) -> BoxFuture<'_, String> {
        Box::pin(async move {
            let Ok(_place) = self.held.try_acquire() else {
                return format!("{MAX_HELD} connections wait for the operator already");
            };
            let unanswered = |_| {
                format!(
                    "the operator did not answer within {}",
                    humantime::format_duration(self.ask_timeout)
                )
            };
            timeout(self.ask_timeout, self.wait(&refusal))
                .await
                .unwrap_or_else(unanswered)
        })
    }
}
