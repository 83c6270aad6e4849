//! What the attempt may reach, and how: the state that lookups and connections share.

use std::sync::Arc;

use tokio::sync::watch;

use super::addresses::Addresses;
use super::dns::{Lookups, Resolver};
use super::proxy::Proxies;
use super::tasks::Tasks;
use crate::enforcer::client::Filter;
use crate::rules::Rules;
use crate::types::event::EventSink;

pub struct Network {
    /// The rules that the kernel's map holds, with the proxy closed.
    pub rules: watch::Sender<Arc<Rules>>,
    pub filter: Arc<dyn Filter>,
    pub addresses: Addresses,
    pub resolver: Resolver,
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
}
