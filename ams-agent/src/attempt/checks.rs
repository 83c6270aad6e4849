//! Running `workspace.validate` and `workspace.health` on a commit, confined like an attempt.

use std::path::Path;

use anyhow::Result;

use super::recover::Past;
use crate::policy::{self, Effective};
use crate::sandbox::dirs::Paths;
use crate::sandbox::scratch::{self, Scratch};
use crate::sandbox::script::{Gate, new_token, reclaim_cgroup, run_gate};
use crate::store::manifest::{Gates, Origin};
use crate::util::progress::with_progress;
use crate::workspace::{Extras, Repository, remove_tree};

#[derive(Clone, Copy)]
pub enum Check {
    Validate,
    Health,
}

impl Check {
    fn command(self, gates: &Gates) -> Option<&str> {
        match self {
            Self::Validate => gates.validate.as_deref(),
            Self::Health => gates.health.as_deref(),
        }
    }

    fn key(self) -> &'static str {
        match self {
            Self::Validate => "workspace.validate",
            Self::Health => "workspace.health",
        }
    }
}

/// The gates of the policy that the attempt ran under, and of the one now in force.
pub struct Checks<'a> {
    past: &'a Past<'a>,
    origin: &'a Origin,
    repository: &'a Repository,
    present: Effective,
    /// Where the attempt's own policy is another file, and still there.
    recorded: Option<Effective>,
}

impl<'a> Checks<'a> {
    pub fn load(
        past: &'a Past,
        origin: &'a Origin,
        repository: &'a Repository,
        policy: Option<&Path>,
    ) -> Result<Self> {
        let load = |policy: Option<&Path>| {
            let options = policy::Options {
                policy: policy.map(Path::to_owned),
                tenant: origin.tenant.clone(),
                ..Default::default()
            };
            policy::load(&options, Some(repository.root()), past.state)
        };
        let present = load(policy)?;
        let file = origin.gates.policy.as_ref().map(|file| file.path());
        let other = file.filter(|file| Some(file) != present.source.as_ref());
        let recorded = other.and_then(|file| load(Some(&file)).ok());
        Ok(Self {
            past,
            origin,
            repository,
            present,
            recorded,
        })
    }

    pub fn both(&self) -> [(Gates, &Effective); 2] {
        [
            (
                self.origin.gates.clone(),
                self.recorded.as_ref().unwrap_or(&self.present),
            ),
            (Gates::of(&self.present), &self.present),
        ]
    }

    /// Returns why `commit` fails, if it does. An error is no verdict on the commit.
    pub fn run(&self, check: Check, commit: &str) -> Result<Option<String>> {
        let mut passed = None;
        for (gates, policy) in self.both() {
            let Some(command) = check.command(&gates) else {
                continue;
            };
            let steps = gates.setup.as_deref().into_iter().chain([command]);
            let steps: Vec<_> = steps
                .map(|step| shell_words::join(["/bin/sh", "-c", step]))
                .collect();
            let script = steps.join(" && ");
            if passed.as_ref() == Some(&script) {
                continue;
            }
            log::warn!("running {}: {command}", check.key());
            match self.run_script(&gates, policy, &script, commit)? {
                0 => passed = Some(script),
                code => return Ok(Some(format!("{} failed with status {code}", check.key()))),
            }
        }
        Ok(None)
    }

    fn run_script(
        &self,
        gates: &Gates,
        policy: &Effective,
        script: &str,
        commit: &str,
    ) -> Result<u8> {
        let Self {
            past,
            origin,
            repository,
            ..
        } = *self;
        let (state, id, token) = (past.state, past.id(), new_token()?);
        // After an error all this is left to `ams gc`, which first ends whatever still runs.
        let scratch = Scratch::create(state, id, &past.dossier, &token)?;
        let workspace = origin.workspace(state, &past.gate_name(), repository.clone());
        let extras = Extras {
            copy: gates.copy.clone(),
            ..Extras::default()
        };
        with_progress("preparing a workspace", false, || {
            workspace.prepare(commit, &id.branch(), &extras)
        })?;
        let tenant = origin.tenant.as_deref();
        let mut paths = Paths::in_place(
            state,
            id,
            &scratch,
            workspace.tree(),
            Some(repository),
            tenant,
        )?;
        paths.move_to(&workspace, &extras.directory);
        let variables = [
            ("AMS_ATTEMPT_ID", id.to_string()),
            ("AMS_RUN_ID", id.run.to_string()),
        ];
        let gate = Gate {
            places: paths.places(),
            script,
            token: &token,
            variables: variables
                .map(|(name, value)| (name.to_owned(), value))
                .into(),
        };
        let code = run_gate(policy, state, gate);
        // The enforcer may have died before it ended what the script left running.
        let reclaimed = reclaim_cgroup(&token);
        let code = code?;
        reclaimed?;
        with_progress("clearing the workspace", false, || {
            workspace.release(workspace.look().ok())?;
            scratch.remove(state, id)
        })?;
        remove_tree(&scratch::marker(state, id))?;
        Ok(code)
    }
}
