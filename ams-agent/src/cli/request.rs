//! `ams request`.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::messages::say;
use super::options::{Common, checkout};
use super::requests::print_one;
use crate::approvals::{self, Endpoint};
use crate::policy::Span;
use crate::store::ledger::{Request, RequestId, RequestStatus};

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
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

impl Args {
    /// False if it waited, and got no approval.
    pub fn run(self) -> anyhow::Result<bool> {
        let (_, reason) = approvals::checked(&self.rule, &self.reason)?;
        if let Some(endpoint) = Endpoint::of_this_attempt() {
            let request = endpoint.file(&self.rule, reason)?;
            return self.finish(request, |id| {
                Ok(endpoint.requests()?.into_iter().find(|r| r.id == id))
            });
        }
        let catalog = self.common.catalog()?;
        let ledger = catalog.ledger.lock();
        let checkout = checkout(self.repo.as_deref())?;
        let request = approvals::file(&ledger, checkout.asker(), &self.rule, reason)?;
        self.finish(request, |id| Ok(ledger.request(id)?))
    }

    fn finish(
        &self,
        mut request: Request,
        look_up: impl Fn(RequestId) -> anyhow::Result<Option<Request>>,
    ) -> anyhow::Result<bool> {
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
        print_one(&request, self.common.json)?;
        Ok(!self.wait || request.status == RequestStatus::Approved)
    }
}
