//! The coding agent that a command starts, by its preset.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::bail;

use super::effective::Effective;
use super::presets::PresetName;
use crate::store::checkpoint::Resume;

impl Effective {
    fn agent_at(&self, program: &Path) -> Option<PresetName> {
        self.known_presets.agent(program.file_name()?.to_str()?)
    }

    /// The agent that `command` is, or that a script among its arguments names, with the words after it.
    pub(super) fn agent_in(&self, command: &[OsString]) -> Option<(PresetName, Vec<OsString>)> {
        let (program, arguments) = command.split_first()?;
        if let Some(agent) = self.agent_at(program.as_ref()) {
            return Some((agent, arguments.to_vec()));
        }
        let script = arguments.join(" ".as_ref()).to_string_lossy().into_owned();
        script
            .split([';', '&', '|', '(', ')', '\n'])
            .find_map(|command| {
                let mut words = command.split_whitespace();
                let is_used = |name: &PresetName| self.presets.contains(name);
                let agent = words.find_map(|word| self.agent_at(word.as_ref()).filter(is_used))?;
                Some((agent, words.map(OsString::from).collect()))
            })
    }

    /// Adds what there is to say to one who runs `command`. It fails if that is an agent which would go
    /// to another server than outside.
    pub fn prepare_for(&mut self, command: &[OsString]) -> anyhow::Result<()> {
        self.agent = self.agent_in(command).map(|(agent, _)| agent);
        let direct = command
            .first()
            .and_then(|program| self.agent_at(program.as_ref()));
        if let Some((agent, why)) = self
            .unfollowed
            .iter()
            .find(|(agent, _)| Some(*agent) == direct)
        {
            bail!("{agent} is not started: {why}");
        }
        if let Some(agent) = direct.filter(|agent| !self.presets.contains(agent)) {
            log::info!(
                "{agent} has none of your keys and settings here: `--preset {agent}` brings them"
            );
        }
        let text = command.join(" ".as_ref()).to_string_lossy().into_owned();
        for (agent, set_up) in &mut self.set_ups {
            set_up.is_in_use |= text.contains(agent.base());
            self.notices
                .extend(set_up.notices.drain(..).filter(|_| set_up.is_in_use));
        }
        Ok(())
    }

    /// Where the agents of this attempt keep their conversations.
    pub fn session_paths(&self) -> BTreeSet<String> {
        let presets = self.presets.iter().chain(&self.agent);
        let paths = presets.flat_map(|name| &name.preset().sessions.paths);
        paths.map(|path| path.as_str().to_owned()).collect()
    }

    /// `earlier` is that of the attempt which this one continues.
    pub fn resume_of(&self, command: &[OsString], earlier: Option<&Resume>) -> Option<Resume> {
        let Some(((agent, arguments), first)) = self.agent_in(command).zip(command.first()) else {
            return earlier.cloned();
        };
        let sessions = &agent.preset().sessions;
        match self.agent_at(first.as_ref()) {
            Some(_) => sessions.resume(first, &arguments),
            // A script's quoting is lost, and it may only mention the agent.
            None => {
                let plain = sessions.resume(&agent.base().into(), &[])?;
                Some(
                    earlier
                        .filter(|earlier| earlier.words == plain.words)
                        .cloned()
                        .unwrap_or(plain),
                )
            }
        }
    }

    /// The agent that `command` asks for an earlier conversation.
    pub fn resuming_agent(&self, command: &[OsString]) -> Option<PresetName> {
        let (agent, arguments) = self.agent_in(command)?;
        let asking = &agent.preset().sessions.asking;
        let asks = |word: &OsString| {
            asking
                .iter()
                .any(|known| word.to_string_lossy().split('=').next() == Some(known))
        };
        arguments.iter().any(asks).then_some(agent)
    }
}
