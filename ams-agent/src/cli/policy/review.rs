//! `ams request`, `requests`, `approve`, `reject` and `revoke`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::unistd::{Uid, User};

use super::checkout;
use super::presets::risk_cell;
use crate::approvals::{self, Answer, Endpoint};
use crate::cli::messages::say;
use crate::cli::table::{Cell, Table, print, print_json};
use crate::policy::caller::variable;
use crate::policy::{Policy, Span};
use crate::store::layout::StateDir;
use crate::store::ledger::{Asker, Ledger, Request, RequestId, RequestStatus, Scope};

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
struct Common {
    /// The policy file, which says where the ledger is
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Common {
    fn ledger(&self) -> anyhow::Result<Ledger> {
        let policy = Policy::load(self.policy.as_deref())?;
        Ok(Ledger::open(
            &StateDir::from_env()?,
            policy.ledger.url.as_ref(),
        )?)
    }

    fn print(&self, request: &Request) -> anyhow::Result<()> {
        if self.json {
            return Ok(print_json(request)?);
        }
        let mut line = Table::default();
        line.row([
            Cell::plain(request.id),
            Cell::plain(&request.rule),
            Cell::plain(standing(request)),
        ]);
        Ok(line.print()?)
    }
}

#[derive(clap::Args)]
pub struct Ask {
    /// The rule, as --allow takes it
    rule: String,
    /// What it is needed for
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: String,
    /// Wait for the answer; exit 0 if it is approved, else 1
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long
    #[arg(long, requires = "wait", value_name = "TIME")]
    timeout: Option<Span>,
    /// Outside an attempt: the repository; default: the current directory's
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Ask {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (_, reason) = approvals::checked(&self.rule, &self.reason)?;
        if let Some(endpoint) = Endpoint::of_this_attempt() {
            let request = endpoint.file(&self.rule, reason)?;
            return self.finish(request, |id| {
                Ok(endpoint.requests()?.into_iter().find(|r| r.id == id))
            });
        }
        let ledger = self.common.ledger()?;
        let checkout = checkout(self.repo.as_deref())?;
        let request = approvals::file(&ledger, checkout.asker(), &self.rule, reason)?;
        self.finish(request, |id| Ok(ledger.request(id)?))
    }

    fn finish(
        &self,
        mut request: Request,
        look_up: impl Fn(RequestId) -> anyhow::Result<Option<Request>>,
    ) -> anyhow::Result<ExitCode> {
        let (id, start) = (request.id, Instant::now());
        say(format_args!(
            "request {id} waits for the operator, who answers with `ams approve {id}` or `ams reject {id}`"
        ));
        let patient = || {
            self.wait
                && self
                    .timeout
                    .is_none_or(|timeout| start.elapsed() < timeout.0)
        };
        while request.status == RequestStatus::Pending && patient() {
            thread::sleep(POLL);
            request =
                look_up(id)?.with_context(|| format!("the request {id} is gone: file it again"))?;
        }
        self.common.print(&request)?;
        Ok(ExitCode::from(u8::from(
            self.wait && request.status != RequestStatus::Approved,
        )))
    }
}

#[derive(clap::Args)]
pub struct List {
    /// Only those that wait for an answer
    #[arg(long)]
    pending: bool,
    #[command(flatten)]
    common: Common,
}

impl List {
    pub fn run(self) -> anyhow::Result<()> {
        let mut requests = match Endpoint::of_this_attempt() {
            Some(endpoint) => endpoint.requests()?,
            None => self.common.ledger()?.requests(None)?,
        };
        requests.retain(|request| !self.pending || request.status == RequestStatus::Pending);
        if self.common.json {
            return Ok(print_json(&requests)?);
        }
        if requests.is_empty() {
            return Ok(print("There are no requests.\n")?);
        }
        let mut table = Table::new(&["ID", "RULE", "RISK", "FROM", "STATUS", "REASON"]);
        for request in &requests {
            let Asker {
                attempt_id,
                tenant,
                repo,
            } = &request.asker;
            let from = [
                attempt_id.as_ref().map(ToString::to_string),
                tenant.as_ref().map(|name| format!("tenant {name}")),
                repo.clone(),
            ];
            table.row([
                Cell::plain(request.id),
                Cell::plain(&request.rule),
                risk_cell(&request.risk),
                Cell::plain(from.into_iter().flatten().collect::<Vec<_>>().join(", ")),
                Cell::plain(standing(request)),
                Cell::plain(&request.reason),
            ]);
        }
        Ok(table.print()?)
    }
}

/// Such as "approved by dev at 2030-01-01T10:00:00Z for the repo".
fn standing(request: &Request) -> String {
    let mut text = request.status.to_string();
    let Some(ruling) = request
        .decisions
        .last()
        .filter(|ruling| ruling.status == request.status)
    else {
        return text;
    };
    text += &format!(" by {} at {:.0}", ruling.by, ruling.at);
    if request.status == RequestStatus::Approved {
        text.extend(ruling.scope.map(|scope| format!(" for the {scope}")));
        text.extend(ruling.expires_at.map(|end| format!(" until {end:.0}")));
    }
    text.extend(ruling.note.as_ref().map(|note| format!(": {note}")));
    text
}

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
    pub fn reject(self) -> anyhow::Result<()> {
        self.answer(Answer::Reject)
    }

    pub fn revoke(self) -> anyhow::Result<()> {
        self.answer(Answer::Revoke)
    }

    fn answer(self, answer: Answer) -> anyhow::Result<()> {
        // Only for a clear message: what stops an attempt is that it cannot reach the ledger.
        ensure!(
            Endpoint::of_this_attempt().is_none(),
            "an attempt cannot answer requests: the operator does, from outside"
        );
        let request = approvals::answer(
            &self.common.ledger()?,
            self.request,
            answer,
            operator(),
            self.reason,
        )?;
        self.common.print(&request)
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
    pub fn run(self) -> anyhow::Result<()> {
        self.decide.answer(Answer::Approve {
            scope: self.scope,
            span: self.span.map(|span| span.0),
        })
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
