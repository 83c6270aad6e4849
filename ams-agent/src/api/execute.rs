//! The start of a run's next attempt.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{StatusCode, header};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{Code, Result, no_such_attempt};
use super::input::{Object, Query};
use super::plan::{MAX_STEPS, Plan, Step, check_chain};
use super::runs::{OwnRun, repository};
use super::service::{Service, blocking};
use super::{execution_path, forward, supervisor};
use crate::attempt::{Continuing, RunSpec, StepSpec};
use crate::store::manifest_file;
use crate::types::id::AttemptId;
use crate::types::record::Record;

/// How long a caller who waits is kept for the record of an attempt whose supervisor was killed.
const RECORD_TIMEOUT: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Execute {
    /// A directory inside `workspace_root` to work in, in place. Refused in production mode.
    #[schemars(with = "Option<String>")]
    execution_path: Option<Value>,
    /// An attempt of this run to go on from, with its code, conversation and database.
    #[serde(rename = "continue")]
    parent: Option<String>,
    /// For this attempt, in the place of the run's.
    #[schemars(with = "Option<Vec<Step>>", length(min = 1, max = MAX_STEPS))]
    chain: Option<Vec<Object<Step>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Waiting {
    /// Answer only when the attempt has ended.
    wait: bool,
}

pub async fn execute(
    State(service): State<Arc<Service>>,
    OwnRun(tenant, run): OwnRun,
    Query(Waiting { wait }): Query<Waiting>,
    parts: Parts,
    Object(asked): Object<Execute>,
) -> Result<Response> {
    asked.chain.as_deref().map(check_chain).transpose()?;
    if let Some(parent) = &asked.parent {
        let id = parent
            .parse()
            .ok()
            .filter(|id: &AttemptId| id.run == run.id)
            .ok_or_else(no_such_attempt)?;
        if let Some(answer) =
            forward::to_holder(&service, &id, &parts, json!(asked).to_string().into()).await?
        {
            return Ok(answer);
        }
        check_parent(
            &service,
            &service.record(&id).await?,
            asked.execution_path.is_some(),
        )?;
        // It may have changed what that directory is.
        if let Some(directory) = worked_in_place(&service, id).await? {
            execution_path::check(&service, &tenant, directory.into()).await?;
        }
    }
    let plan = Plan::from_stored(run.chain)?;
    let (own, name) = (service.clone(), tenant.name.clone());
    let mut spec = RunSpec {
        policy: blocking(move || Ok(own.policy_options(&name))).await?,
        title: plan.parsed_title()?,
        timeout: plan.parsed_timeout()?,
        env: plan.env,
        run_id: Some(run.id),
        here: asked.execution_path.is_some(),
        continues: asked.parent.map(|name| Continuing {
            name: Some(name),
            resets_options: true,
        }),
        ..RunSpec::default()
    };
    for Object(step) in asked.chain.unwrap_or(plan.chain) {
        let Step { name, stdin, .. } = step;
        let command = step.command.into_iter().map(Into::into);
        spec.commands.push(command.collect());
        spec.steps.push(StepSpec { name, stdin });
    }
    spec.policy.base = run.base.filter(|_| !spec.here && spec.continues.is_none());
    let repo = run.repo.unwrap_or_default();
    spec.repo = Some(match asked.execution_path {
        Some(path) => execution_path::check(&service, &tenant, path).await?,
        None => repository(&tenant, &repo, spec.policy.base.clone()).await?,
    });
    let (id, exited) = supervisor::start(&service, &tenant, &spec).await?;
    if wait {
        let ended = async {
            exited.cancelled().await;
            let recorded = async {
                let is_open = |record: Record| !record.status.is_final();
                while service.record(&id).await.is_ok_and(is_open) {
                    tokio::time::sleep(LOOK_AGAIN).await;
                }
            };
            tokio::time::timeout(RECORD_TIMEOUT, recorded).await
        };
        service.closing.run_until_cancelled(ended).await;
    }
    // Also on a refusal, since the attempt exists by now.
    let location = [(header::LOCATION, format!("/runs/{}/attempts/{id}", id.run))];
    let record = service.record(&id).await;
    let answer = record.map(|record| match wait && record.status.is_final() {
        true => (StatusCode::OK, Json(record)),
        false => (StatusCode::ACCEPTED, Json(record)),
    });
    Ok((location, answer).into_response())
}

/// The supervisor would refuse these too, in words that may name a host path.
fn check_parent(service: &Service, parent: &Record, has_path: bool) -> Result<()> {
    let id = &parent.attempt_id;
    Err(match parent.outcome {
        _ if has_path => Code::InvalidRequest
            .because("an attempt goes on where the earlier one worked: leave out execution_path"),
        _ if !parent.status.is_final() => {
            Code::NotFinished.because(format_args!("{id} still runs: wait for it, or stop it"))
        }
        Some(outcome) => Code::CannotContinue.because(format_args!(
            "{id} is {outcome}, and its checkpoint went with that: execute without `continue`"
        )),
        None if parent.unsaved => Code::CannotContinue.because(format_args!(
            "the work of {id} is not saved yet: ask the operator"
        )),
        None if !service.state.has(id) => Code::NotOnThisHost.because(format_args!(
            "this server has no checkpoint of {id}: it ran elsewhere, or was cleared with age"
        )),
        None => return Ok(()),
    })
}

async fn worked_in_place(service: &Arc<Service>, id: AttemptId) -> Result<Option<String>> {
    let service = service.clone();
    blocking(move || {
        let manifest = manifest_file::read(&service.state, &id)
            .map_err(|error| Code::Internal.logged("the attempt's state cannot be read", error))?;
        let in_place = manifest.filter(|manifest| manifest.repository.is_none());
        let checkpoint = in_place.and_then(|manifest| manifest.checkpoint);
        Ok(checkpoint.map(|checkpoint| checkpoint.directory.to_string_lossy().into_owned()))
    })
    .await
}
