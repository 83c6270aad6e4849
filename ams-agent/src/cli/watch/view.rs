//! Draws the board. All text goes through [`text`], so none of an attempt's is obeyed.

use std::fmt::Display;

use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Paragraph, Row, Table, TableState, Wrap};

use super::board::Board;
use crate::cli::list::WAITING;
use crate::store::ledger::Request;
use crate::types::event::{Event, Verdict, place};
use crate::types::record::{Record, Status};
use crate::util::text::{inert, span};

/// From this width on, connections and output stand side by side.
const WIDE: u16 = 140;
const KEYS: &str = " ↑↓ attempt  q quit";
const ANSWER_KEYS: &str = " a allow for the attempt · r for the repository · x reject · tab next ";

fn text(words: impl Display) -> Span<'static> {
    Span::raw(inert(&words.to_string()).into_owned())
}

fn optional(words: Option<impl Display>) -> Span<'static> {
    words.map(text).unwrap_or_default()
}

fn titled(title: impl Display) -> Block<'static> {
    Block::bordered()
        .border_style(Style::new().dim())
        .title(text(format_args!(" {title} ")).bold().not_dim())
}

pub fn draw(frame: &mut Frame, board: &Board) {
    let area = frame.area();
    let rows = |count: usize, most: u16| u16::try_from(count).unwrap_or(most).min(most);
    let attempts = rows(board.attempts.len().max(1), area.height / 6) + 3;
    // The chosen rule stands whole, however long it is: its end says whose host it is.
    let chosen = board
        .request_index()
        .and_then(|at| board.requests.get(at))
        .map(question);
    let lines = chosen.as_ref().map_or(0, |line| {
        rows(
            line.width()
                .div_ceil(usize::from(area.width).saturating_sub(2).max(1)),
            12,
        ) + 1
    });
    let requests = if chosen.is_some() {
        rows(board.requests.len(), 3) + lines + 2
    } else {
        0
    };
    let [top, middle, bottom, footer] =
        Layout::vertical([Length(attempts), Length(requests), Fill(1), Length(1)]).areas(area);
    draw_attempts(frame, top, board);
    if let Some(chosen) = chosen {
        let block = titled(format_args!("{WAITING}: {}", board.requests.len()))
            .border_style(Style::new().yellow())
            .title_bottom(text(ANSWER_KEYS).bold());
        let [list, words] = Layout::vertical([Fill(1), Length(lines)]).areas(block.inner(middle));
        frame.render_widget(block, middle);
        let row = |request: &Request| {
            Row::new([
                text(request.id),
                text(&request.rule),
                text(format_args!("risk: {}", request.risk)),
                optional(request.asker.attempt_id.as_ref()),
            ])
        };
        let table = Table::new(
            board.requests.iter().map(row),
            [Length(5), Fill(2), Length(14), Fill(1)],
        )
        .row_highlight_style(Style::new().reversed());
        frame.render_stateful_widget(
            table,
            list,
            &mut TableState::new().with_selected(board.request_index()),
        );
        frame.render_widget(Paragraph::new(chosen).wrap(Wrap { trim: true }), words);
    }
    if let Some(chosen) = &board.chosen {
        let layout = if area.width >= WIDE {
            Layout::horizontal
        } else {
            Layout::vertical
        };
        let [one, other] = layout([Fill(2), Fill(3)]).areas(bottom);
        draw_end(
            frame,
            one,
            "connections",
            chosen.connections.iter().map(connection).collect(),
        );
        draw_end(
            frame,
            other,
            format_args!("output of {}", chosen.id),
            chosen.output.iter().map(|row| text(row).into()).collect(),
        );
    }
    frame.render_widget(
        Line::from_iter([text(KEYS).dim(), text("   "), text(&board.message)]),
        footer,
    );
}

fn question(request: &Request) -> Line<'static> {
    let wish = match &request.remote {
        Some(remote) => format!("Accept the origin {remote}"),
        None => format!("Allow {}", request.rule),
    };
    Line::from_iter([
        text(wish).bold(),
        text(format_args!("? {}", request.reason)),
    ])
}

fn draw_attempts(frame: &mut Frame, area: Rect, board: &Board) {
    let row = |(record, repository): &(Record, Option<String>)| {
        let is_waiting = board
            .requests
            .iter()
            .any(|request| request.asker.attempt_id.as_ref() == Some(&record.attempt_id));
        let status = match record.status {
            Status::Preparing | Status::Running if is_waiting => text(WAITING).yellow().bold(),
            Status::Preparing | Status::Running => text(record.status).cyan(),
            Status::Succeeded => record.outcome.map_or(text(record.status).green(), text),
            Status::Failed | Status::TimedOut | Status::Stopped | Status::Interrupted => {
                text(record.status).red()
            }
        };
        let age = span(record.started_at, Timestamp::now());
        Row::new([
            text(&record.attempt_id),
            status,
            text(age),
            text(&record.program),
            optional(repository.as_ref()),
            optional(record.title.as_ref()),
        ])
    };
    let longest = board
        .attempts
        .iter()
        .map(|(record, _)| record.attempt_id.to_string().len())
        .max()
        .unwrap_or_default();
    let widths = [
        Length(longest.clamp(7, 24) as u16),
        Length(15),
        Length(5),
        Length(9),
        Length(12),
        Fill(1),
    ];
    let table = Table::new(board.attempts.iter().map(row), widths)
        .header(Row::new(["ATTEMPT", "STATUS", "AGE", "PROGRAM", "REPOSITORY", "TITLE"]).bold())
        .row_highlight_style(Style::new().reversed())
        .block(titled(if board.attempts.is_empty() {
            "no attempts yet: `ams run --ask -- COMMAND` makes one"
        } else {
            "attempts"
        }));
    frame.render_stateful_widget(
        table,
        area,
        &mut TableState::new().with_selected(board.attempt_index()),
    );
}

fn connection(event: &Event) -> Line<'static> {
    let verdict = text(format_args!("{:9}", event.verdict.to_string()));
    Line::from_iter([
        match event.verdict {
            Verdict::Allowed => verdict.green(),
            Verdict::Refused if !event.is_expected => verdict.red(),
            _ => verdict.yellow(),
        },
        text(place(&event.host, event.port, event.protocol)),
        text(event.details()).dim(),
    ])
}

/// As many of the last lines as fit.
fn draw_end(frame: &mut Frame, area: Rect, title: impl Display, mut lines: Vec<Line>) {
    lines.drain(
        ..lines
            .len()
            .saturating_sub(usize::from(area.height.saturating_sub(2))),
    );
    frame.render_widget(Paragraph::new(lines).block(titled(title)), area);
}
