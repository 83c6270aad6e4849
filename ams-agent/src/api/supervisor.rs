//! Starts an attempt's `ams run`, and follows it for as long as the server lives.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, field, info, warn};

use super::attempts;
use super::error::{ApiError, Code, Result};
use super::service::Service;
use super::tenant::Tenant;
use crate::types::id::{AttemptId, RunId};

const MAX_LINE: u64 = 8 << 10;

pub struct Job {
    pub run: RunId,
    pub place: Place,
    pub commands: Vec<Vec<String>>,
}

pub enum Place {
    /// A repository, and the revision to start from.
    CopyOf(PathBuf, Option<String>),
    Directory(PathBuf),
}

/// What `ams run --announce` says.
#[derive(Deserialize)]
#[serde(untagged)]
enum Announcement {
    Minted { attempt_id: AttemptId },
    Refused { error: String, message: String },
}

/// Returns once the attempt has an id. The token is cancelled when its `ams run` has exited.
pub async fn start(
    service: &Arc<Service>,
    tenant: &Tenant,
    job: Job,
) -> Result<(AttemptId, CancellationToken)> {
    let slots = [&tenant.slots, &service.slots].map(|slots| slots.clone().try_acquire_owned());
    if slots.iter().any(std::result::Result::is_err) {
        return Err(at_capacity());
    }
    let child = command(service, tenant, job).spawn().map_err(not_started)?;
    let (tell, told) = oneshot::channel();
    let exited = CancellationToken::new();
    let held = (slots, exited.clone().drop_guard());
    let span =
        tracing::info_span!(parent: None, "attempt", tenant = tenant.name, id = field::Empty);
    // A task of its own, since the caller may hang up at any time.
    let following = follow(service.clone(), child, tell, held);
    tokio::spawn(following.instrument(span));
    Ok((told.await.map_err(not_started)??, exited))
}

fn command(service: &Service, tenant: &Tenant, job: Job) -> Command {
    let mut run = service.ams("run");
    run.args(["--quiet", "--announce", "/dev/stdout"])
        .arg(format!("--tenant={}", tenant.name))
        .arg(format!("--run-id={}", job.run))
        .arg("--repo");
    match job.place {
        Place::CopyOf(path, base) => run.arg(path).args(base.map(|b| format!("--base={b}"))),
        Place::Directory(path) => run.arg(path).arg("--here"),
    };
    let mut commands = job.commands.into_iter();
    let first = commands.next().unwrap_or_default();
    for later in commands {
        run.arg("--then").arg(json!(later).to_string());
    }
    run.arg("--").args(first);
    run.stdout(Stdio::piped()).stderr(Stdio::piped());
    run
}

/// `held` is let go when the process has exited.
async fn follow(
    service: Arc<Service>,
    mut child: Child,
    tell: oneshot::Sender<Result<AttemptId>>,
    held: impl Send,
) {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let mut minted = None;
    let mut tell = Some(tell);
    let announced = each_line(stdout, |line| {
        let Some(tell) = tell.take() else { return };
        let answer = match serde_json::from_str(line) {
            Ok(Announcement::Minted { attempt_id }) => {
                Span::current().record("id", field::display(&attempt_id));
                info!("started");
                service.metrics.running.inc();
                Ok(minted.insert(attempt_id).clone())
            }
            Ok(Announcement::Refused { error, .. }) if error == "at_capacity" => Err(at_capacity()),
            Ok(Announcement::Refused { message, .. }) => Err(not_started(message)),
            Err(error) => Err(not_started(error)),
        };
        let _ = tell.send(answer);
    });
    let _ = tokio::join!(announced, each_line(stderr, log_said), child.wait());
    drop(held);
    let Some(id) = minted else { return };
    service.metrics.running.dec();
    match attempts::record(&service, &id).await {
        Ok(record) if record.status.is_final() => {
            info!(status = %record.status, exit_code = record.exit_code, "ended");
            service.metrics.count_attempt(&record);
        }
        _ => {
            warn!("ended without a final record");
            service.untidy.notify_one();
        }
    }
}

pub fn log_said(line: &str) {
    warn!("{}", line.strip_prefix("ams: ").unwrap_or(line));
}

async fn each_line(pipe: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(&str)) {
    let Some(pipe) = pipe else { return };
    let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
    loop {
        line.clear();
        let mut piece = (&mut pipe).take(MAX_LINE);
        match piece.read_until(b'\n', &mut line).await {
            Ok(1..) => take(String::from_utf8_lossy(&line).trim_end()),
            _ => return,
        }
    }
}

fn at_capacity() -> ApiError {
    Code::AtCapacity.because("no more attempts may run at once: wait for one to end, or stop one")
}

fn not_started(cause: impl std::fmt::Display) -> ApiError {
    Code::Unavailable.logged("the attempt could not be started", cause)
}
