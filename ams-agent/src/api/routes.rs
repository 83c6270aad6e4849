//! Every route. The router and the OpenAPI file are both made from this table.

use std::sync::Arc;

use axum::extract::State;
use axum::{Json, Router, middleware};
use serde_json::Value;

use super::attempts;
use super::error::Code::{self, *};
use super::evidence::{self, Artifact, BYTES, EVENT_STREAM, JSON_LINES, PATCH};
use super::input::Paging;
use super::observe::{self, Health, OPEN_METRICS};
use super::openapi::{self, Route};
use super::requests::{self, Filed, NewRequest};
use super::runs::{self, Created, Execute, NewRun, Waiting};
use super::service::Service;
use crate::types::record::Record;

fn table() -> Vec<Route> {
    let attempt = |rest| format!("/runs/{{id}}/attempts/{{attempt_id}}{rest}");
    vec![
        Route::post("/runs", runs::create)
            .named("createRun", "Make a run: a repository and a chain of steps")
            .body::<NewRun>()
            .json::<Created>(201, "The run")
            .refuses(&[UnknownRepo, UnknownBase]),
        Route::post("/runs/{id}/chain/execute", runs::execute)
            .named("execute", "Run the chain as the next attempt")
            .query::<Waiting>()
            .body::<Execute>()
            .json::<Record>(200, "The final record, after waiting")
            .json::<Record>(202, "The record so far")
            .refuses(&[UnknownRepo, UnknownBase, AtCapacity])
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
            .refuses(&[NotOnThisHost]),
        Route::get(attempt("/events"), evidence::events)
            .named(
                "getEvents",
                "Network decisions, live until the attempt ends",
            )
            .stream(&[JSON_LINES, EVENT_STREAM])
            .refuses(&[NotOnThisHost]),
        Route::get(attempt("/output"), evidence::output)
            .named("getOutput", "The steps' stdout and stderr so far")
            .stream(&[BYTES])
            .refuses(&[NotOnThisHost]),
        Route::get(attempt("/diff"), evidence::diff)
            .named("getDiff", "The patch; empty without changes")
            .stream(&[PATCH])
            .refuses(&[NotOnThisHost, NotFinished]),
        Route::get(attempt("/artifacts"), evidence::artifacts)
            .named("listArtifacts", "The files left in AMS_ARTIFACTS")
            .query::<Paging>()
            .json::<Vec<Artifact>>(200, "A page")
            .refuses(&[NotOnThisHost]),
        Route::get(attempt("/artifacts/{*name}"), evidence::artifact)
            .named("getArtifact", "A file left in AMS_ARTIFACTS")
            .stream(&[BYTES])
            .refuses(&[NotOnThisHost]),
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
    let add = |router: Router<_>, route: Route| router.route(&route.path, route.handler);
    let watch = middleware::from_fn_with_state(service.clone(), observe::watch);
    let routes = table().into_iter().fold(Router::new(), add);
    routes
        .fallback(refuse(NotFound))
        .method_not_allowed_fallback(refuse(MethodNotAllowed))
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
