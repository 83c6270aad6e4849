//! What the attempt may reach, and how: the state that lookups and connections share.

use std::sync::Arc;

use tokio::sync::watch;

use super::addresses::{Addresses, LearnError};
use super::dns::Resolver;
use super::proxy::Proxies;
use crate::rules::Rules;
use crate::types::event::EventSink;

pub struct Network {
    /// The rules that the kernel's map holds, with the proxy closed.
    pub rules: watch::Sender<Arc<Rules>>,
    pub addresses: Addresses,
    pub resolver: Resolver,
    pub proxies: Proxies,
    /// Takes every decision.
    pub sink: EventSink,
}

impl Network {
    pub fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }

    pub async fn set_rules(&self, rules: Arc<Rules>) -> Result<(), LearnError> {
        let rules = self.proxies.close_in(rules);
        self.rules.send_replace(rules.clone());
        self.addresses.apply(rules).await
    }
}
