//! `ams allow`, `approve`, `reject` and `revoke`.

use std::path::PathBuf;

use anyhow::ensure;
use nix::unistd::{Uid, User};

use super::messages::say;
use super::options::{Common, checkout};
use super::requests::print_one;
use crate::approvals::{self, Answer, Endpoint};
use crate::attempt::Catalog;
use crate::enforcer::client::Link;
use crate::policy::Span;
use crate::policy::caller::variable;
use crate::store::ledger::{Request, RequestId, RequestStatus, Scope};

#[derive(clap::Args)]
pub struct Decide {
    /// The request's id
    request: RequestId,
    /// A note for the record and for whoever asked
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Decide {
    /// False if a revoked grant may still be in force somewhere.
    pub fn answer(self, answer: Answer, link: &mut Link) -> anyhow::Result<bool> {
        let catalog = operators_catalog(&self.common)?;
        let (request, silent) = decide(&catalog, self.request, answer, self.reason, link)?;
        conclude(&request, &silent, &self.common)?;
        Ok(silent.is_empty() || request.status != RequestStatus::Revoked)
    }
}

pub fn operators_catalog(common: &Common) -> anyhow::Result<Catalog> {
    // Only for a clear message: what stops an attempt is that it cannot reach the ledger.
    ensure!(
        Endpoint::of_this_attempt().is_none(),
        "an attempt cannot answer requests: the operator does, from outside"
    );
    common.catalog()
}

/// Also returns a line for each attempt that may not have heard.
pub fn decide(
    catalog: &Catalog,
    id: RequestId,
    answer: Answer,
    note: Option<String>,
    link: &mut Link,
) -> anyhow::Result<(Request, Vec<String>)> {
    let ledger = catalog.ledger.lock();
    let request = approvals::answer(&ledger, id, answer, operator(), note)?;
    let silent = approvals::announce(&catalog.state, &ledger, &request, link)?;
    Ok((request, silent))
}

fn conclude(request: &Request, silent: &[String], common: &Common) -> anyhow::Result<()> {
    print_one(request, common.json)?;
    for line in silent {
        say(format_args!(
            "this is not known to be in force everywhere: {line}"
        ));
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Allow {
    /// The rule, as --allow takes it
    rule: String,
    /// For this running attempt alone [default: for the repository]
    #[arg(long, value_name = "ID", conflicts_with = "repo")]
    attempt: Option<String>,
    /// The repository; default: the current directory's
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// How long it lasts, such as 2h; default: until it is revoked
    #[arg(long = "for", value_name = "TIME")]
    span: Option<Span>,
    #[command(flatten)]
    common: Common,
}

impl Allow {
    /// False if an attempt may not have the rule yet.
    pub fn run(self, link: &mut Link) -> anyhow::Result<bool> {
        let (catalog, reason) = (operators_catalog(&self.common)?, "the operator allowed it");
        let (asker, scope) = match &self.attempt {
            Some(name) => (
                catalog.asker_of(&catalog.find_running(Some(name))?)?,
                Scope::Attempt,
            ),
            None => (checkout(self.repo.as_deref())?.asker(), Scope::Repo),
        };
        let (rule, _) = approvals::checked(&self.rule, reason)?;
        // One that an attempt waits on is answered, and not left beside a second.
        let is_same = |pending: &Request| {
            pending.rule == rule
                && pending.remote.is_none()
                && pending.asker.tenant == asker.tenant
                && pending.asker.key(scope) == asker.key(scope)
        };
        let pending = catalog
            .ledger
            .lock()
            .pending_requests()?
            .into_iter()
            .find(is_same);
        let request = pending.map_or_else(
            || approvals::file(&catalog.ledger.lock(), asker, &self.rule, reason),
            Ok,
        )?;
        let approval = Answer::Approve {
            scope: Some(scope),
            span: self.span.map(|span| span.0),
        };
        let (request, silent) = decide(&catalog, request.id, approval, None, link)?;
        conclude(&request, &silent, &self.common)?;
        if rule.requests().is_some() {
            say(
                "a running attempt gets methods and paths only for a host that it inspects already",
            );
        }
        Ok(silent.is_empty())
    }
}

#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    decide: Decide,
    /// Whom it is for; default: the attempt that asked, else its tenant, else the repository
    #[arg(long)]
    scope: Option<Scope>,
    /// How long it lasts, such as 2h; default: until it is revoked
    #[arg(long = "for", value_name = "TIME")]
    span: Option<Span>,
}

impl Approve {
    pub fn run(self, link: &mut Link) -> anyhow::Result<bool> {
        let (scope, span) = (self.scope, self.span.map(|span| span.0));
        self.decide.answer(Answer::Approve { scope, span }, link)
    }
}

/// The user's name, or under sudo the name of whoever ran that.
fn operator() -> String {
    let uid = Uid::current();
    let own = || User::from_uid(uid).ok().flatten().map(|user| user.name);
    variable("SUDO_USER")
        .filter(|_| uid.is_root())
        .or_else(own)
        .unwrap_or_else(|| format!("uid {uid}"))
}
