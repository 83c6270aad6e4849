//! Learns from a registry, over verified TLS, the hosts to which it sends downloads.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{anyhow, ensure};
use reqwest::{Certificate, Client};
use serde::{Deserialize, Serialize};
use url::Url;

use super::cache::Cache;
use super::search::{Search, public_url};
use crate::rules::{Reach, Rule, Target};
use crate::util::runtime::runtime;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PAGE: usize = 256 << 10;
const MAX_HOSTS: usize = 4;

#[derive(Deserialize, Serialize)]
struct Learned {
    hosts: BTreeSet<Rule>,
    /// Whether the registry itself has a private address.
    private: bool,
}

pub struct Page {
    /// After redirects.
    pub url: Url,
    pub text: String,
}

/// The start of a page; `None` if the registry has no such page.
pub async fn fetch(client: &Client, url: Url) -> anyhow::Result<Option<Page>> {
    let response = client.get(url).send().await?;
    if response.status() == http::StatusCode::NOT_FOUND {
        return Ok(None);
    }
    let mut response = response.error_for_status()?;
    let mut bytes = Vec::new();
    while bytes.len() < MAX_PAGE
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(Page {
        url: response.url().clone(),
        text: String::from_utf8_lossy(&bytes).into_owned(),
    }))
}

impl Search<'_> {
    /// `links` gives URLs of downloads, from the index's URL with a slash at its end.
    pub(super) fn learn(
        &mut self,
        index: &Url,
        links: impl AsyncFnOnce(&Client, Url) -> anyhow::Result<Vec<Url>> + Send,
    ) {
        // Anyone on the way could change a plain answer. Such mirrors serve their own files.
        if index.scheme() != "https" {
            return;
        }
        let cache = Cache::new(self.state, index.as_str());
        let learned = if self.offline {
            cache
                .peek()
                .ok_or("the cache is empty until an attempt has run with this preset".to_owned())
        } else {
            let (certificates, proxy) = (&self.found.certificates, self.proxy);
            // On a thread of its own, since the caller may be inside a runtime.
            cache.get(|| {
                thread::scope(|scope| {
                    let asking = scope.spawn(|| ask(index, client(certificates, proxy)?, links));
                    asking.join().map_err(|_| anyhow!("asking failed"))?
                })
            })
        };
        let host = index.host_str().unwrap_or_default();
        match learned {
            Ok(learned) => self.admit(learned, host),
            Err(why) => self.notice(format!("the download host of {host} is not known: {why}")),
        }
    }

    fn admit(&mut self, learned: Learned, registry: &str) {
        for rule in learned.hosts {
            let reach = match rule.target() {
                Target::Name(name) if name.is_localhost() => Reach::Loopback,
                Target::Range(range) => Reach::of(range.addr()),
                _ => Reach::Public,
            };
            match (reach, learned.private) {
                (Reach::Public | Reach::Private, true) => self.found.downloads.push(rule),
                (Reach::Public, false) => self.found.downloads.push(rule.public_only()),
                _ => self.notice(format!(
                    "{registry} sends downloads to the {reach} address {rule}, which stays closed: allow it yourself if you mean to"
                )),
            }
        }
    }
}

fn client(certificates: &[std::path::PathBuf], proxy: Option<&str>) -> anyhow::Result<Client> {
    let bundles = certificates.iter().flat_map(fs::read);
    let roots = bundles
        .flat_map(|pem| Certificate::from_pem_bundle(&pem))
        .flatten();
    let builder = crate::util::http::outside(proxy)?
        .https_only(true)
        .timeout(TIMEOUT)
        .tls_certs_merge(roots);
    Ok(builder.build()?)
}

fn ask(
    index: &Url,
    client: Client,
    links: impl AsyncFnOnce(&Client, Url) -> anyhow::Result<Vec<Url>>,
) -> anyhow::Result<Learned> {
    let base = format!("{}/", index.as_str().trim_end_matches('/')).parse()?;
    let links = runtime()?.block_on(links(&client, base))?;
    let links = links.iter().filter_map(|link| public_url(link.as_str()));
    let others = links.filter(|link| link.origin() != index.origin());
    let hosts: BTreeSet<_> = others.flat_map(|link| Rule::for_origin(&link)).collect();
    ensure!(
        hosts.len() <= MAX_HOSTS,
        "it names over {MAX_HOSTS} hosts: allow those that you need yourself"
    );
    let addresses = index.socket_addrs(|| None).unwrap_or_default();
    let private =
        !addresses.is_empty() && addresses.iter().all(|a| Reach::of(a.ip()) != Reach::Public);
    Ok(Learned { hosts, private })
}
