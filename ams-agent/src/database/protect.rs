//! Closing every road to the parent, ahead of all allow rules.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::Error;
use super::neon::Project;
use crate::model::settings::{Database, Provider};
use crate::postgres::Url;
use crate::rules::{Host, HostName, Rules};

const REASON: &str =
    "this is the protected database; use DATABASE_URL, which leads to the attempt's fork";
/// PostgreSQL's own port, PgBouncer's and Supavisor's.
const USUAL_PORTS: [u16; 3] = [5432, 6432, 6543];
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const API_TIMEOUT: Duration = Duration::from_secs(15);
const NEON_DOMAIN: &str = "neon.tech";

/// A host of the parent, and its ports. `None` is every port.
type Road = (String, Option<Vec<u16>>);

/// Fails if the parent's address cannot be learned, having protected what it can without.
pub async fn protect(settings: &Database, rules: &mut Rules) -> Result<(), Error> {
    let mut roads: Vec<Road> = settings
        .aliases
        .iter()
        .map(|alias| alias_road(alias))
        .collect();
    let learned = learn(settings, &mut roads).await;
    if learned.is_err()
        && matches!(settings.provider, Provider::Neon(_))
        && let Ok(domain) = NEON_DOMAIN.parse()
    {
        rules.protect_beneath(&domain, REASON.to_owned());
    }

    // Neon's proxy routes HTTP and WebSocket by a header, so any of its names leads to the parent.
    let proxies: BTreeSet<_> = roads
        .iter()
        .filter_map(|road| neon_proxy(&road.0))
        .collect();
    for domain in proxies {
        roads.extend(["api", "apiauth"].map(|name| (format!("{name}.{domain}"), None)));
        if let Ok(domain) = domain.parse::<HostName>() {
            rules.protect_beneath(&domain, REASON.to_owned());
        }
    }

    let addresses = join_all(roads.iter().map(|(host, _)| resolve(host))).await;
    for ((host, ports), addresses) in roads.into_iter().zip(addresses) {
        let name = host.parse().ok().map(Host::Name);
        let ports = ports.map_or(vec![None], |ports| ports.into_iter().map(Some).collect());
        for host in addresses.into_iter().map(Host::Address).chain(name) {
            for port in &ports {
                rules.protect(host.clone(), *port, REASON.to_owned());
            }
        }
    }
    learned
}

async fn learn(settings: &Database, roads: &mut Vec<Road>) -> Result<(), Error> {
    match &settings.provider {
        Provider::Postgres(postgres) => {
            for source in [&postgres.url].into_iter().chain(&postgres.direct_url) {
                let url = Url::parse(&source.read()?)?;
                let host = if url.is_unix_socket() {
                    "localhost"
                } else {
                    &url.host
                };
                let ports = neon_proxy(host).is_none().then(|| ports(host, url.port));
                roads.extend(with_twin(host, ports));
            }
        }
        Provider::Neon(neon) => {
            let project = Project::new(neon, settings.ready_timeout.min(API_TIMEOUT))?;
            let hosts = project.hosts(neon).await?;
            roads.extend(hosts.iter().flat_map(|host| with_twin(host, None)));
        }
    }
    Ok(())
}

fn ports(host: &str, port: u16) -> Vec<u16> {
    // One machine often runs several servers, and the usual port may be another's.
    let local = host == "localhost" || host.parse().is_ok_and(|a: IpAddr| a.is_loopback());
    let usual = USUAL_PORTS
        .into_iter()
        .filter(|_| !local || USUAL_PORTS.contains(&port));
    usual.filter(|usual| *usual != port).chain([port]).collect()
}

fn with_twin(host: &str, ports: Option<Vec<u16>>) -> impl Iterator<Item = Road> {
    let hosts = [host.to_owned()].into_iter().chain(pooler_twin(host));
    hosts.map(move |host| (host, ports.clone()))
}

/// `db.example.com` for `db-pooler.example.com`, and the other way round.
pub fn pooler_twin(host: &str) -> Option<String> {
    let (first, rest) = host.split_once('.')?;
    match first.strip_suffix("-pooler") {
        _ if host.parse::<IpAddr>().is_ok() || host.starts_with('/') => None,
        Some(direct) => Some(format!("{direct}.{rest}")),
        None => Some(format!("{first}-pooler.{rest}")),
    }
}

/// The domain of the proxy in front of a Neon endpoint.
fn neon_proxy(host: &str) -> Option<String> {
    let (_, domain) = host.strip_prefix("ep-")?.split_once('.')?;
    domain.contains('.').then(|| domain.to_owned())
}

fn alias_road(alias: &str) -> Road {
    let bare = |host: &str| host.trim_matches(['[', ']']).to_owned();
    let split = alias
        .rsplit_once(':')
        .filter(|_| alias.parse::<IpAddr>().is_err());
    match split.map(|(host, port)| (host, port.parse())) {
        Some((host, Ok(port))) => (bare(host), Some(vec![port])),
        _ => (bare(alias), None),
    }
}

/// A name that does not resolve is still protected as a name.
async fn resolve(host: &str) -> Vec<IpAddr> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host((host, 0))).await;
    let found = found.into_iter().flatten().flatten();
    let mut addresses: Vec<_> = found.map(|address| address.ip().to_canonical()).collect();
    if addresses.iter().any(IpAddr::is_loopback) {
        addresses.extend([
            IpAddr::from(Ipv4Addr::LOCALHOST),
            Ipv6Addr::LOCALHOST.into(),
        ]);
    }
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twins_are_found_both_ways_and_only_for_names() {
        assert_eq!(pooler_twin("db.test").unwrap(), "db-pooler.test");
        assert_eq!(pooler_twin("db-pooler.a.test").unwrap(), "db.a.test");
        for host in ["localhost", "198.51.100.40", "/run/pg.d"] {
            assert_eq!(pooler_twin(host), None);
        }
    }

    #[test]
    fn a_local_server_on_an_odd_port_leaves_the_usual_one_alone() {
        assert_eq!(ports("localhost", 5544), [5544]);
        assert_eq!(ports("127.0.0.1", 6432), [5432, 6543, 6432]);
        assert_eq!(ports("db.test", 5544), [5432, 6432, 6543, 5544]);
    }

    #[test]
    fn an_alias_may_have_a_port() {
        let road = |host: &str, ports| (host.to_owned(), ports);
        assert_eq!(alias_road("a.test:1"), road("a.test", Some(vec![1])));
        assert_eq!(alias_road("2001:db8::1"), road("2001:db8::1", None));
        assert_eq!(
            alias_road("[2001:db8::1]:2"),
            road("2001:db8::1", Some(vec![2]))
        );
    }
}
