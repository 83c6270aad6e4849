//! Every route. The router and the OpenAPI file are both made from this table.

use std::sync::Arc;

use axum::extract::State;
use axum::{Json, Router, middleware};
use serde_json::Value;

use super::error::Code::{self, *};
use super::evidence::{self, BYTES, EVENT_STREAM, Following, JSON_LINES, PATCH};
use super::execute::{self, Execute, Waiting};
use super::input::Paging;
use super::observe::{self, Health, OPEN_METRICS};
use super::openapi::{self, Route};
use super::report::{self, Form, MARKDOWN, PAGE};
use super::requests::{self, Filed, NewRequest};
use super::runs::{self, Created, IDEMPOTENCY_KEY, NewRun, Shown};
use super::service::Service;
use super::{attempts, forward, tenant};
use crate::store::artifacts::Artifact;
use crate::types::record::Record;

fn table() -> Vec<Route> {
    let attempt = |rest| format!("/runs/{{id}}/attempts/{{attempt_id}}{rest}");
    vec![
        Route::post("/runs", runs::create)
            .named("createRun", "Make a run: a repository and a chain of steps")
            .body::<NewRun>()
            .json::<Created>(201, "The run")
            .header(
                IDEMPOTENCY_KEY,
                "The same request with the same key gives the same run.",
            )
            .refuses(&[UnknownRepo, UnknownBase, IdempotencyKeyReused, TooManyRuns]),
        Route::get("/runs", runs::list)
            .named("listRuns", "The tenant's runs, oldest first")
            .query::<Paging>()
            .json::<Vec<Shown>>(200, "A page"),
        Route::get("/runs/{id}", runs::show)
            .named("getRun", "One run")
            .json::<Shown>(200, "The run"),
        Route::post("/runs/{id}/chain/execute", execute::execute)
            .named("execute", "Run the chain as the next attempt")
            .query::<Waiting>()
            .body::<Execute>()
            .json::<Record>(200, "The final record, after waiting")
            .json::<Record>(202, "The record so far")
            .refuses(&[
                UnknownRepo,
                UnknownBase,
                AtCapacity,
                NotFinished,
                CannotContinue,
                NotOnThisHost,
            ])
            .refuses(&[CallerExecutionPathForbidden, InvalidExecutionPath]),
        Route::get("/runs/{id}/attempts", attempts::list)
            .named("listAttempts", "The run's records, oldest first")
            .query::<Paging>()
            .json::<Vec<Record>>(200, "A page"),
        Route::get(attempt(""), attempts::show)
            .named("getAttempt", "One record")
            .json::<Record>(200, "The record"),
        Route::post(attempt("/stop"), attempts::stop)
            .named("stopAttempt", "End the attempt and save its work")
            .json::<Record>(200, "The final record")
            .forwarded(),
        Route::get(attempt("/events"), evidence::events)
            .named(
                "getEvents",
                "Network decisions, live until the attempt ends",
            )
            .stream(&[JSON_LINES, EVENT_STREAM])
            .forwarded(),
        Route::get(attempt("/output"), evidence::output)
            .named("getOutput", "The steps' stdout and stderr so far")
            .query::<Following>()
            .stream(&[BYTES])
            .forwarded(),
        Route::get(attempt("/diff"), evidence::diff)
            .named("getDiff", "The patch; empty without changes")
            .stream(&[PATCH])
            .forwarded()
            .refuses(&[NotFinished]),
        Route::get(attempt("/report"), report::show)
            .named("getReport", "What a reviewer should check, and the diff")
            .query::<Form>()
            .stream(&[PAGE, MARKDOWN, "application/json"])
            .forwarded(),
        Route::get(attempt("/artifacts"), evidence::artifacts)
            .named("listArtifacts", "The files left in AMS_ARTIFACTS")
            .query::<Paging>()
            .json::<Vec<Artifact>>(200, "A page")
            .forwarded(),
        Route::get(attempt("/artifacts/{*name}"), evidence::artifact)
            .named("getArtifact", "A file left in AMS_ARTIFACTS")
            .stream(&[BYTES])
            .forwarded(),
        Route::post("/requests", requests::file)
            .named("fileRequest", "Ask the operator for a rule")
            .body::<NewRequest>()
            .json::<Filed>(201, "The request")
            .refuses(&[TooManyRequests]),
        Route::get("/requests", requests::list)
            .named("listRequests", "The tenant's requests, oldest first")
            .query::<Paging>()
            .json::<Vec<Filed>>(200, "A page"),
        Route::get("/healthz", observe::health)
            .named("getHealth", "Whether the server and its ledger answer")
            .json::<Health>(200, "They do")
            .public(),
        Route::get("/metrics", observe::metrics)
            .named("getMetrics", "Metrics for Prometheus")
            .stream(&[OPEN_METRICS])
            .public(),
        Route::get("/openapi.json", description)
            .named("getOpenApi", "This description")
            .json::<Value>(200, "OpenAPI 3.1")
            .public(),
    ]
}

pub fn router(service: Arc<Service>) -> Router {
    let refuse = |code: Code| async move || code.because("/openapi.json lists what can be asked");
    let add = |router: Router<_>, route: Route| match route.is_forwarded {
        true => router.route(
            &route.path,
            route.handler.route_layer(middleware::from_fn_with_state(
                service.clone(),
                forward::unless_here,
            )),
        ),
        false => router.route(&route.path, route.handler),
    };
    let watch = middleware::from_fn_with_state(service.clone(), observe::watch);
    let routes = table().into_iter().fold(Router::new(), add);
    routes
        .fallback(refuse(NotFound))
        .method_not_allowed_fallback(refuse(MethodNotAllowed))
        .layer(middleware::from_fn(tenant::limit_rate))
        .layer(watch)
        .with_state(service)
}

async fn description(State(service): State<Arc<Service>>) -> Json<Value> {
    let mut document = openapi::document(&table());
    if service.settings.production_mode {
        let execute = &mut document["components"]["schemas"]["Execute"];
        execute["properties"]["execution_path"]["type"] = "null".into();
    }
    Json(document)
}
