//! Records a sandbox's network decisions, and explains each refusal once.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use super::ports::Ports;
use crate::approvals::{explanation, how_to_ask};
use crate::store::events::{EventFile, Tally};
use crate::types::event::{Event, EventSink, Protocol, Verdict};
use crate::types::record::Denied;
use crate::util::sync::lock;

/// So many events wait for a slow disk. Further ones are only counted.
const BACKLOG: usize = 16_384;
const MAX_EXPLAINED: usize = 50;
/// How many destinations `ams why` names.
const MAX_LATEST: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum ReportMode {
    AtOnce,
    /// So that a full-screen program is not garbled.
    AtExit,
}

pub struct Recorder {
    events: mpsc::Sender<Event>,
    writer: JoinHandle<()>,
    so_far: SoFar,
}

/// What has been recorded until now.
#[derive(Clone, Default)]
pub struct SoFar {
    state: Arc<Mutex<State>>,
    pub ports: Ports,
}

#[derive(Default)]
struct State {
    tally: Tally,
    unrecorded: u64,
    explained: HashSet<(Verdict, String, Option<u16>, Protocol)>,
    said_how_to_ask: bool,
    latest: VecDeque<Event>,
    held: Vec<String>,
}

impl Recorder {
    pub fn start(file: Option<EventFile>, mode: ReportMode) -> Self {
        let ((events, queue), so_far) = (mpsc::channel(BACKLOG), SoFar::default());
        Self {
            events,
            writer: tokio::spawn(record(queue, file, mode, so_far.clone())),
            so_far,
        }
    }

    pub fn sink(&self) -> EventSink {
        let (events, so_far) = (self.events.downgrade(), self.so_far());
        Arc::new(move |event| {
            let count = event.count;
            if events
                .upgrade()
                .is_none_or(|events| events.try_send(event).is_err())
            {
                so_far.count_unrecorded(count);
            }
        })
    }

    pub fn so_far(&self) -> SoFar {
        self.so_far.clone()
    }

    /// Returns the refusals, and the lines that are still to be said.
    pub async fn close(self) -> (Vec<Denied>, Vec<String>) {
        drop(self.events);
        let _ = self.writer.await;
        let mut state = self.so_far.lock();
        (state.tally.denied(), std::mem::take(&mut state.held))
    }
}

impl SoFar {
    pub fn denied(&self) -> Vec<Denied> {
        self.lock().tally.denied()
    }

    /// The last refusal of each of the latest destinations, the oldest first.
    pub(super) fn latest(&self) -> Vec<Event> {
        self.lock().latest.clone().into()
    }

    pub(super) fn count_unrecorded(&self, count: u64) {
        self.lock().unrecorded += count;
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

async fn record(
    mut queue: mpsc::Receiver<Event>,
    file: Option<EventFile>,
    mode: ReportMode,
    so_far: SoFar,
) {
    let file = Arc::new(Mutex::new(file));
    // Off the runtime's thread. An event is written before it is counted or explained.
    let write = |events: Vec<Event>| {
        let (file, so_far) = (file.clone(), so_far.clone());
        spawn_blocking(move || {
            if let Some(file) = &mut *lock(&file) {
                let unwritten = events.iter().filter(|event| !file.append(event));
                so_far.count_unrecorded(unwritten.map(|event| event.count).sum());
            }
            events
        })
    };
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, BACKLOG).await > 0 {
        for event in write(std::mem::take(&mut batch))
            .await
            .into_iter()
            .flatten()
        {
            so_far.lock().add(&event, mode);
        }
    }
    let count = so_far.lock().unrecorded;
    if count > 0 {
        let reason = "came too fast or were too many to record; the rules held for all of them";
        let _ = write(vec![Event::dropped(
            count,
            format!("these decisions {reason}"),
        )])
        .await;
        so_far
            .lock()
            .held
            .push(format!("{count} network decisions {reason}"));
    }
}

impl State {
    fn add(&mut self, event: &Event, mode: ReportMode) {
        if event.is_expected {
            return;
        }
        self.tally.add(event);
        if event.verdict == Verdict::Refused {
            self.latest.retain(|old| {
                (&old.host, old.port, old.protocol) != (&event.host, event.port, event.protocol)
            });
            self.latest
                .drain(..(self.latest.len() + 1).saturating_sub(MAX_LATEST));
            self.latest.push_back(event.clone());
        }
        let key = || {
            (
                event.verdict,
                event.host.clone(),
                event.port,
                event.protocol,
            )
        };
        if event.verdict == Verdict::Allowed && event.reason.is_empty()
            || self.explained.len() > MAX_EXPLAINED
            || !self.explained.insert(key())
        {
            return;
        }
        let mut tell = |line: String| match mode {
            ReportMode::AtOnce => log::info!("{line}"),
            ReportMode::AtExit => self.held.push(line),
        };
        if self.explained.len() > MAX_EXPLAINED {
            return tell(format!(
                "more than {MAX_EXPLAINED} destinations had no rule or failed; the record has the rest"
            ));
        }
        tell(explanation(event));
        if let (Verdict::Refused, Some(rule)) = (event.verdict, &event.remedy)
            && !std::mem::replace(&mut self.said_how_to_ask, true)
        {
            tell(how_to_ask(rule));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(host: &str) -> Event {
        let mut event = Event::now(Verdict::Refused, host.into(), Some(22), Protocol::Tcp);
        event.reason = "no rule allows it".into();
        event
    }

    #[tokio::test]
    async fn a_destination_is_explained_once_and_counted_each_time() {
        let recorder = Recorder::start(None, ReportMode::AtExit);
        let mut event = refusal("2001:db8::1");
        (event.program, event.remedy) = (Some("a\nb".into()), Some("[2001:db8::1]:22".into()));
        (0..3).for_each(|_| recorder.sink()(event.clone()));
        let (denied, lines) = recorder.close().await;
        assert_eq!((denied[0].count, lines.len()), (3, 2));
        assert_eq!(
            lines[0],
            r"refused: a\nb wanted [2001:db8::1]:22: no rule allows it; to permit it: --allow '[2001:db8::1]:22'"
        );
    }

    #[tokio::test]
    async fn a_flood_gets_few_lines_and_what_finds_no_room_is_counted() {
        let recorder = Recorder::start(None, ReportMode::AtExit);
        (0..BACKLOG + 7).for_each(|n| recorder.sink()(refusal(&format!("{n}.test"))));
        let (_, lines) = recorder.close().await;
        assert_eq!(lines.len(), MAX_EXPLAINED + 2);
        assert!(lines[MAX_EXPLAINED + 1].starts_with("7 network decisions"));
    }
}
