//! A sandbox's network: its rules, the gateway, the database gate and the review gate.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ams_ebpf_common::{Action, Address, RuleKey, TCP, Table, UDP};
use anyhow::Result;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

use super::environment::Environment;
use super::logins::follow_logins;
use super::ports;
use super::process::GRACE;
use super::recorder::Recorder;
use super::refusals::{is_expected, naming_presets};
use super::terminal::Bell;
use crate::approvals::{self, Grants, Questions};
use crate::database::fork::{self, Fork};
use crate::enforcer::client::{Client, EventStream, Filter};
use crate::gateway::{self, Gateway, Sockets};
use crate::policy::Effective;
use crate::rules::{Rules, Secrets};
use crate::types::event::{Event, Protocol, Verdict};
use crate::util::text::inert;

pub struct NetworkInputs<'a> {
    pub enforcer: &'a Arc<Client>,
    pub sockets: Sockets,
    pub events: EventStream,
    pub secrets: Secrets,
    pub recorder: &'a Recorder,
    pub grants: Option<Arc<Grants>>,
    pub fork: Option<&'a mut Fork>,
    pub bell: Bell,
}

pub struct Network {
    /// Owns the gateway, and ends with the kernel's last event.
    recording: JoinSet<()>,
    services: JoinSet<()>,
}

impl Network {
    /// Until now the network was closed entirely.
    pub async fn start(
        policy: &Effective,
        inputs: NetworkInputs<'_>,
        environment: &mut Environment,
    ) -> Result<Self> {
        let NetworkInputs {
            enforcer,
            sockets,
            mut events,
            secrets,
            recorder,
            grants,
            fork,
            bell,
        } = inputs;
        let mut rules = policy.rules.clone();
        for database in &policy.other_databases {
            fork::protect_offline(database, &mut rules);
        }
        match (&fork, &policy.database) {
            (Some(fork), _) => fork.protect(&mut rules),
            (None, Some(database)) => fork::protect(database, &mut rules).await,
            (None, None) => {}
        }
        enforcer.update(gateway_entries(&sockets), vec![]).await?;
        let questions = grants.clone().filter(|_| rules.asks).map(|grants| {
            Questions::new(
                grants,
                policy.ask_timeout,
                is_expected(policy),
                move |words| bell.ring(words),
            )
        });
        let settings = gateway::Settings {
            operator: questions.clone().map(|questions| questions as _),
            proxy: policy.proxy.clone(),
            secrets,
            directory: environment.own_directory.clone(),
            certificates: policy.certificates.clone(),
            has_own_names: fork.as_ref().is_some_and(|fork| fork.needs_gate()),
        };
        let (mut sink, mut services) = (naming_presets(recorder.sink(), policy), JoinSet::new());
        if let Some(questions) = questions {
            sink = questions.filing(sink, &mut services);
        }
        let start = async |rules: Arc<Rules>| {
            warn_of_closed_servers(policy, &rules);
            let gateway = Gateway::start(sockets, settings, rules, enforcer.clone(), sink.clone());
            anyhow::Ok(Arc::new(gateway.await?))
        };
        let gateway = match grants {
            None => start(rules.into()).await?,
            Some(grants) => {
                let filter = enforcer.clone();
                let gateway = grants
                    .start(rules.into(), filter, start, &mut services)
                    .await?;
                let so_far = recorder.so_far();
                let url = approvals::serve(
                    grants,
                    Arc::new(move || so_far.latest()),
                    enforcer.clone(),
                    &mut services,
                )
                .await?;
                environment.set([("AMS_ENDPOINT", url)]);
                gateway
            }
        };
        environment.set(gateway.variables());
        if let Some(fork) = fork {
            environment.set(fork.serve(enforcer.clone(), gateway.own_names()).await?);
        }
        environment.fill_in(&policy.home_files)?;
        follow_logins(policy, environment.home_directory(), &mut services)?;
        environment.trust(gateway.certificates());
        for notice in gateway.notices().iter().chain(&gateway::lookup_warning()) {
            log::warn!("{notice}");
        }
        let (so_far, mut recording) = (recorder.so_far(), JoinSet::new());
        recording.spawn(async move {
            let mut neighbours = HashMap::new();
            while let Some(batch) = events.next().await {
                so_far.count_unrecorded(batch.dropped);
                for (decision, count) in batch.counted {
                    if decision.bound != 0 {
                        so_far.ports.note(&decision);
                        continue;
                    }
                    let mut event = gateway.explain(&decision);
                    spare_neighbours(&mut event, &mut neighbours).await;
                    event.count = count.into();
                    sink(event);
                }
            }
        });
        Ok(Self {
            recording,
            services,
        })
    }

    /// Call it once the cgroup is closed.
    pub async fn close(mut self) {
        self.services.shutdown().await;
        let _ = timeout(GRACE, self.recording.join_next()).await;
        self.recording.shutdown().await;
    }
}

/// Gives no advice that would lead into another attempt. A port is looked at once a second at most.
async fn spare_neighbours(
    event: &mut Event,
    known: &mut HashMap<(u16, Protocol), (Instant, bool)>,
) {
    let is_local = event.address.is_some_and(|address| address.is_loopback());
    let Some(port) = event
        .port
        .filter(|_| is_local && event.verdict == Verdict::Refused)
    else {
        return;
    };
    known.retain(|_, (seen, _)| seen.elapsed() < Duration::from_secs(1));
    let protocol = event.protocol;
    let is_neighbour = match known.entry((port, protocol)) {
        Entry::Occupied(seen) => seen.get().1,
        Entry::Vacant(new) => {
            let look = spawn_blocking(move || ports::is_an_attempts(port, protocol));
            new.insert((Instant::now(), look.await.unwrap_or(true))).1
        }
    };
    if is_neighbour {
        event.reason =
            "another attempt listens there, and this one has no server of its own on that port"
                .into();
        event.remedy = None;
    }
}

fn gateway_entries(sockets: &Sockets) -> Vec<(RuleKey, Action)> {
    let mut entries = Vec::new();
    for (protocol, port) in [(TCP, sockets.tcp_port()), (UDP, sockets.udp_port())] {
        for address in [Address::LOOPBACK_V4, Address::LOOPBACK_V6] {
            entries.push((
                RuleKey::new(Table::Gateway, protocol, port, address, 128),
                Action::Direct,
            ));
        }
    }
    entries
}

/// `rules` have the grants too.
fn warn_of_closed_servers(policy: &Effective, rules: &Rules) {
    let set_ups = policy.set_ups.values().filter(|set_up| set_up.is_in_use);
    for (name, rule) in set_ups.flat_map(|set_up| &set_up.remote) {
        let mut places = rule
            .target()
            .host()
            .into_iter()
            .zip(rule.open_ports().into_iter().flatten());
        if !places.any(|(host, port)| rules.decide(&host, port, Protocol::Tcp).passes()) {
            let (name, rule) = (inert(name), rule.to_string());
            log::warn!(
                "the MCP server {name} needs a rule: --allow {}",
                shell_words::quote(&rule)
            );
        }
    }
}
