//! Refusals. No message holds a host path: a cause that might goes to the log instead.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;

use crate::store::ledger::LedgerError;

pub type Result<T> = std::result::Result<T, ApiError>;

#[derive(Clone, Copy, Debug, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    MalformedRequest,
    Unauthorized,
    NotFound,
    UnknownRepo,
    UnknownBase,
    MethodNotAllowed,
    RequestTimeout,
    NotOnThisHost,
    NotFinished,
    BodyTooLarge,
    InvalidRequest,
    CallerExecutionPathForbidden,
    InvalidExecutionPath,
    AtCapacity,
    TooManyRequests,
    HeadersTooLarge,
    Internal,
    Unavailable,
    CannotContinue,
    IdempotencyKeyReused,
    RateLimited,
    TooManyRuns,
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::MalformedRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::NotFound | Self::UnknownRepo | Self::UnknownBase => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::NotOnThisHost
            | Self::NotFinished
            | Self::CannotContinue
            | Self::IdempotencyKeyReused => StatusCode::CONFLICT,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::InvalidRequest
            | Self::CallerExecutionPathForbidden
            | Self::InvalidExecutionPath => StatusCode::UNPROCESSABLE_ENTITY,
            Self::AtCapacity | Self::TooManyRequests | Self::RateLimited | Self::TooManyRuns => {
                StatusCode::TOO_MANY_REQUESTS
            }
            Self::HeadersTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn because(self, message: impl Display) -> ApiError {
        ApiError {
            error: self,
            message: message.to_string(),
        }
    }

    /// For a fault of the server's, whose `cause` only the operator may read.
    pub fn logged(self, what: &str, cause: impl Display) -> ApiError {
        tracing::error!(cause = format!("{cause:#}"), "{what}");
        self.because(format_args!(
            "{what}: try again, or ask the operator, whose log says why"
        ))
    }
}

#[derive(Debug, JsonSchema, Serialize)]
#[schemars(rename = "Error")]
pub struct ApiError {
    pub error: Code,
    pub message: String,
}

impl From<LedgerError> for ApiError {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::NoSuchAttempt(_) => no_such_attempt(),
            LedgerError::TooManyRuns(_) => Code::TooManyRuns.because(error),
            _ => Code::Unavailable.logged("the ledger cannot be used", error),
        }
    }
}

pub fn no_such_attempt() -> ApiError {
    Code::NotFound.because("this run has no such attempt: GET /runs/{id}/attempts lists them")
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.error {
            Code::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Code::AtCapacity | Code::Unavailable => Some((header::RETRY_AFTER, "5")),
            Code::RequestTimeout | Code::BodyTooLarge => Some((header::CONNECTION, "close")),
            _ => None,
        };
        let mut response = (self.error.status(), Json(self)).into_response();
        let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(advice);
        response
    }
}
