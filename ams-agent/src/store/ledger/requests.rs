//! Requests for rules, and what the operator decided about them.

use std::str::FromStr;
use std::time::Duration;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::store::{Row, Store, Value};
use super::{Ledger, LedgerError, Result};
use crate::rules::Rule;
use crate::types::id::AttemptId;

/// For each attempt, each tenant, and each repository.
const MAX_PENDING: usize = 50;

/// `r1`, `r2` and so on.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    DeserializeFromStr,
    Display,
    Eq,
    Ord,
    PartialEq,
    PartialOrd,
    SerializeDisplay,
)]
#[display("r{_0}")]
pub struct RequestId(i64);

impl FromStr for RequestId {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let number = text.strip_prefix(['r', 'R']).unwrap_or(text).parse();
        number.map(Self).map_err(|_| {
            format!("{text:?} is not a request's id, such as r1: `ams requests` shows them")
        })
    }
}

#[derive(
    Clone, Copy, Debug, Deserialize, Display, Eq, PartialEq, Serialize, schemars::JsonSchema,
)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum RequestStatus {
    Pending,
    Approved,
    Rejected,
    Revoked,
    Expired,
}

/// Whom a grant is for.
#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, PartialEq, Serialize, clap::ValueEnum)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Attempt,
    Repo,
    Tenant,
}

/// Who asks, or whose grants are wanted.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Asker {
    pub attempt_id: Option<AttemptId>,
    pub tenant: Option<String>,
    /// A host path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
}

impl Asker {
    /// `None` if the asker has no such scope.
    pub fn key(&self, scope: Scope) -> Option<String> {
        let name = match scope {
            Scope::Attempt => self.attempt_id.as_ref()?.to_string(),
            Scope::Repo => self.repo.clone()?,
            Scope::Tenant => self.tenant.clone()?,
        };
        Some(format!("{scope}:{name}"))
    }

    pub fn narrowest_scope(&self) -> Scope {
        match (&self.attempt_id, &self.tenant) {
            (Some(_), _) => Scope::Attempt,
            (None, Some(_)) => Scope::Tenant,
            (None, None) => Scope::Repo,
        }
    }

    fn own_key(&self) -> Value {
        self.key(self.narrowest_scope()).unwrap_or_default().into()
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Request {
    pub id: RequestId,
    pub rule: Rule,
    /// Set if it asks to accept this as the repository's new origin.
    pub remote: Option<String>,
    /// The asker's words: untrusted.
    pub reason: String,
    pub risk: String,
    /// Of the refused connection, if that filed it. The attempt chooses the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    pub status: RequestStatus,
    #[serde(flatten)]
    pub asker: Asker,
    pub requested_at: Timestamp,
    pub scope: Option<Scope>,
    pub expires_at: Option<Timestamp>,
    /// Those of the last of `decisions`.
    pub decided_by: Option<String>,
    pub decided_at: Option<Timestamp>,
    pub decisions: Vec<Ruling>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Ruling {
    pub status: RequestStatus,
    pub by: String,
    pub at: Timestamp,
    pub scope: Option<Scope>,
    pub expires_at: Option<Timestamp>,
    /// The operator's words to the asker.
    pub note: Option<String>,
}

impl Request {
    /// `None` for a grant that lasts until it is revoked.
    pub fn time_left(&self) -> Option<Duration> {
        let left = self.expires_at?.duration_since(Timestamp::now());
        Some(left.try_into().unwrap_or_default())
    }

    /// Whether it was ever granted to `asker`. One whose repository is unknown may be in any.
    pub fn may_have_reached(&self, asker: &Asker) -> bool {
        let mut scopes = self.decisions.iter().filter_map(|ruling| ruling.scope);
        self.suits_tenant_of(asker)
            && scopes.any(|scope| match asker.key(scope) {
                None => scope == Scope::Repo,
                key => key == self.asker.key(scope),
            })
    }

    /// A tenant's grant never applies to another.
    fn suits_tenant_of(&self, asker: &Asker) -> bool {
        self.asker.tenant.is_none() || self.asker.tenant == asker.tenant
    }

    /// One that is yet to be filed.
    pub fn new(asker: Asker, rule: Rule, reason: &str, risk: String) -> Self {
        Self {
            id: RequestId::default(),
            rule,
            remote: None,
            reason: reason.to_owned(),
            risk,
            program: None,
            port: None,
            status: RequestStatus::Pending,
            asker,
            requested_at: Timestamp::now(),
            scope: None,
            expires_at: None,
            decided_by: None,
            decided_at: None,
            decisions: Vec::new(),
        }
    }

    /// Expiry is not stored: it follows from the time.
    fn at(mut self, now: Timestamp) -> Self {
        if self.status == RequestStatus::Approved && self.expires_at.is_some_and(|end| end <= now) {
            self.status = RequestStatus::Expired;
        }
        self
    }

    /// Fit to show to an attempt or a tenant.
    pub fn without_host_path(mut self) -> Self {
        self.asker.repo = None;
        self
    }

    fn columns(&self) -> Result<[Value; 4]> {
        let scope = self
            .scope
            .filter(|_| self.status == RequestStatus::Approved);
        Ok([
            self.id.0.into(),
            Value::Text(scope.and_then(|scope| self.asker.key(scope))),
            i64::from(self.status == RequestStatus::Pending).into(),
            serde_json::to_string(self)?.into(),
        ])
    }
}

impl Ledger {
    /// Gives the request its id. If the asker already waits for the same, returns that request.
    pub fn file_request(&self, mut request: Request) -> Result<Request> {
        self.store.transaction(|store| {
            let asker = request.asker.own_key();
            let waiting = select(
                store,
                "asker = $1 AND pending = 1",
                std::slice::from_ref(&asker),
            )?;
            let same =
                |other: &&Request| (&other.rule, &other.remote) == (&request.rule, &request.remote);
            if let Some(earlier) = waiting.iter().find(same) {
                return Ok(earlier.clone());
            }
            if waiting.len() >= MAX_PENDING {
                return Err(LedgerError::TooManyRequests(MAX_PENDING));
            }
            request.id = RequestId(store.number("SELECT MAX(id) FROM requests", &[])? + 1);
            let tenant = request.asker.tenant.as_deref().unwrap_or_default().into();
            let sql = "INSERT INTO requests (id, grantee, pending, entry, asker, tenant) \
                       VALUES ($1, $2, $3, $4, $5, $6)";
            store.execute(sql, &[&request.columns()?[..], &[asker, tenant]].concat())?;
            Ok(request)
        })
    }

    /// Stores what `change` makes of the request, with no other change in between.
    pub fn change_request<E: From<LedgerError>>(
        &self,
        id: RequestId,
        change: impl FnOnce(Option<Request>) -> std::result::Result<Request, E>,
    ) -> std::result::Result<Request, E> {
        self.store.transaction(|store| {
            let request = change(self.request(id)?)?;
            let sql = "UPDATE requests SET grantee = $2, pending = $3, entry = $4 WHERE id = $1";
            store.execute(sql, &request.columns()?)?;
            Ok(request)
        })
    }

    pub fn request(&self, id: RequestId) -> Result<Option<Request>> {
        Ok(select(&self.store, "id = $1", &[id.0.into()])?.pop())
    }

    /// A page of one tenant's requests, the oldest first, and whether more follow.
    pub fn requests_of_tenant(
        &self,
        tenant: &str,
        skip: u32,
        limit: u32,
    ) -> Result<(Vec<Request>, bool)> {
        let values = [
            tenant.into(),
            (i64::from(limit) + 1).into(),
            i64::from(skip).into(),
        ];
        let mut rows = read(
            &self.store,
            "tenant = $1 ORDER BY id LIMIT $2 OFFSET $3",
            &values,
        )?;
        let has_more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        Ok((rows.into_iter().flatten().collect(), has_more))
    }

    /// Everyone's requests, the oldest first.
    pub fn requests(&self) -> Result<Vec<Request>> {
        let rows = read(&self.store, "id > 0 ORDER BY id", &[])?;
        let damaged = rows.iter().filter(|row| row.is_none()).count();
        if damaged > 0 {
            log::warn!(
                "the ledger has requests that cannot be read, and that grant nothing: {damaged} left out"
            );
        }
        Ok(rows.into_iter().flatten().collect())
    }

    /// Everyone's that wait for an answer, the oldest first.
    pub fn pending_requests(&self) -> Result<Vec<Request>> {
        select(&self.store, "pending = 1", &[])
    }

    pub fn requests_of(&self, asker: &Asker) -> Result<Vec<Request>> {
        select(&self.store, "asker = $1", &[asker.own_key()])
    }

    /// The approved rules that apply to `asker` now.
    pub fn grants(&self, asker: &Asker) -> Result<Vec<Request>> {
        let keys =
            [Scope::Attempt, Scope::Repo, Scope::Tenant].map(|scope| Value::Text(asker.key(scope)));
        let mut grants = select(&self.store, "grantee IN ($1, $2, $3)", &keys)?;
        grants.retain(|grant| {
            grant.suits_tenant_of(asker)
                && grant.status == RequestStatus::Approved
                && grant.remote.is_none()
        });
        Ok(grants)
    }
}

/// Leaves out what cannot be read, so that one bad row does not stop the whole gate.
fn select(store: &Store, condition: &str, values: &[Value]) -> Result<Vec<Request>> {
    let rows = read(store, &format!("{condition} ORDER BY id"), values)?;
    Ok(rows.into_iter().flatten().collect())
}

fn read(store: &Store, condition: &str, values: &[Value]) -> Result<Vec<Option<Request>>> {
    let rows = store.query(
        &format!("SELECT entry FROM requests WHERE {condition}"),
        values,
    )?;
    let now = Timestamp::now();
    let parse = |row: &Row| {
        let request = serde_json::from_str::<Request>(&row.get::<String>(0).ok()?);
        Some(request.ok()?.at(now))
    };
    Ok(rows.iter().map(parse).collect())
}
