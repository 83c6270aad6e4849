//! Filing requests and answering them.

use std::time::Duration;

use jiff::Timestamp;

use crate::policy::Risk;
use crate::rules::{Rule, RuleError};
use crate::store::ledger::{
    Asker, Ledger, LedgerError, Request, RequestId, RequestStatus, Ruling, Scope,
};

const MAX_REASON: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Rule(#[from] RuleError),
    #[error("the reason must have 1 to {MAX_REASON} characters: say briefly what the rule is for")]
    Reason,
    #[error("there is no request {0}: `ams requests` shows them")]
    Unknown(RequestId),
    #[error("{0} is {1}, so it cannot be {2}: {3}")]
    NotNow(RequestId, RequestStatus, RequestStatus, &'static str),
    #[error("{0} names no {1}: use --scope {2}")]
    NoSuchScope(RequestId, Scope, Scope),
    #[error(
        "the attempt that filed {0} has ended: use --scope repo to allow it for later attempts"
    )]
    Ended(RequestId),
    #[error("that time is out of range: give one such as 2h")]
    Span,
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

/// Asking again for a rule that is still pending gives the same request.
pub fn file(
    ledger: &Ledger,
    asker: Asker,
    rule: &str,
    reason: &str,
) -> Result<Request, RequestError> {
    let (rule, reason) = checked(rule, reason)?;
    let risk = Risk::of(&rule).to_string();
    Ok(ledger.file_request(Request::new(asker, rule, reason, risk))?)
}

pub fn checked<'a>(rule: &str, reason: &'a str) -> Result<(Rule, &'a str), RequestError> {
    // The ledger keeps a rule as its text, which may be longer than what was typed.
    let stored = || rule.parse::<Rule>()?.to_string().parse::<Rule>();
    match reason.trim().chars().count() {
        1..=MAX_REASON => Ok((stored()?, reason.trim())),
        _ => Err(RequestError::Reason),
    }
}

pub enum Answer {
    /// Without a scope, the narrowest that the request has. It may replace any earlier answer.
    Approve {
        scope: Option<Scope>,
        span: Option<Duration>,
    },
    Reject,
    Revoke,
}

pub fn answer(
    ledger: &Ledger,
    id: RequestId,
    answer: Answer,
    by: String,
    note: Option<String>,
) -> Result<Request, RequestError> {
    use RequestStatus::{Approved, Pending, Rejected, Revoked};
    ledger.change_request(id, |request| {
        let mut request = request.ok_or(RequestError::Unknown(id))?;
        let at = Timestamp::now();
        request.status = match (answer, request.status) {
            (Answer::Approve { scope, span }, _) => {
                request.scope = Some(checked_scope(ledger, &request, scope)?);
                let end = span.map(|span| at.checked_add(span).map_err(|_| RequestError::Span));
                request.expires_at = end.transpose()?;
                Approved
            }
            (Answer::Reject, Pending) => Rejected,
            (Answer::Revoke, Approved) => Revoked,
            (Answer::Reject, Approved) => {
                return Err(RequestError::NotNow(
                    id,
                    Approved,
                    Rejected,
                    "use `ams revoke`",
                ));
            }
            (Answer::Revoke, Pending) => {
                return Err(RequestError::NotNow(
                    id,
                    Pending,
                    Revoked,
                    "use `ams reject`",
                ));
            }
            // It is closed already, and a repeated command changes nothing.
            (Answer::Reject | Answer::Revoke, _) => return Ok(request),
        };
        (request.decided_by, request.decided_at) = (Some(by.clone()), Some(at));
        let Request {
            status,
            scope,
            expires_at,
            ..
        } = request;
        request.decisions.push(Ruling {
            status,
            by,
            at,
            scope,
            expires_at,
            note,
        });
        Ok(request)
    })
}

fn checked_scope(
    ledger: &Ledger,
    request: &Request,
    scope: Option<Scope>,
) -> Result<Scope, RequestError> {
    let narrowest = request.asker.narrowest_scope();
    let scope = scope.unwrap_or(narrowest);
    if request.asker.key(scope).is_none() {
        return Err(RequestError::NoSuchScope(request.id, scope, narrowest));
    }
    match &request.asker.attempt_id {
        Some(attempt) if scope == Scope::Attempt && ledger.record(attempt)?.status.is_final() => {
            Err(RequestError::Ended(request.id))
        }
        _ => Ok(scope),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::layout::StateDir;

    #[test]
    fn a_tenants_grant_is_for_that_tenant_alone() {
        let directory = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(&StateDir::at(directory.path()).unwrap(), None).unwrap();
        let asker = |tenant: Option<&str>, repo: &str| Asker {
            attempt_id: None,
            tenant: tenant.map(str::to_owned),
            repo: Some(repo.to_owned()),
        };
        for (tenant, rule, scope) in [
            (Some("acme"), "tenant.test", None),
            (Some("acme"), "both.test", Some(Scope::Repo)),
            (None, "repo.test", None),
        ] {
            let id = file(&ledger, asker(tenant, "/shop"), rule, "needed")
                .unwrap()
                .id;
            let approval = Answer::Approve { scope, span: None };
            answer(&ledger, id, approval, "operator".to_owned(), None).unwrap();
        }
        for (tenant, repo, expected) in [
            (Some("acme"), "/shop", "tenant.test both.test repo.test"),
            (Some("acme"), "/blog", "tenant.test"),
            (Some("other"), "/shop", "repo.test"),
            (None, "/shop", "repo.test"),
            (None, "/blog", ""),
        ] {
            let grants = ledger.grants(&asker(tenant, repo)).unwrap();
            let rules: Vec<_> = grants.iter().map(|grant| grant.rule.to_string()).collect();
            assert_eq!(rules.join(" "), expected);
        }
        let page = |tenant, skip, limit| {
            let (requests, has_more) = ledger.requests_of_tenant(tenant, skip, limit).unwrap();
            (
                requests
                    .iter()
                    .map(|r| r.rule.to_string())
                    .collect::<Vec<_>>()
                    .join(" "),
                has_more,
            )
        };
        assert_eq!(page("acme", 0, 2), ("tenant.test both.test".into(), false));
        assert_eq!(page("acme", 0, 1), ("tenant.test".into(), true));
        assert_eq!(page("acme", 1, 1), ("both.test".into(), false));
        assert_eq!(page("other", 0, 9), (String::new(), false));
    }
}
