//! What a preset adds to the policy in force.

use super::labels::Label;
use super::preset::{Credentials, Preset, PresetRegistry, ReadRule};
use crate::policy::caller::variable;
use crate::policy::{Effective, Environment, PresetName, Risk, Sourced};
use crate::rules::{BrokeredSecret, Rule, RuleError, SecretValue};
use crate::types::secret::SecretSource;

impl Preset {
    pub(in crate::policy) fn apply(
        &self,
        name: PresetName,
        effective: &mut Effective,
        environment: &dyn Environment,
    ) {
        let credentials = self.credentials.as_ref();
        let has_key = credentials.is_some_and(|keys| self.broker(keys, name, effective));
        for host in self.hosts.iter().filter(|host| !(host.login && has_key)) {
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

        // A tenant is not the caller, and gets none of the caller's settings.
        let personal = effective.tenant.is_none();
        for copy in self.home_files.iter().filter(|c| !(c.login && has_key)) {
            effective.home_files.extend(copy.file(personal));
            effective.notices.extend(copy.notice(personal));
        }
        effective.notices.extend(self.notice.clone());
    }

    /// Hands the caller's keys to the gateway, and tells whether the tool has one.
    fn broker(
        &self,
        credentials: &Credentials,
        name: PresetName,
        effective: &mut Effective,
    ) -> bool {
        let mut server = self.hosts.first().map(|first| first.host.clone());
        let configured = effective.env.set.get(&credentials.endpoint).cloned();
        if let Some(endpoint) = configured.or_else(|| variable(&credentials.endpoint)) {
            let rule = endpoint.parse::<Rule>();
            // The gateway puts a key in only over TLS, and only on the way to a name.
            let tls = endpoint.trim().to_lowercase().starts_with("https://");
            let takes_key = |rule: &Rule| tls && rule.ensure_inspectable().is_ok();
            server = rule.clone().ok().filter(takes_key);
            allow(effective, name, rule.map(|rule| vec![rule]), Risk::Upload);
            effective.env.pass.insert(credentials.endpoint.clone());
        }
        let mut has_key = false;
        for (inside, candidates) in &credentials.variables {
            if effective.env.names(inside) || effective.secrets.iter().any(|s| s.name == *inside) {
                has_key = true;
                continue;
            }
            let Some(outside) = candidates.iter().find(|name| variable(name).is_some()) else {
                continue;
            };
            let Some(server) = &server else {
                effective.notices.push(format!(
                    "{outside} is withheld, since {} is not an https:// URL with a host name: `--env {inside}` hands the key itself to the attempt",
                    credentials.endpoint
                ));
                continue;
            };
            has_key = true;
            effective.secret_variables.insert(outside.clone());
            effective.secrets.push(BrokeredSecret {
                name: inside.clone(),
                value: SecretValue::At(SecretSource::Env(outside.clone())),
                optional: false,
                hosts: vec![server.clone()],
            });
        }
        has_key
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
