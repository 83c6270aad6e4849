//! An attempt that this process is in charge of, whether it runs it or has taken it over.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use crate::approvals::Grants;
use crate::control::{self, Order, Reply};
use crate::database::{ForkFiles, Lease};
use crate::sandbox::{GuestHandle, SoFar};
use crate::store::layout::StateDir;
use crate::store::ledger::SharedLedger;
use crate::store::manifest::Manifest;
use crate::store::manifest_file::ManifestFile;
use crate::types::id::AttemptId;
use crate::types::record::{Live, Record};

/// Dropped unfinished, it is left for recovery. Its methods block, but for [`Self::serve_control`].
pub struct Attempt {
    pub id: AttemptId,
    pub state: StateDir,
    pub ledger: SharedLedger,
    pub manifest: ManifestFile,
}

impl Attempt {
    pub fn record(&self) -> Record {
        self.manifest.read().record()
    }

    /// Changes the manifest, and gives the ledger the record that follows from it.
    pub fn file(&self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        self.manifest.update(change)?;
        Ok(self.ledger.lock().update(&self.record())?)
    }

    pub fn save_lease(&self, lease: Lease) -> Result<()> {
        Ok(self
            .manifest
            .update(|manifest| manifest.fork = Some(lease))?)
    }

    pub fn fork_files(&self) -> ForkFiles {
        ForkFiles(self.state.fork(&self.id))
    }

    /// The name of the workspace in which its merge is checked.
    pub fn check_workspace(&self) -> String {
        format!("gate-{}", self.id)
    }

    /// Serves until the result is dropped.
    pub fn serve_control(
        self: &Arc<Self>,
        grants: Arc<Grants>,
        stop: Arc<Notify>,
        so_far: SoFar,
        workspace: Option<&Path>,
        guest_handle: GuestHandle,
    ) -> Result<impl Sized + use<>> {
        let attempt = self.clone();
        let workspace = workspace.map(|path| path.display().to_string());
        let obey = move |order| {
            let (attempt, so_far) = (attempt.clone(), so_far.clone());
            let (grants, stop) = (grants.clone(), stop.clone());
            let (workspace, ports) = (workspace.clone(), so_far.ports.clone());
            let live = move || {
                Reply::Live(Live {
                    workspace,
                    ports: ports.open(),
                    waiting: Vec::new(),
                })
            };
            let status = move || {
                let mut record = attempt.record();
                if !record.status.is_final() {
                    record.denied = so_far.denied();
                }
                Reply::Status(record.into())
            };
            async move {
                let done = match order {
                    Order::Stop => {
                        stop.notify_one();
                        Ok(Reply::Done)
                    }
                    Order::Status => spawn_blocking(status).await.map_err(Into::into),
                    Order::Live => spawn_blocking(live).await.map_err(Into::into),
                    Order::Join(_) => Err(anyhow::anyhow!("this order has no reply")),
                    Order::SyncGrants => grants.sync().await.map(|_| Reply::Done),
                };
                done.unwrap_or_else(|error| Reply::Failed(format!("{error:#}")))
            }
        };
        control::serve(
            &self.state.attempt_dir(&self.id),
            obey,
            move |joining, owner| guest_handle.enter(joining, owner),
        )
        .context("cannot open the attempt's control socket")
    }
}
