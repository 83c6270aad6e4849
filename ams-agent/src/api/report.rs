//! An attempt's report, as its tenant sees it: with the stored patch, and nothing of the host's.

use std::fs;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header;
use schemars::JsonSchema;
use serde::Deserialize;

use super::attempts::OwnAttempt;
use super::error::{Code, Result};
use super::evidence::labelled;
use super::input::Query;
use super::service::blocking;
use crate::attempt::chain_of;
use crate::report::{Report, Sources};
use crate::util::fs::if_present;

pub const PAGE: &str = "text/html; charset=utf-8";
pub const MARKDOWN: &str = "text/markdown; charset=utf-8";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Form {
    /// The page, Markdown, or the verdict and the destinations as data.
    format: Format,
}

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Html,
    Markdown,
    Json,
}

pub async fn show(attempt: OwnAttempt, Query(Form { format }): Query<Form>) -> Result<Response> {
    let patch = attempt.evidence()?.patch();
    let (OwnAttempt { record, service }, last) = (attempt.clone(), attempt.record);
    let earlier = service.with_ledger(move |ledger| {
        chain_of(ledger, &last)
            .map_err(|error| Code::Unavailable.logged("the ledger cannot be used", error))
    });
    let earlier = earlier.await?.split_off(1);
    let make = move || {
        let sources = Sources {
            state: &service.state,
            record,
            earlier,
            warnings: Vec::new(),
            notes: Vec::new(),
            is_for_operator: false,
        };
        let (report, patch) = (Report::of(sources)?, if_present(fs::read(patch))?);
        anyhow::Ok(match format {
            // The page has a policy of its own. This keeps it from the API's origin too.
            Format::Html => (
                [(header::CONTENT_SECURITY_POLICY, "sandbox")],
                labelled(PAGE, report.page(patch.as_deref())?.into()),
            )
                .into_response(),
            Format::Markdown => labelled(MARKDOWN, report.markdown(patch.as_deref()).into()),
            Format::Json => Json(report.json()).into_response(),
        })
    };
    blocking(move || {
        make().map_err(|error| Code::Internal.logged("the report cannot be made", error))
    })
    .await
}
