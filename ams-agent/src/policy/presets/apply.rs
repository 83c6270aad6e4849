//! What a preset adds to the policy in force.

use jiff::Timestamp;

use super::agent_files::AgentFiles;
use super::catalog::PresetName;
use super::following::Followed;
use super::home_file::Json;
use super::labels::Label;
use super::preset::{Connectors, Preset, PresetHost, PresetRegistry, ReadRule};
use super::set_up::SetUp;
use super::sources::Sources;
use super::tables::{only_at, render};
use crate::policy::{Effect, Effective, Environment, Risk, Sourced, caller};
use crate::profiles::merge;
use crate::rules::{Requests, Rule, RuleError};
use crate::types::settings::HomeFile;
use crate::util::text::span;

impl Preset {
    /// With a `conflict`, it opens nothing.
    pub(in crate::policy) fn apply(
        &'static self,
        name: PresetName,
        effective: &mut Effective,
        files: &AgentFiles,
        conflict: Option<String>,
        environment: &dyn Environment,
    ) {
        effective.presets.insert(name);
        let mut set_up = self.set_up.find(files);
        let mut followed = conflict
            .map_or_else(|| self.follow_servers(files, effective), Err)
            .unwrap_or_else(|why| {
                // Its usual server is not where the caller's key and prompts go.
                set_up
                    .notices
                    .push(format!("preset {name} opens nothing: {why}"));
                effective.unfollowed.push((name, why));
                Followed {
                    is_elsewhere: true,
                    ..Followed::default()
                }
            });
        set_up.notices.append(&mut followed.notices);
        let needs_login = !followed.has_key && !followed.is_elsewhere;
        let is_open = |host: &&PresetHost| {
            let has_key = |server| followed.usual_servers.contains(server);
            !followed.is_elsewhere
                && (needs_login || !host.login)
                && host.server.iter().all(has_key)
        };
        for host in self.hosts.iter().filter(is_open) {
            allow(effective, name, host.rules(name.read_only), host.risk);
        }
        for server in std::mem::take(&mut followed.other_servers) {
            allow(effective, name, server.map(|rule| vec![rule]), Risk::Upload);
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
        if let Some(connectors) = &self.connectors {
            // A variable may hold one too.
            let is_passed = |name: &String| caller::variable(name).is_some();
            let has_login = self.has_login(files) || self.pass.iter().any(is_passed);
            connectors.close(name, needs_login && has_login, &mut followed, effective);
        }
        self.add_files(name, needs_login, files, followed, &mut set_up, effective);
        effective.set_ups.insert(name, set_up);
    }

    /// A damaged one is named where it would be copied.
    fn has_login(&'static self, files: &AgentFiles) -> bool {
        self.login
            .iter()
            .any(|login| matches!(login.find(files), Ok(Some(_))))
    }

    fn follow_servers(
        &'static self,
        files: &AgentFiles,
        effective: &mut Effective,
    ) -> Result<Followed, String> {
        let sources = Sources::read(&self.credentials.sources, files, self.has_login(files));
        let sources =
            sources.map_err(|why| format!("{why}, and it may name the agent's server: mend it"))?;
        self.follow(&sources, effective)
    }

    fn add_files(
        &'static self,
        name: PresetName,
        needs_login: bool,
        files: &AgentFiles,
        mut followed: Followed,
        set_up: &mut SetUp,
        effective: &mut Effective,
    ) {
        let mut added = |path: &str| followed.added.remove(path).unwrap_or_default();
        let copies = self
            .home_files
            .iter()
            .map(|copy| (&copy.path, copy.contents(files, added(&copy.path), set_up)));
        let mut copies = Vec::from_iter(copies);
        if let Some(profiles) = &self.profiles
            && let Some(usual) = files.find(&profiles.of)
        {
            effective
                .home_files
                .extend(profiles.others(&usual, files.profile_of(&usual)));
        }
        if let Some(file) = &self.login {
            let found = if needs_login {
                file.find(files)
            } else {
                Ok(None)
            };
            let contents = found.and_then(|found| {
                let (login, copy) = found.unzip();
                let (mut copy, now) = (copy.unwrap_or_default(), Timestamp::now());
                set_up.notices.extend(file.end_of(&copy).filter(|end| *end < now).map(|end| format!(
                    "your {name} login expired {} ago, and ams renews none: run {name} outside ams once, and this attempt follows",
                    span(end, now)
                )));
                set_up.login = login;
                merge(&mut copy, added(&file.path));
                render(&file.path, copy)
            });
            copies.push((&file.path, contents));
        }
        for (path, contents) in copies {
            let file = |contents| HomeFile {
                path: path.as_str().into(),
                contents,
            };
            match contents {
                Ok(contents) => effective.home_files.extend(contents.map(file)),
                Err(why)
                    if effective
                        .unfollowed
                        .iter()
                        .any(|(_, said)| said.starts_with(&why)) => {}
                Err(why) => set_up
                    .notices
                    .push(format!("{why}, so the attempt goes without it")),
            }
        }
    }
}

impl Connectors {
    fn close(
        &self,
        name: PresetName,
        has_login: bool,
        followed: &mut Followed,
        effective: &mut Effective,
    ) {
        let is_asked_for = |sourced: &Sourced| {
            sourced.effect == Effect::Allow
                && sourced.risk.is_none()
                && sourced.rule.target() == self.host.target()
        };
        if effective.listed.iter().any(is_asked_for) {
            return;
        }
        for (file, set) in &self.set {
            for (way, Json(value)) in set {
                merge(
                    followed.added.entry(file.clone()).or_default(),
                    only_at(way, value.clone()),
                );
            }
        }
        let closed =
            Requests::new([""; 0], &self.paths).and_then(|only| self.host.clone().narrowed(only));
        if has_login {
            effective.add(Sourced {
                effect: Effect::Deny,
                // Without its paths, the whole host stays closed.
                ..Sourced::implied(
                    closed.unwrap_or(self.host.clone()),
                    format!("preset {name}: your account's connectors"),
                )
            });
        }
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
