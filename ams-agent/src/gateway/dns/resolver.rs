//! Resolves names as the caller would: the hosts file, then the system's resolvers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::system_conf::read_system_conf;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::hosts::{self, Hosts};
use crate::rules::HostName;
use crate::util::sync::lock;

/// Queries that may be upstream at once, and how long another waits for its turn.
const MAX_UPSTREAM: usize = 128;
const MAX_WAIT: Duration = Duration::from_secs(3);
/// Behind a proxy, outside names often get no answer at all. That costs this much, this often.
const PROMPT: Duration = Duration::from_millis(300);
const SLOW_RETRY: Duration = Duration::from_secs(60);
const MAX_ADDRESSES: usize = 256;
const CACHED_ANSWERS: u64 = 1024;
/// Also the longest TTL that is passed on.
const FIXED_TTL: u32 = 300;
const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    #[error("the name does not exist")]
    NoSuchName,
    #[error("the system's resolvers gave no answer")]
    Upstream,
    #[error("{MAX_UPSTREAM} lookups are waiting for the system's resolvers: make fewer at once")]
    Flooded,
}

#[derive(Default)]
pub struct Found {
    pub addresses: Vec<IpAddr>,
    pub ttl: u32,
}

impl Found {
    pub fn fixed(addresses: Vec<IpAddr>) -> Self {
        Self {
            addresses,
            ttl: FIXED_TTL,
        }
    }
}

pub struct Resolver {
    pub hosts: Hosts,
    turns: Semaphore,
    /// When a lookup last took longer than [`PROMPT`].
    was_slow: Mutex<Option<Instant>>,
    config: ResolverConfig,
    options: ResolverOpts,
    search: Vec<HostName>,
    /// Most runs of short commands look nothing up.
    client: OnceLock<Option<TokioResolver>>,
}

impl Resolver {
    /// Reads the system's files now, so that no lookup has to wait for the disk.
    pub fn of_system() -> Self {
        // Without a usable resolv.conf, libc asks this machine.
        let (config, options) = read_system_conf().unwrap_or_else(|_| {
            let local = vec![NameServerConfig::udp_and_tcp(LOOPBACK[0])];
            (ResolverConfig::from_name_servers(local), Default::default())
        });
        Self::new(hosts::read(), config, options)
    }

    pub fn new(hosts: Hosts, config: ResolverConfig, mut options: ResolverOpts) -> Self {
        let domains = config.search().iter().chain(config.domain());
        let mut search: Vec<_> = domains.filter_map(|d| d.to_ascii().parse().ok()).collect();
        search.dedup();
        options.use_hosts_file = ResolveHosts::Never;
        options.cache_size = CACHED_ANSWERS;
        options.max_active_requests = MAX_UPSTREAM;
        Self {
            hosts,
            turns: Semaphore::new(MAX_UPSTREAM),
            was_slow: Mutex::default(),
            config,
            options,
            search,
            client: OnceLock::new(),
        }
    }

    /// What is left of `name` without the search domain that it ends in.
    pub fn search_stem(&self, name: &HostName) -> Option<HostName> {
        let text = name.as_str();
        let stem = |domain: &HostName| text.strip_suffix(domain.as_str())?.strip_suffix('.');
        let stems = self.search.iter().filter_map(stem);
        stems.min_by_key(|stem| stem.len())?.parse().ok()
    }

    /// The addresses of both families; none if there is no answer.
    pub async fn addresses(&self, name: &HostName) -> Vec<IpAddr> {
        let (v6, v4) = tokio::join!(
            self.lookup(name, RecordType::AAAA),
            self.lookup(name, RecordType::A)
        );
        let found = [v6, v4].into_iter().flatten();
        found.flat_map(|found| found.addresses).collect()
    }

    /// For a caller that can do without them.
    pub async fn addresses_if_prompt(&self, name: &HostName) -> Vec<IpAddr> {
        if lock(&self.was_slow).is_some_and(|then| then.elapsed() < SLOW_RETRY) {
            return Vec::new();
        }
        let found = timeout(PROMPT, self.addresses(name)).await;
        found.unwrap_or_else(|_| {
            *lock(&self.was_slow) = Some(Instant::now());
            Vec::new()
        })
    }

    /// `kind` is A or AAAA. A short name goes through the search list here, since the attempt's
    /// own expansions of it are not allowed names.
    pub async fn lookup(&self, name: &HostName, kind: RecordType) -> Result<Found, ResolveError> {
        let loopback = name.is_localhost().then_some(&LOOPBACK[..]);
        if let Some(listed) = loopback.or(self.hosts.get(name).map(Vec::as_slice)) {
            let wanted = |address: &&IpAddr| address.is_ipv4() == (kind == RecordType::A);
            let addresses = listed.iter().filter(wanted).copied();
            return Ok(Found::fixed(addresses.collect()));
        }
        let turn = timeout(MAX_WAIT, self.turns.acquire()).await;
        let _turn = turn.map_err(|_| ResolveError::Flooded)?;
        let mut failure = ResolveError::NoSuchName;
        for candidate in self.candidates(name) {
            match self.ask(candidate, kind).await {
                Ok(found) => return Ok(found),
                Err(ResolveError::NoSuchName) => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn client(&self) -> Result<&TokioResolver, ResolveError> {
        let client = self.client.get_or_init(|| {
            let runtime = TokioRuntimeProvider::default();
            let builder = TokioResolver::builder_with_config(self.config.clone(), runtime);
            builder.with_options(self.options.clone()).build().ok()
        });
        client.as_ref().ok_or(ResolveError::Upstream)
    }

    /// A name with a dot is tried as it stands first, whatever `ndots` says, so that as a rule
    /// nothing but allowed names goes upstream.
    fn candidates(&self, name: &HostName) -> Vec<String> {
        let dots = name.parents().count();
        let is_short = dots < self.options.ndots.max(1);
        let search = self.search.iter().filter(|_| is_short);
        let mut names: Vec<_> = search.map(|domain| format!("{name}.{domain}.")).collect();
        let place = if dots == 0 { names.len() } else { 0 };
        names.insert(place, format!("{name}."));
        names
    }

    async fn ask(&self, name: String, kind: RecordType) -> Result<Found, ResolveError> {
        let client = self.client()?;
        let name = Name::from_ascii(name).or(Err(ResolveError::NoSuchName))?;
        let lookup = match client.lookup(name, kind).await {
            Ok(lookup) => lookup,
            Err(error) if error.is_nx_domain() => return Err(ResolveError::NoSuchName),
            Err(error) if error.is_no_records_found() => return Ok(Found::default()),
            Err(_) => return Err(ResolveError::Upstream),
        };
        let records = lookup.answers().iter();
        let addresses = (records.clone())
            .filter(|record| record.record_type() == kind)
            .filter_map(|record| record.data.ip_addr())
            // `::ffff:a.b.c.d` would give a name IPv4 addresses that its A query did not.
            .filter(|address| *address == address.to_canonical());
        Ok(Found {
            addresses: addresses.take(MAX_ADDRESSES).collect(),
            ttl: records.map(|record| record.ttl).fold(FIXED_TTL, u32::min),
        })
    }
}
