//! The supervisor's half of the network boundary: DNS, the relay, the company proxy and TLS
//! inspection. The kernel sends here whatever it cannot judge by address alone.

mod addresses;
mod dns;
mod explain;
mod inspect;
pub mod parse;
mod proxy;
mod relay;
mod sockets;
#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::addresses::{Addresses, LearnError};
pub use self::dns::lookup_warning;
use self::dns::{Lookups, Resolver};
use self::inspect::Inspector;
use self::proxy::Proxies;
use self::relay::Pipes;
pub use self::sockets::Sockets;
use crate::enforcer::client::Filter;
use crate::rules::{BrokeredSecret, Rules};
use crate::types::event::{Event, EventSink};
use crate::types::secret::SecretError;

#[derive(Debug, Default)]
pub struct Settings {
    /// `network.proxy`. Without it, the caller's proxy variables count.
    pub proxy: Option<String>,
    pub secrets: Vec<BrokeredSecret>,
    /// For the CA's certificate; made only if a host is inspected. The attempt must be able to
    /// read it.
    pub directory: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error("the gateway cannot listen on loopback: {0}")]
    Listen(#[from] io::Error),
    #[error(transparent)]
    Map(#[from] LearnError),
    #[error("network.proxy is not usable: write it as http://proxy.example.com:3128")]
    Proxy,
    #[error("the secret {0} has no value: {1}")]
    SecretUnset(String, SecretError),
    #[error("the secret {0} cannot go in a header: remove its line breaks and control characters")]
    SecretUnfit(String),
    #[error("the attempt's certificate authority cannot be made: {0}")]
    Authority(#[from] rcgen::Error),
    #[error("the attempt's CA certificate cannot be written to {}: {}", .0.display(), .1)]
    Trust(PathBuf, io::Error),
}

/// Serves one attempt until it is dropped.
pub struct Gateway {
    shared: Arc<Shared>,
    variables: Vec<(String, String)>,
    notices: Vec<String>,
}

struct Shared {
    /// The rules that the kernel's map holds, with the proxy closed.
    rules: watch::Sender<Arc<Rules>>,
    filter: Arc<dyn Filter>,
    sink: EventSink,
    addresses: Addresses,
    resolver: Resolver,
    lookups: Lookups,
    pipes: Pipes,
    proxies: Proxies,
    inspector: Inspector,
    stop: CancellationToken,
}

impl Gateway {
    pub fn bind() -> io::Result<Sockets> {
        Sockets::bind()
    }

    /// Fills the kernel's map before it returns.
    pub async fn start(
        sockets: Sockets,
        settings: Settings,
        rules: Arc<Rules>,
        filter: Arc<dyn Filter>,
        sink: EventSink,
    ) -> Result<Self, GatewayError> {
        let proxies = Proxies::new(settings.proxy.as_deref(), |name| std::env::var(name).ok())?;
        let outside = (Resolver::of_system(), proxies);
        Self::start_with(outside, sockets, settings, rules, filter, sink).await
    }

    async fn start_with(
        (resolver, mut proxies): (Resolver, Proxies),
        sockets: Sockets,
        settings: Settings,
        rules: Arc<Rules>,
        filter: Arc<dyn Filter>,
        sink: EventSink,
    ) -> Result<Self, GatewayError> {
        let (inspector, variables) = Inspector::new(&rules, &settings)?;
        let notices = proxies.locate(&resolver).await;
        let shared = Arc::new(Shared {
            addresses: Addresses::new(filter.clone(), resolver.hosts()),
            rules: watch::Sender::new(rules.clone()),
            lookups: Lookups::new(sink.clone()),
            pipes: Pipes::new(),
            stop: CancellationToken::new(),
            filter,
            sink,
            resolver,
            proxies,
            inspector,
        });
        shared.apply(rules).await?;
        let gateway = Self {
            shared: shared.clone(),
            variables,
            notices,
        };
        dns::listen(&shared, sockets.udp)?;
        relay::listen(&shared, sockets.tcp)?;
        Ok(gateway)
    }

    /// Returns once the kernel has `rules`, and has cut the connections that they do not allow.
    pub async fn set_rules(&self, rules: Arc<Rules>) -> Result<(), GatewayError> {
        Ok(self.shared.apply(rules).await?)
    }

    /// The placeholders of secrets, and what makes clients trust the attempt's CA.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.variables.clone()
    }

    /// Lines for the caller, about proxy variables that cannot be used.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// A decision of the kernel, with the name and the reason that the kernel does not know.
    pub fn explain(&self, event: &ams_ebpf_common::Event) -> Event {
        explain::explain(event, &self.shared.rules(), &self.shared.addresses)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.shared.stop.cancel();
        self.shared.lookups.flush();
    }
}

impl Shared {
    fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }

    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    async fn apply(&self, rules: Arc<Rules>) -> Result<(), LearnError> {
        let rules = self.proxies.close_in(rules);
        self.rules.send_replace(rules.clone());
        self.addresses.apply(rules).await
    }
}

/// No holder of these locks leaves its data half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
