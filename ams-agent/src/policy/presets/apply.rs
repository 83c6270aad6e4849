//! What a preset adds to the policy in force.

use std::path::PathBuf;

use super::home_file::Receiver;
use super::labels::Label;
use super::preset::{Preset, PresetRegistry, ReadRule};
use super::server::Followed;
use super::setup::Setup;
use crate::policy::{Effective, Environment, PresetName, Risk, Sourced};
use crate::rules::{Rule, RuleError};

impl Preset {
    /// `checkout` are the repository's directories.
    pub(in crate::policy) fn apply(
        &self,
        name: PresetName,
        effective: &mut Effective,
        checkout: &[PathBuf],
        environment: &dyn Environment,
    ) {
        effective.presets.insert(name);
        let is_caller = effective.tenant.is_none();
        let to = Receiver {
            is_caller,
            checkout,
        };
        let mut followed = self.follow_server(&to, effective).unwrap_or_else(|why| {
            // Its usual server is not where the caller's key and prompts go.
            effective
                .notices
                .push(format!("preset {name} opens nothing: {why}"));
            effective.unfollowed.push((name.base(), why));
            Followed {
                is_elsewhere: true,
                ..Followed::default()
            }
        });
        if let Some(server) = followed.server {
            allow(effective, name, server.map(|rule| vec![rule]), Risk::Upload);
        }
        let needs_login = !followed.has_key && !followed.is_elsewhere;
        for host in self
            .hosts
            .iter()
            .filter(|host| !followed.is_elsewhere && (needs_login || !host.login))
        {
            allow(effective, name, host.rules(name.read_only), host.risk);
        }
        if let Some(registry) = &self.registry {
            follow(registry, name, effective, environment);
        }
        let env = &mut effective.env;
        env.pass.extend(self.pass.iter().cloned());
        for (variable, value) in &self.set {
            if !env.names(variable) {
                env.set.insert(variable.clone(), value.clone());
            }
        }
        for copy in &self.home_files {
            let to = Receiver {
                is_caller: is_caller && (needs_login || !copy.login),
                checkout,
            };
            match copy.file(&to, followed.added.remove(&copy.path).unwrap_or_default()) {
                Ok(file) => effective.home_files.extend(file),
                Err(why)
                    if effective
                        .unfollowed
                        .iter()
                        .any(|(_, said)| said.starts_with(&why)) => {}
                Err(why) => effective
                    .notices
                    .push(format!("{why}, so the attempt goes without it")),
            }
        }
    }

    fn follow_server(&self, to: &Receiver, effective: &mut Effective) -> Result<Followed, String> {
        let Some(credentials) = &self.credentials else {
            return Ok(Followed::default());
        };
        let has_login = self.home_files.iter().any(|copy| copy.holds_login(to));
        let setup = Setup::read(&credentials.sources, to.is_caller, has_login);
        let setup =
            setup.map_err(|why| format!("{why}, and it may name the agent's server: mend it"))?;
        credentials.follow(
            &setup,
            self.hosts.first().map(|first| &first.host),
            effective,
        )
    }
}

fn follow(
    registry: &PresetRegistry,
    name: PresetName,
    effective: &mut Effective,
    environment: &dyn Environment,
) {
    let followed = environment.follow(registry.client, effective.proxy.as_deref());
    let mut open = |host: Result<Rule, RuleError>, path: &str, risk| {
        let rules = host.and_then(|host| match name.read_only {
            true => ReadRule::rules(&registry.read, &host, path),
            false => Ok(vec![host]),
        });
        allow(effective, name, rules, risk);
    };
    for index in &followed.indexes {
        open(Rule::for_origin(index), index.path(), registry.risk);
    }
    for host in followed.downloads {
        open(Ok(host), "", registry.download_risk());
    }
    effective.home_files.extend(followed.home_files);
    effective
        .files
        .read
        .extend_from_slice(&followed.certificates);
    effective.certificates.extend(followed.certificates);
    effective.notices.extend(followed.notices);
}

/// A host that cannot be narrowed as asked stays closed.
fn allow(
    effective: &mut Effective,
    name: PresetName,
    rules: Result<Vec<Rule>, RuleError>,
    risk: Risk,
) {
    let source = format!("preset {name}");
    let closed = |error| format!("{source} leaves a host closed: {error}");
    effective.notices.extend(rules.as_ref().err().map(closed));
    for rule in rules.into_iter().flatten() {
        let (preset, risk) = (name.to_string(), name.risk_of(risk));
        effective.labels.0.push(Label {
            rule: rule.clone(),
            preset,
            risk,
        });
        effective.add(Sourced {
            risk: Some(risk),
            ..Sourced::allow(rule, &source)
        });
    }
}
