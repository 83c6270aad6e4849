//! Runs: a repository and a chain, and the start of an attempt at them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{StatusCode, header};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{ApiError, Code, Result};
use super::execution_path;
use super::input::{Object, Query, path_part};
use super::service::{Service, blocking};
use super::supervisor;
use super::tenant::{Caller, Tenant};
use crate::attempt::RunSpec;
use crate::store::ledger::{LedgerError, Run};
use crate::types::id::RunId;
use crate::types::record::Record;
use crate::workspace::{Repository, WorkspaceError};

const MAX_STEPS: usize = 64;
/// How long a caller who waits is kept for the record of an attempt whose supervisor was killed.
const RECORD_WITHIN: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// The name of one of the tenant's repositories.
    repo: String,
    /// The revision that each attempt starts from. Default: HEAD.
    base: Option<String>,
    #[schemars(with = "Vec<Step>", length(min = 1, max = MAX_STEPS))]
    chain: Vec<Object<Step>>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
struct Step {
    name: String,
    /// A program and its arguments. No shell reads them.
    #[schemars(length(min = 1), inner(pattern(r"^[^\x00]*$")))]
    command: Vec<String>,
}

#[derive(JsonSchema, Serialize)]
pub struct Created {
    #[schemars(with = "String")]
    run_id: RunId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Execute {
    /// A directory inside `workspace_root` to work in, in place. Refused in production mode.
    #[schemars(with = "Option<String>")]
    execution_path: Option<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Waiting {
    /// Answer only when the attempt has ended.
    wait: bool,
}

/// The run that the path names, if it is the caller's.
pub struct OwnRun(pub Arc<Tenant>, pub Run);

impl FromRequestParts<Arc<Service>> for OwnRun {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let Caller(tenant) = Caller::from_request_parts(parts, service).await?;
        let missing = || Code::NotFound.because("there is no such run: POST /runs makes one");
        let id: RunId = path_part(parts, "id").await.ok_or_else(missing)?;
        let run = service.with_ledger(move |ledger| Ok(ledger.run(&id)?));
        let own = |run: &Run| run.tenant.as_ref() == Some(&tenant.name);
        let run = run.await?.filter(own).ok_or_else(missing)?;
        Ok(Self(tenant, run))
    }
}

pub async fn create(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    Object(new): Object<NewRun>,
) -> Result<(StatusCode, Json<Created>)> {
    check_chain(&new.chain)?;
    repository(&tenant, &new.repo, new.base.clone()).await?;
    let run_id = service.with_ledger(move |ledger| {
        loop {
            let id = RunId::random().map_err(|e| Code::Internal.logged("no id can be made", e))?;
            let made = ledger.create_run(&Run {
                id: id.clone(),
                tenant: Some(tenant.name.clone()),
                repo: Some(new.repo.clone()),
                base: new.base.clone(),
                chain: Some(json!(new.chain)),
            });
            if !matches!(made, Err(LedgerError::RunTaken(_))) {
                return Ok(made.map(|()| id)?);
            }
        }
    });
    let run_id = run_id.await?;
    Ok((StatusCode::CREATED, Json(Created { run_id })))
}

fn check_chain(chain: &[Object<Step>]) -> Result<()> {
    if !(1..=MAX_STEPS).contains(&chain.len()) {
        let problem = format!("a chain has 1 to {MAX_STEPS} steps");
        return Err(Code::InvalidRequest.because(problem));
    }
    let unfit = |Object(step): &Object<Step>| {
        step.command.is_empty() || step.command.iter().any(|word| word.contains('\0'))
    };
    match chain.iter().position(unfit) {
        None => Ok(()),
        Some(at) => Err(Code::InvalidRequest.because(format_args!(
            "chain[{at}].command must be a program and its arguments, without NUL"
        ))),
    }
}

/// The path of the tenant's repository `name`, if that has `base`.
async fn repository(tenant: &Tenant, name: &str, base: Option<String>) -> Result<PathBuf> {
    let path = tenant.repos.get(name).cloned().ok_or_else(|| {
        let known: Vec<_> = tenant.repos.keys().collect();
        Code::UnknownRepo.because(format_args!("`repo` must be one of {known:?}"))
    })?;
    blocking(move || {
        let unusable = |cause| Code::Unavailable.logged("the repository cannot be opened", cause);
        let found = Repository::discover(&path).map_err(|error| unusable(error.to_string()))?;
        let found = found.ok_or_else(|| unusable(format!("{} is no repository", path.display())));
        match found?.resolve(base.as_deref()) {
            Ok(_) => Ok(path),
            Err(WorkspaceError::UnknownRevision(_) | WorkspaceError::NoCommits) => {
                Err(Code::UnknownBase.because("`base` must name a commit that the repository has"))
            }
            Err(error) => Err(unusable(error.to_string())),
        }
    })
    .await
}

pub async fn execute(
    State(service): State<Arc<Service>>,
    OwnRun(tenant, run): OwnRun,
    Query(Waiting { wait }): Query<Waiting>,
    Object(asked): Object<Execute>,
) -> Result<Response> {
    let steps = Vec::<Step>::deserialize(run.chain.unwrap_or_default());
    let steps = steps.map_err(|error| Code::Internal.logged("the chain cannot be read", error))?;
    let words = |step: Step| step.command.into_iter().map(Into::into).collect();
    let mut spec = RunSpec {
        commands: steps.into_iter().map(words).collect(),
        run_id: Some(run.id),
        here: asked.execution_path.is_some(),
        ..RunSpec::default()
    };
    spec.policy.tenant = Some(tenant.name.clone());
    spec.policy.base = run.base.clone().filter(|_| !spec.here);
    spec.repo = Some(match asked.execution_path {
        Some(path) => execution_path::check(&service, &tenant, path).await?,
        None => repository(&tenant, &run.repo.unwrap_or_default(), run.base).await?,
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
            tokio::time::timeout(RECORD_WITHIN, recorded).await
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
