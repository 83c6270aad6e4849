//! Running `workspace.validate` and `workspace.health` on a commit. A check has the attempt's rules,
//! presets and grants, and nothing that the attempt wrote but its branch.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::handle::Attempt;
use super::start::gates_of;
use crate::approvals::Grants;
use crate::enforcer::client::Link;
use crate::policy::{self, Effective, asker};
use crate::sandbox::dirs::{Dirs, name_scratch, remove_scratch};
use crate::sandbox::{Contents, ReportMode, script};
use crate::store::manifest::MergeGates;
use crate::types::settings::SchemaGate;
use crate::util::progress::with_progress;
use crate::workspace::{Extras, Repository, remove_tree};

#[derive(Clone, Copy)]
pub enum Check {
    Validate,
    Health,
}

impl Check {
    fn command(self, gates: &MergeGates) -> Option<&str> {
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

pub struct Checks<'a> {
    attempt: &'a Arc<Attempt>,
    repository: &'a Repository,
    /// The gates that the attempt ran under and those now in force, each with the policy to run them.
    gates: [(MergeGates, Effective); 2],
}

impl<'a> Checks<'a> {
    pub fn load(
        attempt: &'a Arc<Attempt>,
        repository: &'a Repository,
        policy: Option<&Path>,
    ) -> Result<Self> {
        let (choice, gates) = {
            let manifest = attempt.manifest.read();
            (manifest.policy.clone(), manifest.gates.clone())
        };
        let load = |file: Option<&Path>| {
            let options = policy::Options {
                policy: file.map(Path::to_owned),
                allow: choice.allow.clone(),
                presets: choice.presets.clone(),
                read: choice.read.iter().map(|path| path.to_path_buf()).collect(),
                tenant: choice.tenant.clone(),
                ..Default::default()
            };
            policy::load(&options, Some(repository.root()), &attempt.state)
        };
        let present = load(policy)?;
        let other = choice
            .file
            .as_deref()
            .filter(|file| Some(*file) != present.source.as_deref());
        let own = other.map_or_else(|| Ok(present.clone()), |file| load(Some(file)));
        let own = own.unwrap_or_else(|error| {
            log::warn!("the attempt's own gates run under the present policy: {error:#}");
            present.clone()
        });
        Ok(Self {
            attempt,
            repository,
            gates: [(gates, own), (gates_of(&present), present)],
        })
    }

    /// The stricter of the two.
    pub fn schema_gate(&self) -> SchemaGate {
        let both = self.gates.iter().filter_map(|(gates, _)| gates.schema);
        both.max().unwrap_or_default()
    }

    /// Returns why `commit` fails, if it does. An error is no verdict on the commit.
    pub fn run(&self, check: Check, commit: &str, link: &mut Link) -> Result<Option<String>> {
        let mut passed = Vec::new();
        for (gates, policy) in &self.gates {
            let Some(command) = check.command(gates) else {
                continue;
            };
            let scripts: Vec<_> = gates
                .setup
                .as_deref()
                .into_iter()
                .chain([command])
                .collect();
            if scripts == passed {
                continue;
            }
            log::info!("running {}: {command}", check.key());
            match self.run_scripts(gates, policy, &scripts, commit, link)? {
                0 => passed = scripts,
                code => return Ok(Some(format!("{} failed with status {code}", check.key()))),
            }
        }
        Ok(None)
    }

    fn run_scripts(
        &self,
        gates: &MergeGates,
        policy: &Effective,
        scripts: &[&str],
        commit: &str,
        link: &mut Link,
    ) -> Result<u8> {
        let Attempt {
            id,
            state,
            manifest,
            ledger,
        } = &**self.attempt;
        // After an error all this is left to recovery, which first ends whatever still runs.
        let (live, scratch) = (state.live_dir(id), name_scratch(state)?);
        manifest.update(|manifest| manifest.scratch = Some(scratch.clone()))?;
        // Its cache is empty, since the attempt could write the repository's.
        let mut dirs = Dirs::create(&live, &scratch)?;
        let pool = manifest.read().pool(state);
        let workspace = pool.workspace(
            &self.attempt.check_workspace(),
            self.repository.clone(),
            policy.tenant.as_deref(),
        );
        let extras = Extras {
            copy: gates.copy.clone(),
            dependencies: gates.dependencies,
            ..Extras::default()
        };
        with_progress("preparing a workspace", || {
            workspace.prepare(commit, &id.branch(), &extras)
        })?;
        dirs.work_in(&workspace, &extras.directory);
        let ran = link.run(async |enforcer| {
            let grants = Grants::new(ledger.clone(), asker(policy, Some(id)));
            let _control = self.attempt.serve_control(
                grants.clone(),
                Arc::default(),
                Default::default(),
                None,
            )?;
            let contents = Contents {
                state,
                dirs: &dirs,
                program: "/bin/sh".as_ref(),
                variables: id.variables(),
                grants: Some(grants),
                fork: None,
            };
            script::run(
                enforcer,
                scratch.cgroup,
                policy,
                contents,
                scripts,
                ReportMode::AtOnce,
            )
            .await
        })?;
        if ran.closed.cgroup_is_left {
            self.attempt.end_processes(link)?;
        }
        with_progress("clearing the workspace", || {
            // A tree that cannot be looked at is removed, and not pooled.
            workspace.release(workspace.look().ok())?;
            remove_scratch(state, &live, &scratch)
        })?;
        remove_tree(&live)?;
        Ok(ran.code)
    }
}
