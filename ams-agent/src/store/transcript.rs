//! The stored output of a program that drew on a terminal, as the text that its user saw.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use avt::observer::Transcript as Scrolled;
use avt::{ScreenKind, Terminal};

use super::frames::Frames;
use super::layout::Evidence;
use super::output::{Size, sizes, tail};
use crate::util::fs::if_present;

/// A few bytes can ask for much work, so so many are taken at a time, and within these limits.
const PIECE: usize = 256;
const MAX_BYTES: usize = 64 << 20;
const MAX_TIME: Duration = Duration::from_secs(20);
const LARGEST: (usize, usize) = (1000, 300);
const CUT_OFF: &str = "[ams: the rest takes too long to lay out; `ams log --raw` has it]";
const FRAME_BEGINS: &str = "\x1b[?2026h";
const FRAME_ENDS: &str = "\x1b[?2026l";
/// A program that marks no frames begins each with one of the last three.
const BETWEEN_FRAMES: [&str; 7] = [
    FRAME_BEGINS,
    FRAME_ENDS,
    "\x1b[?1049l",
    "\x1b[?1047l",
    "\x1b[2J",
    "\x1b[H",
    "\x1b[?25l",
];

/// How much of the output's end makes up its last screen.
const LAST_BYTES: u64 = 128 << 10;

/// As large as a model of a terminal may be. `None` for one that nobody has given a size.
pub fn bounded_size(columns: u16, rows: u16) -> Option<(usize, usize)> {
    (columns > 0 && rows > 0).then(|| {
        (
            usize::from(columns).min(LARGEST.0),
            usize::from(rows).min(LARGEST.1),
        )
    })
}

/// The rows that the end of the output leaves on its terminal, or on one of `size` if it had none.
pub fn last_screen(evidence: &Evidence, size: (u16, u16)) -> io::Result<Vec<String>> {
    let own = sizes(&evidence.terminal())?
        .pop()
        .and_then(|size| bounded_size(size.columns, size.rows));
    let Some((columns, rows)) = own.or(bounded_size(size.0, size.1)) else {
        return Ok(Vec::new());
    };
    let (end, started) = (tail(evidence, LAST_BYTES)?, Instant::now());
    let mut terminal = Terminal::new(columns, rows).map_err(|_| io::ErrorKind::InvalidInput)?;
    // Output to a pipe returns no carriage.
    terminal.feed(if own.is_none() { "\x1b[20h" } else { "" });
    for piece in String::from_utf8_lossy(&end)
        .split_inclusive(['\x1b', '\n'])
        .take_while(|_| started.elapsed() < MAX_TIME / 100)
    {
        terminal.feed(piece);
    }
    let mut rows = visible_rows(&terminal);
    while rows.pop_if(|row| row.is_empty()).is_some() {}
    Ok(rows)
}

fn visible_rows(terminal: &Terminal) -> Vec<String> {
    terminal
        .screen()
        .visible_rows()
        .map(|row| row.text().trim_end().to_owned())
        .collect()
}

/// Reads only up to the first move, which a program that draws makes at once.
fn moves_cursor(output: &Path) -> io::Result<bool> {
    let Some(file) = if_present(File::open(output))? else {
        return Ok(false);
    };
    for sequence in BufReader::new(file).split(b'\x1b').skip(1) {
        if let [b'[', rest @ ..] = &sequence?[..]
            && let Some(command) = rest.iter().find(|byte| !matches!(byte, b'0'..=b'9' | b';'))
            && b"ABCDFGHJ".contains(command)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

pub struct Transcript {
    terminal: Terminal,
    scrolled: Scrolled,
    /// The changes of size that are still to come, the next one last.
    sizes: Vec<Size>,
    offset: u64,
    frames: Frames,
    is_in_frame: bool,
    was_blank: bool,
    spent: (usize, Duration),
}

impl Transcript {
    /// `None` unless the command had a terminal, and has moved its cursor.
    pub fn of(evidence: &Evidence) -> io::Result<Option<Self>> {
        let mut sizes = sizes(&evidence.terminal())?;
        if sizes.is_empty() || !moves_cursor(&evidence.output())? {
            return Ok(None);
        }
        sizes.reverse();
        let terminal = Terminal::new(80, 24).map_err(|_| io::ErrorKind::InvalidInput)?;
        Ok(Some(Self {
            terminal,
            scrolled: Scrolled::new(),
            sizes,
            offset: 0,
            frames: Frames::default(),
            is_in_frame: false,
            was_blank: true,
            spent: Default::default(),
        }))
    }

    /// Takes the next line of the output, and returns the lines that have left the screen for good.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let (text, mut lines) = (String::from_utf8_lossy(bytes), Vec::new());
        let mut rest = &*text;
        while !rest.is_empty() && !self.is_cut_off() {
            let (started, before) = (Instant::now(), lines.len());
            while let Some(size) = self.sizes.pop_if(|size| size.offset <= self.offset) {
                if let Some((columns, rows)) = bounded_size(size.columns, size.rows) {
                    lines.extend(self.terminal.resize_with(columns, rows, &mut self.scrolled));
                }
            }
            let is_between = |at: usize| {
                BETWEEN_FRAMES
                    .iter()
                    .any(|mark| rest[at..].starts_with(mark))
            };
            self.is_in_frame &= !rest.starts_with(FRAME_ENDS);
            if is_between(0) && !self.is_in_frame && self.is_full_screen() {
                self.frames.show(visible_rows(&self.terminal), &mut lines);
            }
            self.is_in_frame |= rest.starts_with(FRAME_BEGINS);
            let most = rest.ceil_char_boundary(PIECE);
            let escapes = rest[..most].match_indices('\x1b').map(|(at, _)| at);
            let end = escapes
                .into_iter()
                .find(|at| *at > 0 && is_between(*at))
                .unwrap_or(most);
            lines.extend(self.terminal.feed_with(&rest[..end], &mut self.scrolled));
            if !self.is_full_screen() {
                self.frames.show(Vec::new(), &mut lines);
            }
            (rest, self.offset) = (&rest[end..], self.offset + end as u64);
            self.spent.0 += lines[before..]
                .iter()
                .map(|line| line.len() + size_of::<String>())
                .sum::<usize>();
            self.spent.1 += started.elapsed();
        }
        self.squeezed(lines)
    }

    /// The lines that are still on the screen.
    pub fn finish(mut self) -> Vec<String> {
        let (mut last, cut_off) = (Vec::new(), self.is_cut_off().then(|| CUT_OFF.to_owned()));
        if self.is_full_screen() {
            self.frames.show(visible_rows(&self.terminal), &mut last);
            self.frames.show(Vec::new(), &mut last);
        }
        let first = std::mem::take(&mut self.scrolled).finish(&self.terminal);
        self.squeezed(first.into_iter().chain(last).chain(cut_off).collect())
    }

    /// With no two blank lines together.
    fn squeezed(&mut self, mut lines: Vec<String>) -> Vec<String> {
        lines.retain(|line| {
            !(std::mem::replace(&mut self.was_blank, line.is_empty()) && line.is_empty())
        });
        lines
    }

    fn is_full_screen(&self) -> bool {
        self.terminal.active_screen_kind() == ScreenKind::Alternate
    }

    fn is_cut_off(&self) -> bool {
        self.spent.0 > MAX_BYTES || self.spent.1 > MAX_TIME
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::layout::StateDir;
    use crate::store::output::OutputLog;

    fn read(output: &str) -> Option<Vec<String>> {
        let directory = tempfile::tempdir().unwrap();
        let evidence = StateDir::at(directory.path())
            .unwrap()
            .evidence(&"a-a1".parse().unwrap());
        std::fs::create_dir_all(evidence.root()).unwrap();
        let mut log = OutputLog::create(&evidence).unwrap();
        log.resize(20, 4);
        log.record(output.as_bytes());
        let mut transcript = Transcript::of(&evidence).unwrap()?;
        Some([transcript.feed(output.as_bytes()), transcript.finish()].concat())
    }

    #[test]
    fn words_get_their_spaces_and_a_spinner_leaves_no_frames() {
        assert_eq!(read("[A plain \x1b[1mtext\r\n"), None);
        let drawn =
            "Trust\x1b[1Cthis\x1b[12Gfolder?\r\n| wait\r\n\x1b[1A/ wait\r\n\x1b[1A\x1b[2Kdone\r\n";
        assert_eq!(read(drawn).unwrap(), ["Trust this folder?", "done"]);
    }

    #[test]
    fn what_a_full_screen_program_scrolled_away_is_kept_once() {
        let frame = |first: usize| {
            let row = |row| format!("\x1b[{};1H\x1b[2Kline {}", row + 1, first + row);
            format!(
                "{}\x1b[4;1Hspin {first}\x1b[?2026l",
                String::from_iter((0..3).map(row))
            )
        };
        let drawn = format!(
            "\x1b[?1049h{}\x1b[?1049lbye",
            String::from_iter([1, 1, 2, 1, 2, 3].map(frame))
        );
        assert_eq!(
            read(&drawn).unwrap(),
            [
                "line 1", "line 2", "line 3", "line 4", "line 5", "spin 3", "bye"
            ]
        );
    }

    #[test]
    fn a_flood_ends_with_a_note() {
        let flood = format!("\x1b[H{}", "\x1b[4S".repeat(1 << 20));
        assert_eq!(read(&flood).unwrap().last().unwrap(), CUT_OFF);
    }
}
