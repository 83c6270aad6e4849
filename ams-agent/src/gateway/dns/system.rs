//! The system's settings for lookups: `/etc/hosts` and `/etc/resolv.conf`.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;

use hickory_resolver::config::{NameServerConfig, ResolverConfig, ResolverOpts};
use hickory_resolver::proto::rr::Name;
use hickory_resolver::system_conf::parse_resolv_conf;

use super::hosts::{self, Hosts};
use crate::util::fs::if_present;

const FILES: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];

pub struct System {
    pub hosts: Hosts,
    pub config: ResolverConfig,
    pub options: ResolverOpts,
    pub version: Version,
}

/// Differs once a file has been written or replaced, or a link to it has been pointed elsewhere.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Version([Option<Stamp>; 2]);

/// A file's device, inode, size and time of change.
type Stamp = (u64, u64, u64, i64, i64);

impl Version {
    pub fn now() -> Self {
        Self(FILES.map(|file| {
            let m = fs::metadata(file).ok()?;
            Some((m.dev(), m.ino(), m.len(), m.ctime(), m.ctime_nsec()))
        }))
    }
}

impl System {
    pub fn read() -> io::Result<Self> {
        // Taken first, so that a change during the reading is seen later.
        let version = Version::now();
        let [hosts, resolv_conf] = FILES.map(read);
        let (config, options) = settings_in(&String::from_utf8_lossy(&resolv_conf?));
        Ok(Self {
            hosts: hosts::parse(&String::from_utf8_lossy(&hosts?)),
            config,
            options,
            version,
        })
    }
}

fn settings_in(resolv_conf: &str) -> (ResolverConfig, ResolverOpts) {
    let lines = Vec::from_iter(resolv_conf.lines().map(without_bad_domains));
    // What is left fails only for want of a name server, and then libc asks this machine.
    parse_resolv_conf(lines.join("\n")).unwrap_or_else(|_| {
        let local = vec![NameServerConfig::udp_and_tcp(Ipv4Addr::LOCALHOST.into())];
        (ResolverConfig::from_name_servers(local), Default::default())
    })
}

/// For one search domain that is no name, hickory rejects the whole file. libc does not.
fn without_bad_domains(line: &str) -> String {
    let setting = line.split(['#', ';']).next().unwrap_or_default();
    let mut words = Vec::from_iter(setting.split_whitespace());
    if let Some(&("search" | "domain")) = words.first() {
        words.retain(|word| Name::from_str_relaxed(word).is_ok());
    }
    words.join(" ")
}

/// As for libc, a file that is missing or forbidden says nothing.
fn read(file: &str) -> io::Result<Vec<u8>> {
    use ErrorKind::{IsADirectory, PermissionDenied};
    match if_present(fs::read(file)) {
        Ok(bytes) => Ok(bytes.unwrap_or_default()),
        Err(error) if matches!(error.kind(), PermissionDenied | IsADirectory) => Ok(Vec::new()),
        Err(error) => Err(io::Error::new(error.kind(), format!("{file}: {error}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_search_domain_costs_neither_the_name_servers_nor_the_other_domains() {
        let text = format!(
            "search a..test {} b.test # c.test\nnameserver 192.0.2.1",
            "x".repeat(64)
        );
        let (config, _) = settings_in(&text);
        assert_eq!(config.name_servers()[0].ip, Ipv4Addr::new(192, 0, 2, 1));
        assert_eq!(
            Vec::from_iter(config.search().iter().map(Name::to_ascii)),
            ["b.test"]
        );
        assert!(
            settings_in("search b.test").0.name_servers()[0]
                .ip
                .is_loopback()
        );
    }
}
