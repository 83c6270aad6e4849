//! Gathers the rules: the file's, the command line's, the presets', then the defaults.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::error::MAX_RULES;
use super::file::Merged;
use super::flags::Flags;
use super::layers::Located;
use super::mirrors::mirrors;
use super::presets::{Invocation, PresetName, conflicts};
use super::schema::GitRemote;
use super::{Context, Effect, Effective, Environment, PolicyError, Remote, Sourced};
use crate::rules::{BrokeredSecret, Host, Reach, Requests, Rule, Target};
use crate::types::event::Protocol;
use crate::types::settings::DATABASE_PORTS;

pub(super) fn add_rules(
    effective: &mut Effective,
    merged: &Merged,
    flags: &Flags,
    command: &[OsString],
    context: &Context,
    environment: &dyn Environment,
) -> Result<(), PolicyError> {
    let network = &merged.section.network;
    if network.rules().count() + flags.allow.len() > MAX_RULES {
        return Err(PolicyError::TooManyRules);
    }
    let file = effective.source.clone().unwrap_or_default();
    let source = |line, layer: usize| match merged.names.get(layer).filter(|n| !n.is_empty()) {
        Some(section) => format!("{}:{line} ({section})", file.display()),
        None => format!("{}:{line}", file.display()),
    };
    for Located {
        line,
        layer,
        value: (effect, rule),
    } in network.rules()
    {
        effective.add(Sourced {
            effect,
            ..Sourced::allow(rule.clone(), source(line, layer))
        });
    }
    effective.allow(flags.allow.iter().cloned(), "--allow");

    let flagged = &flags.presets;
    let narrow = network.narrow_to_manifests == Some(true);
    let files = narrow.then(|| environment.file_names()).flatten();
    // The check of the policy has refused a name that is not known.
    let listed = network
        .presets
        .iter()
        .flat_map(|word| effective.known_presets.named(&word.0));
    let names = Vec::from_iter(BTreeSet::from_iter(listed.chain(flagged.iter().copied())));
    effective
        .presets
        .extend(names.iter().filter(|name| name.preset().agent));
    let invocation = Invocation {
        context,
        agent: effective.agent_in(command),
    };
    let with_files = |name: &PresetName| (*name, invocation.files_of(*name, effective));
    let presets = Vec::from_iter(names.iter().map(with_files));
    let conflicts = conflicts(&presets, effective, &invocation);
    for (name, own_files) in &presets {
        let preset = name.preset();
        let conflict = conflicts.iter().find(|(loser, _)| loser == name);
        let absent = files.as_ref().is_some_and(|all| !preset.is_used_by(all));
        if !absent || preset.manifests.is_empty() || flagged.contains(name) {
            preset.apply(
                *name,
                effective,
                own_files,
                conflict.map(|(_, why)| why.clone()),
                environment,
            );
        }
        if let Some(set_up) = effective.set_ups.get_mut(name) {
            set_up.is_in_use = flagged.contains(name);
        }
    }

    if network.os_packages.unwrap_or(merged.defaults) {
        add_mirrors(effective);
    }
    if let Some(remote) = &context.remote {
        let remote = &remote.behind(effective.ssh_alias.as_ref());
        let default = match is_narrowed(effective, &remote.rule()) {
            _ if !merged.defaults => GitRemote::Closed,
            true => GitRemote::Read,
            false => GitRemote::Open,
        };
        add_remote(effective, remote, network.git_remote.unwrap_or(default));
    }
    warn_of_ineffective_rules(effective);
    warn_of_open_databases(effective);
    Ok(())
}

fn warn_of_open_databases(effective: &mut Effective) {
    let is_database = |sourced: &&Sourced| {
        let mut ports = sourced.rule.open_ports().into_iter().flatten();
        sourced.effect == Effect::Allow && ports.any(|port| DATABASE_PORTS.contains(&port))
    };
    if let Some(Sourced { rule, source, .. }) = effective
        .listed
        .iter()
        .find(is_database)
        .filter(|_| effective.database.is_none() && effective.other_databases.is_empty())
    {
        effective.notices.push(format!(
            "{source} opens {rule}, where the attempt may change a real database: a `database` section gives it a fork instead"
        ));
    }
}

/// Whether the operator allows only some requests there, which a default must not undo.
fn is_narrowed(effective: &Effective, rule: &Rule) -> bool {
    let (Target::Name(name) | Target::Domain(name)) = rule.target() else {
        return false;
    };
    let mut ports = rule.open_ports().into_iter().flatten();
    ports.any(|port| effective.rules.narrows(name, port))
}

fn add_mirrors(effective: &mut Effective) {
    for mirror in mirrors(Path::new("/")) {
        let methods: &[&str] = match is_narrowed(effective, &mirror) {
            true => &["GET", "HEAD"],
            false => &[],
        };
        let rule = Requests::new(methods, [""; 0]).and_then(|only| mirror.narrowed(only));
        effective.allow(rule, "os_packages");
    }
}

fn add_remote(effective: &mut Effective, remote: &Remote, access: GitRemote) {
    // The repository chose this address, and a repository must not open these.
    let guarded = |address| matches!(Reach::of(address), Reach::Metadata | Reach::LinkLocal);
    let rules = match access {
        GitRemote::Closed => return,
        _ if matches!(remote.host(), Host::Address(address) if guarded(*address)) => {
            Err("it is a link-local or cloud metadata address")
        }
        GitRemote::Open => Ok(vec![remote.rule()]),
        GitRemote::Read => remote
            .fetch_rules()
            .ok_or("only an HTTP or HTTPS remote with a host name can be narrowed to fetching"),
    };
    match rules {
        Ok(rules) => effective.allow(rules, "git_remote"),
        Err(why) => effective
            .notices
            .push(format!("the origin {remote} stays closed: {why}")),
    }
}

/// Says where the policy holds less, or does less, than its author would think.
fn warn_of_ineffective_rules(effective: &mut Effective) {
    let mut notices = BTreeSet::new();
    let narrowed = |s: &&Sourced| s.effect == Effect::Allow && s.rule.requests().is_some();
    for Sourced { rule, source, .. } in effective.listed.iter().filter(narrowed) {
        if let Target::Name(name) | Target::Domain(name) = rule.target()
            && !is_narrowed(effective, rule)
        {
            notices.insert(format!(
                "{source} allows only some requests to {name}, but another rule allows them all: `ams policy show` lists both"
            ));
        }
    }
    let passes = |host, port| effective.rules.decide(&host, port, Protocol::Tcp).passes();
    for BrokeredSecret { name, hosts, .. } in &effective.secrets {
        for host in hosts {
            if let (Target::Name(to) | Target::Domain(to), Some(Some(port))) =
                (host.target(), host.open_ports().first())
                && !passes(Host::Name(to.clone()), *port)
            {
                notices.insert(format!(
                    "the secret {name} is for {host}, which no rule allows: add it to network.allow"
                ));
            }
        }
    }
    effective.notices.extend(notices);
}
