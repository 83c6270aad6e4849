//! An attempt's network decisions: the file that keeps them, and the tally of the refusals.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use crate::types::event::{Event, Protocol, Verdict};
use crate::types::id::AttemptId;
use crate::types::record::Denied;
use crate::util::fs::if_present;

/// Past this, decisions are only counted. Allowed ones stop at half, to leave room for refusals.
const MAX_FILE_BYTES: usize = 64 << 20;
/// Further destinations share one entry of `denied`.
const MAX_DESTINATIONS: usize = 1000;

/// The events so far. A line that is still being written, or was cut short, is passed over.
pub fn read(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Event>> + use<>> {
    let files = if_present(File::open(path))?.into_iter();
    let lines = files.flat_map(|file| BufReader::new(file).split(b'\n'));
    let parse = |line: Vec<u8>| serde_json::from_slice(&line).ok();
    Ok(lines.filter_map(move |line| line.map(parse).transpose()))
}

pub struct EventFile {
    file: File,
    written: usize,
    attempt: AttemptId,
}

impl EventFile {
    pub fn create(path: &Path, attempt: &AttemptId) -> io::Result<Self> {
        File::create(path).map(|file| Self {
            file,
            written: 0,
            attempt: attempt.clone(),
        })
    }

    /// False if the event found no room.
    pub fn append(&mut self, event: &Event) -> bool {
        let room = match event.verdict {
            _ if event.is_dropped() => usize::MAX,
            Verdict::Allowed => MAX_FILE_BYTES / 2,
            _ => MAX_FILE_BYTES,
        };
        self.written < room
            && serde_json::to_vec(&Event {
                attempt_id: Some(self.attempt.clone()),
                ..event.clone()
            })
            .is_ok_and(|mut line| {
                line.push(b'\n');
                self.written += line.len();
                self.file.write_all(&line).is_ok()
            })
    }
}

/// The refusals by destination, for a running attempt and for a recovered one.
#[derive(Default)]
pub struct Tally {
    places: HashMap<(String, Option<u16>, Protocol), usize>,
    denied: Vec<Denied>,
}

impl Tally {
    pub fn add(&mut self, event: &Event) {
        if event.verdict != Verdict::Refused || event.is_dropped() || event.is_expected {
            return;
        }
        let mut key = (event.host.clone(), event.port, event.protocol);
        let mut reason = event.reason.clone();
        if self.denied.len() >= MAX_DESTINATIONS && !self.places.contains_key(&key) {
            key = ("(others)".into(), None, Protocol::Other);
            reason = format!("a record lists {MAX_DESTINATIONS} destinations at most");
        }
        let place = *self.places.entry(key).or_insert_with_key(|key| {
            let (host, port, protocol) = key.clone();
            self.denied.push(Denied {
                host,
                port,
                protocol,
                reason,
                count: 0,
            });
            self.denied.len() - 1
        });
        let count = &mut self.denied[place].count;
        *count = count.saturating_add(event.count);
    }

    pub fn denied(&self) -> Vec<Denied> {
        self.denied.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_stays_bounded_and_its_total_stays_true() {
        let mut tally = Tally::default();
        for number in [0, 0].into_iter().chain(0..5000) {
            let host = format!("{number}.test");
            tally.add(&Event::now(Verdict::Refused, host, Some(22), Protocol::Tcp));
        }
        let denied = tally.denied();
        assert_eq!((denied.len(), denied[0].count), (MAX_DESTINATIONS + 1, 3));
        assert_eq!(denied.iter().map(|d| d.count).sum::<u64>(), 5002);
    }
}
