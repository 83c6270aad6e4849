//! Running `database.migrate`, `workspace.validate` and `workspace.health` on a commit. A check has the
//! attempt's rules, presets and grants, a fresh fork, and nothing that the attempt wrote but its branch.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::handle::Attempt;
use crate::approvals::Grants;
use crate::database::fork::Fork;
use crate::database::{ForkContext, ForkFiles};
use crate::enforcer::client::Link;
use crate::policy::{self, Effective, asker};
use crate::sandbox::script::{Ended, Work};
use crate::sandbox::{Helpers, ReportMode};
use crate::store::manifest::MergeGates;
use crate::types::review::Review;
use crate::types::settings::{Mode, SchemaGate};
use crate::util::progress::with_progress;
use crate::workspace::{Extras, Repository};

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Migrate,
    Validate,
    Health,
}

impl Check {
    fn command(self, gates: &MergeGates) -> Option<&str> {
        match self {
            Self::Migrate => gates.migrate.as_deref(),
            Self::Validate => gates.validate.as_deref(),
            Self::Health => gates.health.as_deref(),
        }
    }

    fn key(self) -> &'static str {
        match self {
            Self::Migrate => "database.migrate",
            Self::Validate => "workspace.validate",
            Self::Health => "workspace.health",
        }
    }
}

pub struct Checks {
    attempt: Arc<Attempt>,
    repository: Repository,
    /// The gates that the attempt ran under and those now in force, each with the policy to run them.
    gates: [(MergeGates, Effective); 2],
}

impl Checks {
    pub fn load(
        attempt: &Arc<Attempt>,
        repository: &Repository,
        policy: Option<&Path>,
    ) -> Result<Self> {
        let (choice, mut gates) = {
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
        // Its own checks need the merged code's schema too.
        if gates.migrate.is_none() && own.database.is_some() {
            gates.migrate = gates_of(&present).migrate;
        }
        Ok(Self {
            attempt: attempt.clone(),
            repository: repository.clone(),
            gates: [(gates, own), (gates_of(&present), present)],
        })
    }

    /// The policy that is in force now.
    pub fn policy(&self) -> &Effective {
        &self.gates[1].1
    }

    /// The stricter of the two.
    pub fn schema_gate(&self) -> SchemaGate {
        let both = self.gates.iter().filter_map(|(gates, _)| gates.schema);
        both.max().unwrap_or_default()
    }

    pub fn has(&self, check: Check) -> bool {
        self.gates
            .iter()
            .any(|(gates, _)| check.command(gates).is_some())
    }

    /// Returns what the migrations did, or why `commit` fails. An error is no verdict on the commit.
    pub fn run(
        &self,
        check: Check,
        commit: &str,
        link: &mut Link,
    ) -> Result<Result<Option<Review>, String>> {
        let (mut passed, mut rehearsed) = (Vec::new(), None::<Review>);
        for (gates, policy) in &self.gates {
            let Some(command) = check.command(gates) else {
                continue;
            };
            // The merged code expects its schema.
            let migrate = gates.migrate.as_deref().filter(|_| check != Check::Migrate);
            let scripts = Vec::from_iter(
                [gates.setup.as_deref(), migrate, Some(command)]
                    .into_iter()
                    .flatten(),
            );
            if scripts == passed {
                continue;
            }
            log::info!("running {}: {command}", check.key());
            match self.run_scripts(check, gates, policy, &scripts, commit, link)? {
                (0, review) => {
                    passed = scripts;
                    review
                        .into_iter()
                        .for_each(|review| rehearsed.get_or_insert_default().extend(review));
                }
                (code, _) => return Ok(Err(format!("{} failed with status {code}", check.key()))),
            }
        }
        Ok(Ok(rehearsed))
    }

    /// No lease is stored: after a crash, `ams gc` finds the fork by its label.
    async fn fork(
        &self,
        gates: &MergeGates,
        policy: &Effective,
        helpers: &Helpers<'_>,
    ) -> Result<Option<Fork>> {
        let Attempt {
            id,
            state,
            manifest,
            ..
        } = &*self.attempt;
        let must_migrate = gates.migrate.is_some();
        let had_none = manifest
            .read()
            .checkpoint
            .as_ref()
            .is_some_and(|own| own.options.no_db);
        let Some(mut settings) = policy
            .database
            .clone()
            .filter(|_| must_migrate || !had_none)
        else {
            ensure!(
                !must_migrate,
                "the attempt ran under `database.migrate`, and the policy no longer has a database to rehearse it on"
            );
            return Ok(None);
        };
        settings.keep_until_merge = false;
        if must_migrate {
            settings.mode = Mode::Fork;
        }
        let context = ForkContext {
            id,
            state: state.root(),
            tenant: policy.tenant.as_deref(),
            checkout: self.repository.root(),
            files: ForkFiles(state.live_dir(id).join("fork")),
        };
        match Fork::create(&settings, None, &context, helpers, &|_| Ok(())).await {
            // A check need not use the database, and whoever merges may lack the parent's secret.
            Err(error) if !must_migrate => {
                log::warn!("the check runs without a database: {error:#}");
                Ok(None)
            }
            created => created.map(Some),
        }
    }

    fn run_scripts(
        &self,
        check: Check,
        gates: &MergeGates,
        policy: &Effective,
        scripts: &[&str],
        commit: &str,
        link: &mut Link,
    ) -> Result<(u8, Option<Review>)> {
        let Attempt {
            id,
            state,
            manifest,
            ledger,
        } = &*self.attempt;
        // Its cache is empty, since the attempt could write the repository's.
        let mut sandbox = self.attempt.scratch_sandbox()?;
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
        sandbox.dirs.work_in(&workspace, &extras.directory);
        let (ran, review) = link.run(async |enforcer| {
            let grants = Grants::new(ledger.clone(), asker(policy, Some(id)));
            let _control = self.attempt.serve_control(
                grants.clone(),
                Arc::default(),
                Default::default(),
                None,
                Default::default(),
            )?;
            let work = Work::Scripts(scripts, ReportMode::AtOnce);
            let make_fork = async |helpers: &Helpers| self.fork(gates, policy, helpers).await;
            let Ended { ran, fork } = sandbox
                .run(enforcer, policy, Some(grants), work, make_fork)
                .await?;
            let mut review = None;
            match fork {
                Some(fork) if check == Check::Migrate => {
                    review = Some(
                        fork.finish_rehearsal(&Helpers::default(), &|_| Ok(()))
                            .await,
                    )
                }
                Some(fork) => fork.discard(&|_| Ok(())).await,
                None => {}
            }
            anyhow::Ok((ran?, review))
        })?;
        if ran.cgroup_is_left {
            self.attempt.end_processes(link)?;
        }
        with_progress("clearing the workspace", || {
            // A tree that cannot be looked at is removed, and not pooled.
            workspace.release(workspace.look().ok())?;
            sandbox.remove()
        })?;
        Ok((ran.code, review))
    }
}

pub fn gates_of(policy: &Effective) -> MergeGates {
    let workspace = policy.workspace.clone();
    MergeGates {
        dependencies: workspace.brings_dependencies(),
        copy: workspace.copy,
        setup: workspace.setup,
        validate: workspace.validate,
        health: workspace.health,
        schema: policy
            .database
            .as_ref()
            .map(|database| database.schema_changes),
        migrate: policy
            .database
            .as_ref()
            .and_then(|database| database.migrate.clone()),
    }
}
