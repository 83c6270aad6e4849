//! What a full-screen program has shown. It scrolls by drawing anew, so an emulator keeps none of that.

use std::cmp::Reverse;

#[derive(Default)]
pub struct Frames {
    last: Vec<String>,
    /// How many rows its user has scrolled back, which will pass a second time.
    scrolled_back: usize,
}

/// A border or a rule has none.
fn has_text(row: &str) -> bool {
    row.contains(|c: char| c.is_ascii_graphic() || c.is_alphanumeric())
}

/// By how many rows the text of `old` has risen in `new`, if it has, and how many rows show that.
fn rise(old: &[String], new: &[String]) -> Option<(usize, usize)> {
    let changed = |(row, text): &(usize, &String)| has_text(text) && old.get(*row) != Some(text);
    let changed = Vec::from_iter(new.iter().enumerate().filter(changed));
    let score = |by| {
        changed
            .iter()
            .filter(|(row, text)| old.get(row + by) == Some(*text))
            .count()
    };
    let best = (1..old.len())
        .map(|by| (by, score(by)))
        .min_by_key(|(_, rows)| Reverse(*rows));
    best.filter(|(_, rows)| *rows > 1)
}

impl Frames {
    /// Adds to `lines` the rows of the last frame that have scrolled off, or all that are gone if the
    /// screen is another. One that was only rewritten in its place, as a spinner is, does not count.
    pub fn show(&mut self, frame: Vec<String>, lines: &mut Vec<String>) {
        let (old, new) = (std::mem::replace(&mut self.last, frame), &self.last);
        let rows_of = |found: Option<(usize, usize)>| found.map_or(0, |(_, rows)| rows);
        let gone = match (rise(&old, new), rise(new, &old)) {
            (up, down @ Some((by, _))) if rows_of(down) > rows_of(up) => {
                self.scrolled_back += if top_of_scrolled(new, &old, by).is_some() {
                    by
                } else {
                    0
                };
                return;
            }
            (Some((by, _)), _) => {
                let Some(top) = top_of_scrolled(&old, new, by) else {
                    return;
                };
                let again = self.scrolled_back.min(by);
                self.scrolled_back -= again;
                Vec::from_iter(old.iter().skip(top + again).take(by - again))
            }
            (None, _) => {
                let all = Vec::from_iter(old.iter().filter(|row| has_text(row)));
                let gone = Vec::from_iter(all.iter().copied().filter(|row| !new.contains(row)));
                if !new.is_empty() && gone.len() * 2 <= all.len().max(4) {
                    return;
                }
                self.scrolled_back = 0;
                gone
            }
        };
        lines.extend(gone.into_iter().filter(|row| has_text(row)).cloned());
    }
}

/// The first row of the part that has risen `by` so many. `None` if that is in the lower half, where
/// a prompt moves as it grows.
fn top_of_scrolled(old: &[String], new: &[String], by: usize) -> Option<usize> {
    let has_moved = |row: &usize| old.get(row + by) == new.get(*row);
    let first = (0..new.len()).find(|row| has_moved(row) && has_text(&new[*row]))?;
    let top = (0..first)
        .rev()
        .take_while(has_moved)
        .last()
        .unwrap_or(first);
    (top * 2 < new.len()).then_some(top)
}
