//! The risk of any rule, judged by the labels that the presets give their hosts.

use super::preset::PresetName;
use crate::policy::risk::Risk;
use crate::rules::{Reach, Requests, Rule, Target};

impl Risk {
    /// From the rule's shape, and from what the presets know of its host.
    pub fn of(rule: &Rule) -> Self {
        let name = match rule.target() {
            Target::Name(name) if name.is_localhost() => return Self::Local,
            Target::Name(name) => name,
            Target::Subdomains(_) => return Self::Broad,
            Target::Range(range) => {
                return match Reach::of(range.addr()) {
                    Reach::Metadata => Self::Metadata,
                    _ if range.prefix_len() < range.max_prefix_len() => Self::Broad,
                    Reach::Public => Self::Unknown,
                    _ => Self::Local,
                };
            }
        };
        // A label that holds for some paths says nothing of the whole host.
        let fits =
            |own: &Rule| own.target().names(name) && (own.requests().is_none() || own == rule);
        let hosts = PresetName::all().flat_map(|name| &name.preset().hosts);
        let labels = hosts.filter(|host| fits(&host.host)).map(|host| host.risk);
        let risk = labels.max().unwrap_or(Self::Unknown);
        // Without a request body, only the URL and the headers carry anything out.
        match rule.requests().is_some_and(Requests::only_reads) {
            true => risk.min(Self::Signal),
            false => risk,
        }
    }
}
