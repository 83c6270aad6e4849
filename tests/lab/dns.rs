//! The lab's resolver: a real dnsmasq that forwards nothing and logs every query.

use std::collections::BTreeMap;

use crate::hosts::{RESOLVER, SITES, VACANT};
use crate::{Lab, Running, Side};

const LOG: &str = "srv/dns.log";

#[derive(Default)]
pub struct Dns {
    names: BTreeMap<String, Vec<String>>,
    options: Vec<String>,
    server: Option<Running>,
}

impl Dns {
    fn set(&mut self, name: &str, addresses: &[&str]) {
        let addresses = addresses.iter().map(ToString::to_string).collect();
        self.names.insert(name.to_owned(), addresses);
    }
}

impl Lab {
    pub(crate) fn start_dns(&self) {
        self.change_dns(|dns| {
            for (name, addresses) in SITES.iter().chain(VACANT) {
                dns.set(name, addresses);
            }
        });
    }

    /// Makes `name` resolve to `addresses` alone; with none, it no longer exists.
    pub fn name(&self, name: &str, addresses: &[&str]) {
        self.change_dns(|dns| dns.set(name, addresses));
    }

    /// Adds lines to dnsmasq's configuration, such as `cname=www.test,api.test`.
    pub fn dns_options(&self, lines: &str) {
        self.change_dns(|dns| dns.options.push(lines.to_owned()));
    }

    /// The resolver's process id, for a test that stalls it.
    pub fn dns_pid(&self) -> u32 {
        self.dns.lock().unwrap().server.as_ref().unwrap().pid()
    }

    /// The name in each query that has reached the resolver, in order.
    pub fn queries(&self) -> Vec<String> {
        let name = |line: &str| {
            Some(
                line.split_once(" query[")?
                    .1
                    .split(' ')
                    .nth(1)?
                    .to_lowercase(),
            )
        };
        self.read(LOG).lines().filter_map(name).collect()
    }

    /// Whether the resolver was ever asked for `name`.
    pub fn was_queried(&self, name: &str) -> bool {
        self.queries().iter().any(|asked| asked == name)
    }

    fn change_dns(&self, change: impl FnOnce(&mut Dns)) {
        let mut dns = self.dns.lock().unwrap();
        change(&mut dns);
        let mut text = format!(
            "keep-in-foreground\nuser=root\ngroup=root\npid-file=\nno-resolv\nno-hosts\nlocal=/#/\n\
             bind-interfaces\nlisten-address={RESOLVER}\nlog-queries\nlog-facility={}\n",
            self.path(LOG).display()
        );
        for (name, addresses) in &dns.names {
            text.extend(
                addresses
                    .iter()
                    .map(|address| format!("host-record={name},{address}\n")),
            );
        }
        text.extend(dns.options.iter().map(|lines| format!("{lines}\n")));
        let file = self.write("srv/dnsmasq.conf", text);
        // It forks for each TCP client, and such a child would keep the port.
        if let Some(old) = dns.server.take() {
            old.signal(libc::SIGTERM);
            old.wait();
        }
        let server = self.daemon(Side::Server, "dnsmasq").arg("-C").arg(file);
        dns.server = Some(server.listening(&format!("{RESOLVER}:53")));
    }
}
