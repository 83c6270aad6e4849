//! What a run does for earlier ones while its own command runs: it recovers those that crashed, and
//! reclaims space. Evidence is left to `ams gc`.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot;

use super::catalog::Catalog;
use super::chores::{Chore, Chores};
use super::finish::Finishing;
use super::gc::Collector;
use super::start::Begun;
use crate::enforcer::client::{Client, Link};
use crate::util::progress::IS_UNASKED;

/// How long what is unused is kept, unless `ams gc` is told otherwise.
pub const KEEP_FOR: &str = "30d";
/// After a shorter run, upkeep gets so long from its start. No step begins later.
const ALLOWANCE: Duration = Duration::from_secs(1);

pub struct Upkeep {
    deadline: Instant,
    /// Dropped when the run has ended.
    running: Arc<()>,
    recovered: oneshot::Receiver<Vec<Chore>>,
    reclaimed: oneshot::Receiver<()>,
}

impl Upkeep {
    pub fn start(begun: &Begun, enforcer: Arc<Client>) -> Result<Self> {
        let catalog = Catalog::beside(&begun.attempt, begun.cwd.clone());
        let (policy, age) = (begun.policy.clone(), humantime::parse_duration(KEEP_FOR)?);
        let (deadline, running) = (Instant::now() + ALLOWANCE, Arc::new(()));
        let (run, mut link) = (Arc::downgrade(&running), Link::sharing(enforcer));
        let ((tell, recovered), (done, reclaimed)) = (oneshot::channel(), oneshot::channel());
        thread::Builder::new().spawn(move || {
            IS_UNASKED.set(true);
            let mut collector = Collector {
                catalog: &catalog,
                policy: &policy,
                age,
                chores: Chores::default(),
            };
            let has_time = |_: &_| run.strong_count() > 0 || Instant::now() < deadline;
            let looked = collector.open_attempts().map(|open| {
                for id in open.into_iter().take_while(has_time) {
                    collector.recover(&id, Finishing::default(), &mut link);
                }
            });
            collector
                .chores
                .report(None, "look for crashed attempts", looked);
            let _ = tell.send(std::mem::take(&mut collector.chores.listed));
            // Nothing is lost if this fails, and `ams gc` would say why.
            collector.reclaim_space();
            let _ = done.send(());
            // Nobody waits for this: the next run goes on where it is cut off.
            collector.empty_trash();
        })?;
        Ok(Self {
            deadline,
            running,
            recovered,
            reclaimed,
        })
    }

    /// Waits for a recovery that is under way, and returns what there is to say.
    pub async fn finish(self) -> Vec<String> {
        drop(self.running);
        let Ok(chores) = self.recovered.await else {
            return vec!["earlier attempts could not be looked at: run `ams gc`".into()];
        };
        let _ = tokio::time::timeout_at(self.deadline.into(), self.reclaimed).await;
        let line = |chore: Chore| {
            let id = chore.attempt_id.map_or("earlier attempts".into(), |id| {
                format!("the earlier attempt {id}")
            });
            match chore.error {
                Some(error) => format!("{id}: cannot {}: {error}", chore.action),
                None => format!("recovered {id}: {}", chore.action),
            }
        };
        chores.into_iter().map(line).collect()
    }
}
