//! Keeps an attempt's network decisions, and explains each refusal once.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use crate::types::event::{Event, EventSink, Protocol, Verdict};
use crate::types::record::Denied;
use crate::util::text::inert;

/// Past this, decisions are only counted. Allowed ones stop at half, to leave room for refusals.
const MAX_FILE_BYTES: usize = 64 << 20;
/// Further destinations share one entry of `denied`.
const MAX_DESTINATIONS: usize = 1000;
const MAX_EXPLAINED: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum ReportMode {
    AtOnce,
    /// So that a full-screen program is not garbled.
    AtExit,
    Never,
}

#[derive(Clone)]
pub struct Journal(Arc<Mutex<State>>);

struct State {
    file: Box<dyn Write + Send>,
    written: usize,
    report_mode: ReportMode,
    /// Each destination's place in `denied`; those that `--permissive` let through have none.
    seen: HashMap<(String, Option<u16>, Protocol), Option<usize>>,
    denied: Vec<Denied>,
    overflow: u64,
    unrecorded: u64,
    held: Vec<String>,
    said_how_to_ask: bool,
}

#[derive(Default)]
pub struct Account {
    pub denied: Vec<Denied>,
    /// What is still to be said.
    pub lines: Vec<String>,
}

impl Journal {
    /// Only an attempt that has a review gate `can_ask` for a rule.
    pub fn new(file: impl Write + Send + 'static, report_mode: ReportMode, can_ask: bool) -> Self {
        Self(Arc::new(Mutex::new(State {
            file: Box::new(file),
            written: 0,
            report_mode,
            seen: HashMap::new(),
            denied: Vec::new(),
            overflow: 0,
            unrecorded: 0,
            held: Vec::new(),
            said_how_to_ask: !can_ask,
        })))
    }

    pub fn sink(&self) -> EventSink {
        let journal = self.clone();
        Arc::new(move |event| journal.with(|state| state.add(event)).unwrap_or_default())
    }

    pub fn note_dropped(&self, count: u64) {
        self.with(|state| state.unrecorded += count);
    }

    pub fn close(&self) -> Account {
        self.with(State::close).unwrap_or_default()
    }

    fn with<T>(&self, act: impl FnOnce(&mut State) -> T) -> Option<T> {
        self.0.lock().ok().map(|mut state| act(&mut state))
    }
}

impl State {
    fn add(&mut self, event: Event) {
        let allowed = event.verdict == Verdict::Allowed;
        let room = if allowed {
            MAX_FILE_BYTES / 2
        } else {
            MAX_FILE_BYTES
        };
        if self.written >= room || self.write(&event).is_none() {
            self.unrecorded += event.count;
        }
        if allowed {
            return;
        }
        let refused = event.verdict == Verdict::Refused;
        let key = (event.host.clone(), event.port, event.protocol);
        match self.seen.get(&key) {
            Some(Some(place)) if refused => self.denied[*place].count += event.count,
            Some(_) if !refused => {}
            _ if self.seen.len() >= MAX_DESTINATIONS => {
                self.overflow += event.count * u64::from(refused)
            }
            _ => {
                self.seen.insert(key, refused.then_some(self.denied.len()));
                self.explain(&event);
                let Event {
                    host,
                    port,
                    protocol,
                    reason,
                    count,
                    ..
                } = event;
                self.denied.extend(refused.then_some(Denied {
                    host,
                    port,
                    protocol,
                    reason,
                    count,
                }));
            }
        }
    }

    fn write(&mut self, event: &Event) -> Option<()> {
        let mut line = serde_json::to_vec(event).ok()?;
        line.push(b'\n');
        self.written += line.len();
        self.file.write_all(&line).ok()
    }

    fn explain(&mut self, event: &Event) {
        if self.seen.len() == MAX_EXPLAINED + 1 {
            self.tell(format!(
                "more than {MAX_EXPLAINED} destinations had no rule; the record has the rest"
            ));
        } else if self.seen.len() <= MAX_EXPLAINED {
            self.tell(explanation(event));
            if let Some(rule) = event
                .remedy
                .as_ref()
                .filter(|_| event.verdict == Verdict::Refused)
                && !std::mem::replace(&mut self.said_how_to_ask, true)
            {
                let rule = quoted(rule);
                self.tell(format!(
                    "  from inside, ask the operator: ams request {rule} --reason TEXT --wait"
                ));
            }
        }
    }

    fn tell(&mut self, line: String) {
        match self.report_mode {
            ReportMode::AtOnce => log::warn!("{line}"),
            ReportMode::AtExit => self.held.push(line),
            ReportMode::Never => {}
        }
    }

    fn close(&mut self) -> Account {
        let mut sum_up = |host: &str, count, reason: String| {
            let (host, port, protocol) = (host.to_owned(), None, Protocol::Other);
            self.denied.extend((count > 0).then_some(Denied {
                host,
                port,
                protocol,
                reason,
                count,
            }));
        };
        sum_up(
            "(others)",
            self.overflow,
            format!("a record lists {MAX_DESTINATIONS} destinations at most"),
        );
        if self.unrecorded > 0 {
            let reason = "came too fast or were too many to record; the rules held for all of them";
            self.write(&Event::dropped(
                self.unrecorded,
                format!("these decisions {reason}"),
            ));
            self.held
                .push(format!("{} network decisions {reason}", self.unrecorded));
        }
        let _ = self.file.flush();
        Account {
            denied: std::mem::take(&mut self.denied),
            lines: std::mem::take(&mut self.held),
        }
    }
}

fn quoted(rule: &str) -> String {
    inert(&shell_words::quote(rule)).into_owned()
}

/// Who wanted what, why not, and what would permit it.
fn explanation(event: &Event) -> String {
    let host = match event.host.contains(':') && event.port.is_some() {
        true => format!("[{}]", event.host),
        false => event.host.clone(),
    };
    let wanted = match (event.protocol, event.port) {
        (Protocol::Dns, _) => format!("{host} (a lookup)"),
        (Protocol::Udp, Some(port)) => format!("udp://{host}:{port}"),
        (_, Some(port)) => format!("{host}:{port}"),
        (_, None) => host,
    };
    let request = event
        .request
        .as_ref()
        .map(|request| format!(" ({request})"))
        .unwrap_or_default();
    let verb = if event.verdict == Verdict::Refused {
        "refused"
    } else {
        "let through"
    };
    let program = event.program.as_deref().unwrap_or("a program");
    let line = format!(
        "{verb}: {program} wanted {wanted}{request}: {}",
        event.reason
    );
    match &event.remedy {
        Some(rule) => format!("{}; to permit it: --allow {}", inert(&line), quoted(rule)),
        None => inert(&line).into_owned(),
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

    #[test]
    fn a_destination_is_explained_once_and_counted_each_time() {
        let journal = Journal::new(std::io::sink(), ReportMode::AtExit, false);
        let mut event = refusal("2001:db8::1");
        (event.program, event.remedy) = (Some("a\nb".into()), Some("[2001:db8::1]:22".into()));
        (0..3).for_each(|_| journal.sink()(event.clone()));
        let account = journal.close();
        assert_eq!(account.denied[0].count, 3);
        assert_eq!(
            account.lines,
            [
                r"refused: a\nb wanted [2001:db8::1]:22: no rule allows it; to permit it: --allow '[2001:db8::1]:22'"
            ]
        );
    }

    #[test]
    fn a_flood_stays_bounded_and_its_total_stays_true() {
        let journal = Journal::new(std::io::sink(), ReportMode::AtExit, false);
        (0..5000).for_each(|n| journal.sink()(refusal(&format!("{n}.test"))));
        let account = journal.close();
        assert_eq!(account.denied.len(), MAX_DESTINATIONS + 1);
        assert_eq!(account.denied.iter().map(|d| d.count).sum::<u64>(), 5000);
        assert_eq!(account.lines.len(), MAX_EXPLAINED + 1);
    }
}
