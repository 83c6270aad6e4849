//! Starts an attempt's process, and follows it for as long as the server lives.

use std::process::Stdio;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, field, info, warn};

use super::error::{ApiError, Code, Result};
use super::service::Service;
use super::tenant::Tenant;
use crate::attempt::{RunSpec, Started};
use crate::types::id::AttemptId;

const MAX_LINE: u64 = 8 << 10;

/// Returns once the attempt has an id. The token is cancelled when its process has exited.
pub async fn start(
    service: &Arc<Service>,
    tenant: &Tenant,
    spec: &RunSpec,
) -> Result<(AttemptId, CancellationToken)> {
    let slots = [&tenant.slots, &service.slots].map(|slots| slots.clone().try_acquire_owned());
    if slots.iter().any(std::result::Result::is_err) {
        return Err(at_capacity());
    }
    let spec = serde_json::to_vec(spec).map_err(not_started)?;
    let mut ams = service.ams("supervise");
    ams.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let child = ams.spawn().map_err(not_started)?;
    let (tell, told) = oneshot::channel();
    let exited = CancellationToken::new();
    let held = (slots, exited.clone().drop_guard());
    let span =
        tracing::info_span!(parent: None, "attempt", tenant = tenant.name, id = field::Empty);
    // A task of its own, since the caller may hang up at any time.
    let following = follow(service.clone(), child, spec, tell, held);
    tokio::spawn(following.instrument(span));
    Ok((told.await.map_err(not_started)??, exited))
}

/// `held` is let go when the process has exited.
async fn follow(
    service: Arc<Service>,
    mut child: Child,
    spec: Vec<u8>,
    tell: oneshot::Sender<Result<AttemptId>>,
    held: impl Send,
) {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let stdin = child.stdin.take();
    // If this fails, ams has ended, and says why.
    let sent = async move { stdin?.write_all(&spec).await.ok() };
    let mut minted = None;
    let mut tell = Some(tell);
    let announced = each_line(stdout, |line| {
        let Some(tell) = tell.take() else { return };
        let answer = match serde_json::from_str(line) {
            Ok(Started::As(attempt_id)) => {
                Span::current().record("id", field::display(&attempt_id));
                info!("started");
                service.metrics.running.inc();
                Ok(minted.insert(attempt_id).clone())
            }
            Ok(Started::AtCapacity) => Err(at_capacity()),
            Ok(Started::Failed(message)) => Err(not_started(message)),
            Err(error) => Err(not_started(error)),
        };
        let _ = tell.send(answer);
    });
    let _ = tokio::join!(sent, announced, each_line(stderr, log_line), child.wait());
    drop(held);
    let Some(id) = minted else { return };
    service.metrics.running.dec();
    match service.record(&id).await {
        Ok(record) if record.status.is_final() => {
            info!(status = %record.status, exit_code = record.exit_code, "ended");
            service.metrics.count_attempt(&record);
        }
        _ => {
            warn!("ended without a final record");
            service.wake_janitor.notify_one();
        }
    }
}

pub fn log_line(line: &str) {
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
