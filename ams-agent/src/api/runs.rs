//! Runs: a repository and a plan.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::response::Response;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::error::{ApiError, Code, Result};
use super::input::{Object, Paging, Query, path_part};
use super::plan::{MAX_STEPS, Plan, Step, TIMEOUT, TITLE, VARIABLE};
use super::service::{Service, blocking};
use super::tenant::{Caller, Tenant};
use crate::policy::{self, Options};
use crate::store::ledger::{Ledger, LedgerError, Run};
use crate::types::id::RunId;
use crate::workspace::{Repository, WorkspaceError};

/// As long as `ams gc` keeps evidence by default.
const COUNTED_FOR: Duration = Duration::from_hours(30 * 24);
pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// The name of one of the tenant's repositories.
    repo: String,
    /// The revision that each attempt starts from. Default: HEAD.
    base: Option<String>,
    /// What it is for, in one line.
    #[schemars(pattern(TITLE))]
    title: Option<String>,
    /// Variables for its steps. None may be a secret's, or one that ams or the policy sets.
    #[serde(default)]
    #[schemars(extend("propertyNames" = json!({"pattern": VARIABLE}), "additionalProperties" = json!({"type": "string", "pattern": r"^[^\x00]*$"})))]
    env: BTreeMap<String, String>,
    /// For each attempt, such as 10m. It is never above the policy's.
    #[schemars(pattern(TIMEOUT))]
    timeout: Option<String>,
    #[schemars(with = "Vec<Step>", length(min = 1, max = MAX_STEPS))]
    chain: Vec<Object<Step>>,
}

#[derive(JsonSchema, Serialize)]
pub struct Created {
    #[schemars(with = "String")]
    run_id: RunId,
}

#[derive(JsonSchema, Serialize)]
#[schemars(rename = "Run")]
pub struct Shown {
    #[schemars(with = "String")]
    run_id: RunId,
    repo: Option<String>,
    base: Option<String>,
    #[schemars(with = "String")]
    created_at: Timestamp,
    #[serde(flatten)]
    plan: Plan,
}

impl Shown {
    fn of(run: Run) -> Result<Self> {
        Ok(Self {
            run_id: run.id,
            repo: run.repo,
            base: run.base,
            created_at: run.created_at,
            plan: Plan::from_stored(run.chain)?,
        })
    }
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

pub async fn show(OwnRun(_, run): OwnRun) -> Result<Json<Shown>> {
    Shown::of(run).map(Json)
}

pub async fn list(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let page = service.with_ledger(move |ledger| {
        Ok(ledger.runs_of_tenant(&tenant.name, paging.after, paging.limit)?)
    });
    let (runs, has_more) = page.await?;
    let runs: Result<Vec<_>> = runs.into_iter().map(Shown::of).collect();
    Ok(paging.counted_page(&runs?, has_more))
}

pub async fn create(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    headers: HeaderMap,
    Object(new): Object<NewRun>,
) -> Result<(StatusCode, Json<Created>)> {
    let NewRun { repo, base, .. } = new;
    let plan = Plan {
        title: new.title,
        env: new.env,
        timeout: new.timeout,
        chain: new.chain,
    };
    plan.check()?;
    let path = repository(&tenant, &repo, base.clone()).await?;
    check_env(&service, &tenant, path, &plan).await?;
    // The key makes the id, so every server knows a repeated request.
    let key = headers.get(IDEMPOTENCY_KEY).filter(|key| !key.is_empty());
    let fixed = key.map(|key| {
        hex::encode(&Sha256::digest([tenant.name.as_bytes(), key.as_bytes()].join(&0))[..12])
    });
    let run_id = service.with_ledger(move |ledger| {
        loop {
            let id = fixed
                .as_ref()
                .map_or_else(|| RunId::random().ok(), |id| id.parse().ok());
            let id = id.ok_or_else(|| Code::Internal.because("no id can be made: try again"))?;
            let run = Run {
                id,
                tenant: Some(tenant.name.clone()),
                repo: Some(repo.clone()),
                base: base.clone(),
                chain: Some(plan.stored()),
                created_at: Timestamp::now(),
            };
            let made = match tenant.settings.stored_runs {
                Some(most) => {
                    ledger.create_run_within(&run, most.get(), run.created_at - COUNTED_FOR)
                }
                None => ledger.create_run(&run),
            };
            match made {
                Err(LedgerError::RunTaken(_)) if fixed.is_some() => return repeated(ledger, run),
                Err(LedgerError::RunTaken(_)) => {}
                made => return Ok(made.map(|()| run.id)?),
            }
        }
    });
    let run_id = run_id.await?;
    Ok((StatusCode::CREATED, Json(Created { run_id })))
}

fn repeated(ledger: &Ledger, run: Run) -> Result<RunId> {
    match ledger.run(&run.id)?.is_some_and(|first| {
        Run {
            created_at: run.created_at,
            ..first
        } == run
    }) {
        true => Ok(run.id),
        false => Err(Code::IdempotencyKeyReused
            .because("this Idempotency-Key came with another request: use a new one for each run")),
    }
}

async fn check_env(
    service: &Arc<Service>,
    tenant: &Tenant,
    repo: PathBuf,
    plan: &Plan,
) -> Result<()> {
    let (service, tenant, names) = (
        service.clone(),
        tenant.name.clone(),
        Vec::from_iter(plan.env.keys().cloned()),
    );
    if names.is_empty() {
        return Ok(());
    }
    blocking(move || {
        let options = Options {
            offline: true,
            ..service.policy_options(&tenant)
        };
        let policy = policy::load(&options, Some(&repo), &service.state)
            .map_err(|error| Code::Unavailable.logged("the policy cannot be read", error))?;
        match names.iter().find(|name| policy.reserves(name)) {
            Some(name) => Err(Code::InvalidRequest.because(format_args!(
                "env cannot name {name}, which is a secret's, or which ams or the policy sets"
            ))),
            None => Ok(()),
        }
    })
    .await
}

/// The path of the tenant's repository `name`, if that has `base`.
pub async fn repository(tenant: &Tenant, name: &str, base: Option<String>) -> Result<PathBuf> {
    let path = tenant.settings.repos.get(name).cloned().ok_or_else(|| {
        let known: Vec<_> = tenant.settings.repos.keys().collect();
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
