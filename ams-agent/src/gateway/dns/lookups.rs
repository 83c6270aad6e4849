//! Tells the names that a program wanted from those that its resolver made up.
//!
//! For `a.example` a resolver also tries `a.example.SEARCH-DOMAIN`, before or after. A name that
//! ends in a search domain is noise if its stem is asked for as well, so its event waits a moment.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hickory_resolver::proto::rr::RecordType;
use tokio::time::Instant;

use crate::gateway::tasks::Tasks;
use crate::rules::HostName;
use crate::types::event::{Event, EventSink};
use crate::util::sync::lock;

const HOLD: Duration = Duration::from_secs(1);
/// How many lookups are remembered, and how many events are held.
const MAX_KEPT: usize = 256;

#[derive(Clone)]
pub struct Lookups {
    sink: EventSink,
    tasks: Tasks,
    state: Arc<Mutex<Recent>>,
}

#[derive(Default)]
struct Recent {
    recent: VecDeque<HostName>,
    held: VecDeque<Held>,
    /// The last query, until the same one for the other address family comes.
    unpaired: Option<(HostName, RecordType)>,
}

struct Held {
    stem: HostName,
    until: Instant,
    event: Event,
}

impl Lookups {
    pub fn new(sink: EventSink, tasks: Tasks) -> Self {
        Self {
            sink,
            tasks,
            state: Arc::default(),
        }
    }

    /// Notes a query, and records its event unless that is noise.
    pub fn note(
        &self,
        name: &HostName,
        stem: Option<&HostName>,
        kind: RecordType,
        event: Option<Event>,
    ) {
        let mut state = lock(&self.state);
        state.held.retain(|held| held.stem != *name);
        if state.recent.back() != Some(name) {
            if state.recent.len() == MAX_KEPT {
                state.recent.pop_front();
            }
            state.recent.push_back(name.clone());
        }
        let Some(event) = event else { return };
        let last = state.unpaired.take();
        if last.is_some_and(|(last, last_kind)| last == *name && last_kind != kind) {
            return;
        }
        state.unpaired = Some((name.clone(), kind));
        match stem {
            Some(stem) if state.recent.contains(stem) => {}
            Some(stem) if state.held.len() < MAX_KEPT => {
                let (stem, until, lookups) = (stem.clone(), Instant::now() + HOLD, self.clone());
                state.held.push_back(Held { stem, until, event });
                self.tasks.spawn(async move {
                    tokio::time::sleep_until(until).await;
                    lookups.release(until);
                });
            }
            _ => (self.sink)(event),
        }
    }

    pub fn flush(&self) {
        self.release(Instant::now() + HOLD);
    }

    fn release(&self, now: Instant) {
        let mut state = lock(&self.state);
        while let Some(held) = state.held.pop_front_if(|held| held.until <= now) {
            (self.sink)(held.event);
        }
    }
}
