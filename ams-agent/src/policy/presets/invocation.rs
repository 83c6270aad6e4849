//! Where a command starts, and the agent that it names.

use std::ffi::OsString;

use super::agent_files::AgentFiles;
use super::catalog::PresetName;
use crate::policy::{Context, Effective};

pub struct Invocation<'a> {
    pub context: &'a Context,
    /// With its arguments.
    pub agent: Option<(PresetName, Vec<OsString>)>,
}

impl Invocation<'_> {
    /// `None` unless the command names this agent.
    pub(super) fn arguments_of(&self, name: PresetName) -> Option<&[OsString]> {
        self.agent
            .as_ref()
            .filter(|(agent, _)| *agent == name)
            .map(|(_, arguments)| &**arguments)
    }

    /// The result caches what it reads, so make one for each preset and share it.
    pub fn files_of(&self, name: PresetName, effective: &Effective) -> AgentFiles<'_> {
        let preset = name.preset();
        let mut files = AgentFiles::new(
            &preset.moved,
            preset.json_has_comments,
            effective.tenant.is_none(),
            self.context,
        );
        files.profile = preset.profiles.as_ref().and_then(|profiles| {
            let usual = files.find(&profiles.of)?;
            let chosen = profiles.chosen(&usual, self.arguments_of(name)?)?;
            Some((usual, chosen))
        });
        files
    }
}
