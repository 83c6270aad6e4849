//! What the attempt may reach, and how: the state that lookups and connections share.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, watch};

use super::addresses::{Addresses, LearnError};
use super::dns::{Lookups, Resolver};
use super::own::OwnNames;
use super::proxy::Proxies;
use super::tasks::Tasks;
use crate::enforcer::client::Filter;
use crate::rules::Rules;
use crate::types::event::{Event, EventSink};
use crate::util::sync::lock;

pub struct Network {
    /// The rules as they were last set.
    pub given: Mutex<Arc<Rules>>,
    /// The rules that the kernel's map holds, with the proxy closed.
    pub rules: watch::Sender<Arc<Rules>>,
    pub filter: Arc<dyn Filter>,
    pub addresses: Addresses,
    pub own: Option<OwnNames>,
    pub operator: Option<Arc<dyn Operator>>,
    /// Told of each lookup.
    pub looked_up: Notify,
    /// Replaced when the system's settings change.
    pub resolver: Mutex<Arc<Resolver>>,
    pub lookups: Lookups,
    pub proxies: Proxies,
    /// Takes every decision.
    pub sink: EventSink,
    pub tasks: Tasks,
}

impl Network {
    pub fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }

    pub fn resolver(&self) -> Arc<Resolver> {
        lock(&self.resolver).clone()
    }

    pub async fn set_rules(&self, rules: Arc<Rules>) -> Result<(), LearnError> {
        *lock(&self.given) = rules;
        self.apply_rules().await
    }

    /// Needed again when the hosts file or the proxy's addresses have changed.
    pub async fn apply_rules(&self) -> Result<(), LearnError> {
        let rules = self.proxies.close_in(lock(&self.given).clone());
        self.rules.send_replace(rules.clone());
        self.addresses.apply(rules).await
    }
}

/// Whoever answers for a connection that is held.
pub trait Operator: Send + Sync {
    fn would_ask(&self, refusal: &Event) -> bool;

    /// Files a request. It ends only once no approval is to be waited for, and then says why.
    fn ask(&self, refusal: Event) -> BoxFuture<'_, String>;
}
