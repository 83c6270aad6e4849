//! The supervisor's half of the network boundary: DNS, the relay, the company proxy and TLS
//! inspection. The kernel sends here whatever it cannot judge by address alone.

mod addresses;
mod dial;
mod dns;
mod error;
mod explain;
mod flow;
mod follow;
mod hold;
mod inspect;
mod network;
mod no_proxy;
mod own;
pub mod parse;
mod proxy;
mod race;
mod relay;
mod sockets;
mod tasks;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use self::addresses::Addresses;
pub use self::dns::lookup_warning;
use self::dns::{Lookups, Resolver, System};
pub use self::error::GatewayError;
use self::inspect::Inspector;
use self::network::Network;
pub use self::network::Operator;
pub use self::own::{OWN_DOMAIN, OwnNames};
use self::proxy::Proxies;
pub use self::sockets::Sockets;
use self::tasks::Tasks;
use crate::enforcer::client::Filter;
use crate::rules::{Rules, Secrets};
use crate::types::event::{Event, EventSink};

#[derive(Default)]
pub struct Settings {
    /// `network.proxy`. Without it, the caller's proxy variables count.
    pub proxy: Option<String>,
    pub secrets: Secrets,
    /// For the CA's certificate; made only if a host is inspected. The attempt must be able to
    /// read it.
    pub directory: PathBuf,
    /// The bundles that the caller's package clients trust.
    pub certificates: Vec<PathBuf>,
    pub has_own_names: bool,
    /// Set if the rules ask.
    pub operator: Option<Arc<dyn Operator>>,
}

/// Serves one attempt until it is dropped.
pub struct Gateway {
    network: Arc<Network>,
    variables: Vec<(String, String)>,
    certificates: &'static [(&'static str, &'static str)],
    notices: Vec<String>,
    _tasks: DropGuard,
}

impl Gateway {
    /// Fills the kernel's map before it returns. It reads files and makes keys on the calling
    /// thread; nothing that serves the attempt afterwards does.
    pub async fn start(
        sockets: Sockets,
        settings: Settings,
        rules: Arc<Rules>,
        filter: Arc<dyn Filter>,
        sink: EventSink,
    ) -> Result<Self, GatewayError> {
        let proxies = Proxies::new(settings.proxy.as_deref(), |name| std::env::var(name).ok())?;
        let system = System::read().map_err(GatewayError::System)?;
        let outside = (Resolver::new(system), proxies);
        let gateway = Self::start_with(outside, sockets, settings, rules, filter, sink).await?;
        let network = &gateway.network;
        network.tasks.spawn(follow::follow(network.clone()));
        Ok(gateway)
    }

    async fn start_with(
        (resolver, proxies): (Resolver, Proxies),
        sockets: Sockets,
        settings: Settings,
        rules: Arc<Rules>,
        filter: Arc<dyn Filter>,
        sink: EventSink,
    ) -> Result<Self, GatewayError> {
        let (inspector, variables) = Inspector::new(
            &rules,
            settings.secrets,
            &settings.directory,
            settings.certificates,
            settings.has_own_names,
        )?;
        let own = inspector
            .own_server
            .clone()
            .map(|tls| OwnNames::new(tls, filter.clone()));
        let notices = [proxies.notices.clone(), proxies.locate(&resolver).await].concat();
        let (tasks, addresses) = (Tasks::default(), Addresses::new(filter.clone()));
        addresses.note_hosts(&resolver.system.hosts);
        let gateway = Self {
            _tasks: tasks.guard(),
            network: Arc::new(Network {
                rules: watch::Sender::new(rules.clone()),
                given: rules.into(),
                addresses,
                lookups: Lookups::new(sink.clone(), tasks.clone()),
                filter,
                own,
                operator: settings.operator,
                looked_up: Default::default(),
                resolver: Arc::new(resolver).into(),
                proxies,
                sink,
                tasks,
            }),
            variables,
            certificates: inspector.published(),
            notices,
        };
        gateway.network.apply_rules().await?;
        dns::listen(&gateway.network, sockets.udp).map_err(GatewayError::Listen)?;
        relay::listen(&gateway.network, inspector, sockets.tcp).map_err(GatewayError::Listen)?;
        Ok(gateway)
    }

    /// Returns once the kernel has `rules`, and has cut the connections that they do not allow.
    pub async fn set_rules(&self, rules: Arc<Rules>) -> Result<(), GatewayError> {
        Ok(self.network.set_rules(rules).await?)
    }

    /// The files that hold the attempt's CA, each with the placeholder that profiles know it by.
    pub fn certificates(&self) -> &[(&str, &str)] {
        self.certificates
    }

    pub fn own_names(&self) -> Option<&OwnNames> {
        self.network.own.as_ref()
    }

    /// The placeholders of secrets.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.variables.clone()
    }

    /// Lines for the caller, about proxy variables that cannot be used.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// A decision of the kernel, with the name and the reason that the kernel does not know.
    pub fn explain(&self, event: &ams_ebpf_common::Event) -> Event {
        explain::explain(event, &self.network.rules(), &self.network.addresses)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.network.lookups.flush();
    }
}
