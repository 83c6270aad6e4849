//! What the policy's presets and its database add to a refusal.

use std::sync::Arc;

use crate::policy::{Effective, PresetName};
use crate::rules::WEB_PORTS;
use crate::types::event::{Event, EventSink, Protocol, Verdict};
use crate::types::settings::DATABASE_PORTS;

/// The kernel keeps no more of a program's name.
const NAME_BYTES: usize = 15;

/// Gives each refusal the preset or the fork that would cure it, and tells an agent's housekeeping from its work.
pub fn naming_presets(sink: EventSink, policy: &Effective) -> EventSink {
    let (used, known, agent) = (
        policy.presets.clone(),
        policy.known_presets.clone(),
        policy.agent,
    );
    let has_fork = policy.database.is_some();
    Arc::new(move |mut event| {
        if !has_fork
            && event.remedy.is_some()
            && event
                .port
                .is_some_and(|port| DATABASE_PORTS.contains(&port))
        {
            event.reason += "; if this is your database, a `database` section in the policy gives the attempt a fork of it, which is safer than a rule";
        }
        if let Some(agent) = used.iter().find(|agent| is_housekeeping(**agent, &event)) {
            event.reason = format!("{agent} asks there by itself, and does without the answer");
            (event.is_expected, event.remedy) = (true, None);
        }
        if event.remedy.is_some() && event.port.is_none_or(|port| WEB_PORTS.contains(&port)) {
            let own = agent.filter(|agent| agent.preset().has_host(&event.host));
            let preset = own.or_else(|| known.with_host(&event.host));
            event.preset = preset
                .filter(|name| !used.contains(name))
                .map(|name| name.to_string());
        }
        sink(event);
    })
}

pub fn is_expected(policy: &Effective) -> impl Fn(&Event) -> bool + use<> {
    let used = Vec::from_iter(policy.presets.iter().copied());
    move |event| used.iter().any(|agent| is_housekeeping(*agent, event))
}

/// The same host is a real refusal for any program that the agent starts.
fn is_housekeeping(agent: PresetName, event: &Event) -> bool {
    let name = &agent.base()[..agent.base().len().min(NAME_BYTES)];
    (event.verdict, event.protocol) == (Verdict::Refused, Protocol::Dns)
        && agent.preset().housekeeping.contains(&event.host)
        && event.program.as_deref() == Some(name)
}
