//! What `ams watch` knows, and what its user has chosen.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::crossterm::event::KeyCode;

use crate::attempt::Catalog;
use crate::store::ledger::{Query, Request, RequestId};
use crate::store::transcript::last_screen;
use crate::types::event::Event;
use crate::types::id::AttemptId;
use crate::types::record::Record;
use crate::util::follow::{Follower, Growth};

const RECENT: u32 = 50;
const CONNECTIONS_KEPT: usize = 200;
/// A request that has only just come under the keys was not what the user read.
const SEEN_AFTER: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Board {
    /// Running ones first. Each with the name of its repository.
    pub attempts: Vec<(Record, Option<String>)>,
    pub requests: Vec<Request>,
    pub chosen: Option<Chosen>,
    /// With when it was chosen by something other than a key.
    pub request: Option<(RequestId, Option<Instant>)>,
    pub message: String,
    newest_request: Option<RequestId>,
    /// Until then the first attempt is the chosen one, whichever that is.
    has_steered: bool,
}

pub struct Chosen {
    pub id: AttemptId,
    events: Option<Follower>,
    /// The latest last. Like ones that follow each other are counted together.
    pub connections: VecDeque<Event>,
    pub output: Vec<String>,
    /// The output's length and the terminal's size when that was read.
    read_at: Option<(u64, (u16, u16))>,
}

impl Board {
    /// Says whether a request has come.
    pub fn refresh(&mut self, catalog: &Catalog, size: (u16, u16)) -> Result<bool> {
        let mut records = catalog.ledger.lock().unfinished(None)?;
        let recent = catalog
            .ledger
            .lock()
            .list(&Query {
                limit: Some(RECENT),
                ..Query::default()
            })?
            .records;
        records.extend(recent.into_iter().filter(|record| record.status.is_final()));
        let mut known = std::mem::take(&mut self.attempts);
        for record in records {
            let at = known
                .iter()
                .position(|(old, _)| old.attempt_id == record.attempt_id);
            let name = at
                .and_then(|at| known.swap_remove(at).1)
                .or_else(|| catalog.repository_name(&record.attempt_id));
            self.attempts.push((record, name));
        }

        self.requests = catalog.ledger.lock().pending_requests()?;
        let is_running = |id: &AttemptId| {
            self.attempts
                .iter()
                .any(|(record, _)| record.attempt_id == *id && !record.status.is_final())
        };
        self.requests
            .sort_by_key(|request| !request.asker.attempt_id.as_ref().is_some_and(is_running));
        let newest = self.requests.iter().map(|request| request.id).max();
        let has_come = newest > self.newest_request;
        self.newest_request = self.newest_request.max(newest);
        if self.request_index().is_none() {
            let since = self.chosen.as_ref().map(|_| Instant::now());
            self.request = self.requests.first().map(|request| (request.id, since));
        }
        if self
            .attempt_index()
            .is_none_or(|at| at > 0 && !self.has_steered)
        {
            self.choose(0);
        }
        self.chosen
            .iter_mut()
            .try_for_each(|chosen| chosen.read(catalog, size))?;
        Ok(has_come)
    }

    pub fn attempt_index(&self) -> Option<usize> {
        let id = &self.chosen.as_ref()?.id;
        self.attempts
            .iter()
            .position(|(record, _)| record.attempt_id == *id)
    }

    pub fn request_index(&self) -> Option<usize> {
        let (id, _) = self.request?;
        self.requests.iter().position(|request| request.id == id)
    }

    pub fn request_to_answer(&mut self) -> Option<RequestId> {
        let (id, since) = self.request?;
        if since.is_some_and(|since| since.elapsed() < SEEN_AFTER) {
            self.message = format!("{id} has only just come up: read it, and press the key again");
            return None;
        }
        Some(id)
    }

    pub fn steer(&mut self, key: KeyCode) {
        let attempt = self.attempt_index().unwrap_or_default();
        self.has_steered |= key != KeyCode::Tab;
        match key {
            KeyCode::Up | KeyCode::Char('k') => self.choose(attempt.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.choose(attempt + 1),
            KeyCode::Tab => {
                let next = self
                    .request_index()
                    .and_then(|at| self.requests.get(at + 1))
                    .or(self.requests.first());
                self.request = next.map(|request| (request.id, None));
            }
            _ => {}
        }
    }

    fn choose(&mut self, index: usize) {
        if let Some((record, _)) = self.attempts.get(index) {
            self.chosen = Some(Chosen {
                id: record.attempt_id.clone(),
                events: None,
                connections: VecDeque::new(),
                output: Vec::new(),
                read_at: None,
            });
        }
    }
}

impl Chosen {
    fn read(&mut self, catalog: &Catalog, size: (u16, u16)) -> Result<()> {
        let evidence = catalog.state.evidence(&self.id);
        let events = self
            .events
            .get_or_insert_with(|| Follower::new(evidence.events()));
        while let Growth::Line(line) = events.read(|| Ok(true))? {
            let Ok(mut event) = serde_json::from_slice::<Event>(&line) else {
                continue;
            };
            let is_like = |last: &mut Event| {
                (&last.host, last.port, last.verdict, &last.request)
                    == (&event.host, event.port, event.verdict, &event.request)
            };
            if let Some(last) = self.connections.pop_back_if(is_like) {
                event.count = event.count.saturating_add(last.count);
            }
            self.connections
                .drain(..(self.connections.len() + 1).saturating_sub(CONNECTIONS_KEPT));
            self.connections.push_back(event);
        }
        let now = evidence
            .output()
            .metadata()
            .ok()
            .map(|found| (found.len(), size));
        if now != self.read_at {
            (self.output, self.read_at) = (
                last_screen(&evidence, (size.0.saturating_sub(2), size.1))?,
                now,
            );
        }
        Ok(())
    }
}
