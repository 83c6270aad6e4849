//! Follows the machine from one network to another, as on joining a VPN.
//!
//! It polls. inotify would have to follow each link to the files, and a user gets few instances.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::dns::{System, Version};
use super::network::Network;
use crate::util::sync::lock;

/// It also looks at each lookup. This is for the hosts file, whose names cause none.
const LOOK_EVERY: Duration = Duration::from_secs(5);

pub async fn follow(network: Arc<Network>) {
    let (mut followed, mut failed) = (network.resolver().system.version, None);
    loop {
        let _ = timeout(LOOK_EVERY, network.looked_up.notified()).await;
        let now = Version::now();
        if now == followed {
            continue;
        }
        match adopt(&network).await {
            Ok(version) => followed = version,
            Err(error) if failed.replace(now) != Some(now) => {
                log::warn!("a change to /etc/hosts or /etc/resolv.conf is not followed: {error}");
            }
            Err(_) => {}
        }
    }
}

async fn adopt(network: &Network) -> Result<Version> {
    let system = spawn_blocking(System::read).await??;
    let resolver = Arc::new(network.resolver().changed_to(system));
    // The proxy's new addresses are closed before another name can lead to them.
    for notice in network.proxies.locate(&resolver).await {
        log::warn!("{notice}");
    }
    *lock(&network.resolver) = resolver.clone();
    network.addresses.note_hosts(&resolver.system.hosts);
    network.apply_rules().await?;
    Ok(resolver.system.version)
}
