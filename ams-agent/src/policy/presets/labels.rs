//! The risk of any rule, judged by the labels that the presets give their hosts.

use std::sync::LazyLock;

use super::preset::{PresetHost, PresetName};
use crate::policy::risk::Risk;
use crate::rules::{Reach, Rule, Target};

static LABELLED: LazyLock<Vec<PresetHost>> = LazyLock::new(|| {
    let presets = PresetName::all().flat_map(PresetName::load);
    presets.flat_map(|preset| preset.hosts).collect()
});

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
        let known = LABELLED.iter().filter(|host| fits(&host.host));
        let known = known.map(|host| host.risk).max().unwrap_or(Self::Unknown);
        known.narrowed_by(rule)
    }

    /// Without a request body, only the URL and the headers carry anything out.
    fn narrowed_by(self, rule: &Rule) -> Self {
        if rule
            .requests()
            .is_some_and(|requests| requests.only_reads())
        {
            self.min(Self::Signal)
        } else {
            self
        }
    }
}
