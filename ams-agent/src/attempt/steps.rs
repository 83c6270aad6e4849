//! What runs in an attempt's sandbox: `workspace.setup`, and then its commands.

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;

use super::start::Begun;
use crate::sandbox::{Exit, Sandbox, Watcher, shell};
use crate::types::record::Status;
use crate::util::failpoint;
use crate::util::progress::with_progress;

/// Runs `workspace.setup` in a fresh copy. `Some` if the attempt was ended meanwhile.
pub async fn set_up(
    begun: &Begun,
    sandbox: &mut Sandbox<'_>,
    watcher: &mut Watcher,
) -> Result<Option<Exit>> {
    let (Some(script), Some(copy)) = (&begun.policy.workspace.setup, begun.copy.clone()) else {
        return Ok(None);
    };
    let streams = sandbox.console.side_streams()?;
    let exit = sandbox.run(&shell(script), Some(&streams), watcher).await;
    // What it made is not the attempt's work, even if it failed.
    let look = move || copy.workspace.set_baseline();
    spawn_blocking(|| with_progress("looking at what set-up made", look)).await??;
    failpoint::reached("set-up");
    let exit @ Exit { status, code } = exit?;
    ensure!(
        status != Status::Failed,
        "workspace.setup failed with status {code}, so the command did not run"
    );
    Ok((status != Status::Succeeded).then_some(exit))
}

/// Up to the first that fails.
pub async fn run_steps(
    begun: &Begun,
    sandbox: &mut Sandbox<'_>,
    watcher: &mut Watcher,
) -> Result<Exit> {
    for (index, command) in begun.spec.commands.iter().enumerate() {
        let attempt = begun.attempt.clone();
        if attempt.manifest.read().steps.1 <= index {
            // The final record says the same, so the work goes on without the ledger.
            let _ = spawn_blocking(move || attempt.file(|manifest| manifest.steps.1 = index + 1))
                .await?;
        }
        let input = begun
            .spec
            .steps
            .get(index)
            .and_then(|step| step.stdin.as_ref());
        let streams = input
            .map(|text| sandbox.console.streams.with_input(text))
            .transpose()?;
        let exit = sandbox.run(command, streams.as_ref(), watcher).await?;
        if exit.status != Status::Succeeded {
            return Ok(exit);
        }
    }
    Ok(Exit::with_code(0))
}
