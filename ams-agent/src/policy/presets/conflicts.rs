//! Agents that read one variable and use different servers cannot share an attempt's environment.

use std::collections::BTreeMap;

use super::agent_files::AgentFiles;
use super::catalog::PresetName;
use super::invocation::Invocation;
use super::sources::{Server, Sources};
use crate::policy::Effective;

/// Where the requests go that a variable steers or signs.
#[derive(Clone, PartialEq)]
enum Goes {
    Usual,
    To(String),
    Unknown,
}

/// The agents of the policy that must open nothing, each with why. One that the command names stays.
pub fn conflicts(
    presets: &[(PresetName, AgentFiles)],
    effective: &Effective,
    invocation: &Invocation,
) -> Vec<(PresetName, String)> {
    let mut found = Vec::new();
    let agents = presets.iter().filter(|(name, _)| name.preset().agent);
    if agents.clone().count() < 2 {
        return found;
    }
    let all = Vec::from_iter(agents.map(|(name, files)| (*name, claims(*name, files, effective))));
    for (name, own) in all
        .iter()
        .filter(|(name, _)| invocation.arguments_of(*name).is_none())
    {
        let differs = |(other, theirs): &(PresetName, BTreeMap<String, Goes>)| {
            let (variable, _) = own.iter().find(|(variable, goes)| {
                **goes != Goes::Unknown
                    && theirs.get(*variable).is_some_and(|theirs| theirs != *goes)
            })?;
            Some(format!(
                "{name} and {other} both read {variable}, and do not use the same server: `ams run -- {name}` gives it to {name}"
            ))
        };
        found.extend(all.iter().find_map(differs).map(|why| (*name, why)));
    }
    found
}

fn claims(name: PresetName, files: &AgentFiles, effective: &Effective) -> BTreeMap<String, Goes> {
    let preset = name.preset();
    let sources = Sources::read(&preset.credentials.sources, files, false);
    let goes = |server: &Server| {
        // The operator has said where all of them go.
        if server
            .endpoint
            .iter()
            .any(|name| effective.env.set.contains_key(name))
        {
            return None;
        }
        let Ok(sources) = &sources else {
            return Some(Goes::Unknown);
        };
        let has_key = || {
            server
                .variables
                .values()
                .flatten()
                .any(|name| sources.key(server, name).is_some())
        };
        let provider = sources.provider().map(|(_, _, name, _)| name.to_owned());
        match provider.or_else(|| sources.endpoint(server)) {
            Some(address) => Some(Goes::To(address)),
            None => (!preset.has_providers() || has_key()).then_some(Goes::Usual),
        }
    };
    let mut claims = BTreeMap::new();
    for server in &preset.credentials.servers {
        if let Some(goes) = goes(server) {
            let variables = server.endpoint.iter().chain(server.variables.keys());
            claims.extend(variables.map(|variable| (variable.clone(), goes.clone())));
        }
    }
    claims
}
