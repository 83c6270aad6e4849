//! Closing every way to the parent, ahead of all allow rules.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::Error;
use super::neon::{Choice, Project};
use crate::postgres::Url;
use crate::postgres::pooler_counterpart;
use crate::rules::{Alias, Host, Rules};
use crate::types::settings::{DATABASE_PORTS, Database, Provider};

const REASON: &str =
    "this is the protected database; use DATABASE_URL, which leads to the attempt's fork";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// Where Neon's endpoints are. These are closed without asking its API.
const NEON_DOMAINS: [&str; 2] = ["aws.neon.tech", "azure.neon.tech"];

/// A host of the parent, and its ports. `None` is every port.
type HostPorts = (String, Option<Vec<u16>>);

/// The hosts that lead to the parent.
#[derive(Default)]
pub struct Protection {
    hosts: Vec<HostPorts>,
    /// Every name beneath these does.
    domains: BTreeSet<String>,
}

impl Protection {
    /// What the policy and its secrets tell without the network. A secret that cannot be read
    /// adds nothing, and its fault comes second.
    pub fn configured(settings: &Database) -> (Self, Result<(), Error>) {
        let mut protection = Self::default();
        let mut complete = Ok(());
        for alias in &settings.aliases {
            complete = complete.and(protection.add_alias(alias));
        }
        if let Provider::Neon(_) = settings.provider {
            protection.domains.extend(NEON_DOMAINS.map(String::from));
        }
        for source in settings.provider.urls() {
            let read = || Ok(Url::parse(&source.read()?)?);
            complete = complete.and(read().map(|url| protection.add_server(&url)));
        }
        (protection, complete)
    }

    /// Adds Neon's endpoints and the addresses of all names, as far as they can be learned.
    pub async fn learn(
        &mut self,
        settings: &Database,
        choice: Option<&Choice>,
        timeout: Duration,
    ) -> Result<(), Error> {
        let mut complete = Ok(());
        if let Provider::Neon(neon) = &settings.provider {
            let hosts = async {
                Project::new(neon, timeout, settings.proxy.as_ref())?
                    .hosts(choice)
                    .await
            };
            complete =
                (hosts.await).map(|hosts| hosts.iter().for_each(|host| self.add(host, None)));
        }
        let found = join_all(self.hosts.iter().map(|(host, _)| resolve(host))).await;
        for (addresses, (_, ports)) in found.into_iter().zip(self.hosts.clone()) {
            for address in addresses {
                self.hosts.push((address.to_string(), ports.clone()));
            }
        }
        complete
    }

    pub fn add_server(&mut self, url: &Url) {
        let host = if url.is_unix_socket() {
            "localhost"
        } else {
            &url.host
        };
        let ports = neon_proxy(host).is_none().then(|| ports(host, url.port));
        self.add(host, ports);
    }

    fn add_alias(&mut self, text: &str) -> Result<(), Error> {
        let Alias { host, port } = text.parse().map_err(Error::Alias)?;
        self.hosts
            .push((host.to_string(), port.map(|port| vec![port])));
        Ok(())
    }

    fn add(&mut self, host: &str, ports: Option<Vec<u16>>) {
        let mut names = vec![host.to_owned()];
        names.extend(pooler_counterpart(host));
        // Neon's proxy routes HTTP and WebSocket by a header, so any of its names will do.
        if let Some(domain) = neon_proxy(host) {
            names.extend(["api", "apiauth"].map(|name| format!("{name}.{domain}")));
            self.domains.insert(domain);
        }
        for entry in names.into_iter().map(|host| (host, ports.clone())) {
            if !self.hosts.contains(&entry) {
                self.hosts.push(entry);
            }
        }
    }

    pub fn apply(&self, rules: &mut Rules) {
        for domain in self.domains.iter().filter_map(|domain| domain.parse().ok()) {
            rules.protect_beneath(&domain, REASON.to_owned());
        }
        for (host, ports) in &self.hosts {
            let mut hosts = Vec::new();
            if is_local(host) {
                hosts.push(Host::Address(Ipv4Addr::LOCALHOST.into()));
                hosts.push(Host::Address(Ipv6Addr::LOCALHOST.into()));
            }
            // A URL's host that no rule can name, such as `10.1`, is closed by its addresses.
            hosts.extend(host.parse::<Host>().ok());
            let ports = match ports {
                Some(ports) => ports.iter().copied().map(Some).collect(),
                None => vec![None],
            };
            for host in hosts {
                for port in &ports {
                    rules.protect(host.clone(), *port, REASON.to_owned());
                }
            }
        }
    }
}

fn is_local(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|a: IpAddr| a.is_loopback())
}

fn ports(host: &str, port: u16) -> Vec<u16> {
    // One machine often runs several servers, and the usual port may be another's.
    let local = is_local(host);
    let usual = DATABASE_PORTS
        .into_iter()
        .filter(|_| !local || DATABASE_PORTS.contains(&port));
    usual.filter(|usual| *usual != port).chain([port]).collect()
}

/// The domain of the proxy in front of a Neon endpoint.
fn neon_proxy(host: &str) -> Option<String> {
    let (_, domain) = host.strip_prefix("ep-")?.split_once('.')?;
    domain.contains('.').then(|| domain.to_owned())
}

/// A name that does not resolve is still protected as a name.
async fn resolve(host: &str) -> Vec<IpAddr> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host((host, 0))).await;
    let found = found.into_iter().flatten().flatten();
    found.map(|address| address.ip().to_canonical()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_server_on_an_odd_port_leaves_the_usual_one_alone() {
        assert_eq!(ports("localhost", 5544), [5544]);
        assert_eq!(ports("127.0.0.1", 6432), [5432, 6543, 6432]);
        assert_eq!(ports("db.test", 5544), [5432, 6432, 6543, 5544]);
    }

    #[test]
    fn an_alias_is_closed_however_it_is_written() {
        for (alias, host, port) in [
            ("a.test", "a.test", None),
            ("a.test:1", "a.test", Some(1)),
            ("tcp://a.test:1", "a.test", Some(1)),
            ("postgres://app@a.test/shop", "a.test", Some(5432)),
            ("https://a.test", "a.test", None),
            ("2001:db8::1", "2001:db8::1", None),
            ("[2001:db8::1]:2", "2001:db8::1", Some(2)),
        ] {
            let mut protection = Protection::default();
            protection.add_alias(alias).unwrap();
            let ports = port.map(|port| vec![port]);
            assert_eq!(protection.hosts, [(host.to_owned(), ports)], "{alias}");
        }
    }
}
