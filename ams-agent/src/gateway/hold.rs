//! Holds a connection to an unlisted name while the operator is asked. A resolver gives up after
//! seconds, so the lookup is answered at once, with a stand-in that leads to the relay.

use super::flow::{Failure, Flow};
use crate::rules::Host;
use crate::types::event::Protocol;

impl Flow {
    /// Returns when there is nothing to ask, or once a rule allows it. Nothing is read or sent meanwhile.
    pub async fn hold(&self) -> Result<(), Failure> {
        let Some((operator, name)) = self.network.operator.as_ref().zip(self.stands_for.as_ref())
        else {
            return Ok(());
        };
        let (host, mut rules) = (Host::Name(name.clone()), self.network.rules.subscribe());
        let decision = rules.borrow().decide(&host, self.port, Protocol::Tcp);
        if decision.passes() {
            return Ok(());
        }
        let mut refusal = decision.fill(self.event(Some(name)));
        if operator.would_ask(&refusal) {
            tokio::select! {
                biased;
                _ = rules.wait_for(|rules| rules.decide(&host, self.port, Protocol::Tcp).passes()) => return Ok(()),
                why = operator.ask(refusal.clone()) => refusal.reason = format!("{}, and {why}", refusal.reason),
            }
        }
        Err(self.reject(refusal))
    }
}
