//! Network decisions over time: a chart whose size does not depend on their number, and a list.

use std::collections::HashSet;

use jiff::Timestamp;
use maud::{Markup, html};

use super::text::{left_out, shown};
use crate::types::event::{Event, Protocol, Verdict, place};
use crate::types::record::Record;
use crate::util::text::{counted, number};

const BARS: usize = 100;
/// Of the chart's two halves, in its own units.
const HALF: f64 = 100.0;
const MAX_LISTED: usize = 1000;

#[derive(Clone, Copy, Default)]
struct Bar {
    allowed: u64,
    unlisted: u64,
    refused: u64,
}

pub fn render(record: &Record, events: &[Event]) -> Markup {
    let mut events: Vec<_> = events.iter().filter(|event| !event.is_dropped()).collect();
    events.sort_by_key(|event| event.time);
    let Some(last) = events.last() else {
        return html! {};
    };
    let start = record.started_at;
    let since_start = |time: Timestamp| time.duration_since(start).as_secs_f64().max(0.0);
    let length = since_start(record.finished_at.unwrap_or(last.time).max(last.time)).max(0.001);
    let mut bars = [Bar::default(); BARS];
    for event in &events {
        let bar =
            &mut bars[((since_start(event.time) / length * BARS as f64) as usize).min(BARS - 1)];
        let count = match event.verdict {
            Verdict::Allowed => &mut bar.allowed,
            Verdict::Unlisted => &mut bar.unlisted,
            Verdict::Refused => &mut bar.refused,
        };
        *count = count.saturating_add(event.count);
    }
    let listed = worth_listing(&events);
    let command = format!("ams log {} --events", record.attempt_id);
    html! {
        .card.timeline {
            (chart(&bars, length))
            details {
                summary { "Each decision, in order" }
                .scroll { table { tbody {
                    @for event in &listed { (row(event, &clock(since_start(event.time), length))) }
                } } }
                (left_out(events.len() - listed.len(), "event", &command))
            }
        }
    }
}

/// What passed rises above the line, and what was refused hangs below it.
fn chart(bars: &[Bar], length: f64) -> Markup {
    let passed = |bar: &Bar| bar.allowed.saturating_add(bar.unlisted);
    let tallest = bars.iter().map(|bar| passed(bar).max(bar.refused)).max();
    let peak = tallest.unwrap_or(1);
    // A logarithmic scale keeps one refusal visible beside a flood.
    let height = |count: u64| (HALF * (count as f64).ln_1p() / (peak.max(2) as f64).ln_1p()).ceil();
    let any_unlisted = bars.iter().any(|bar| bar.unlisted > 0);
    html! {
        figure {
            figcaption {
                span.key.allowed { "allowed" }
                @if any_unlisted { span.key.unlisted { "let through without a rule" } }
                span.key.refused { "refused" }
                small { "tallest bar: " (counted(peak, "decision")) ", on a logarithmic scale" }
            }
            svg viewBox={ "0 " (-HALF) " " (BARS) " " (2.0 * HALF) } preserveAspectRatio="none"
                role="img" aria-label="Allowed and refused decisions over time" {
                @for (at, bar) in bars.iter().enumerate() {
                    @let parts = [
                        (Verdict::Allowed, bar.allowed, -height(passed(bar)), height(passed(bar))),
                        (Verdict::Unlisted, bar.unlisted, -height(bar.unlisted), height(bar.unlisted)),
                        (Verdict::Refused, bar.refused, 0.0, height(bar.refused)),
                    ];
                    @for (verdict, count, top, size) in parts.into_iter().filter(|part| part.1 > 0) {
                        rect class=(verdict) x=(at) y=(top) width="0.8" height=(size) {
                            title { (number(count)) " " (verdict) " at " (clock(length * at as f64 / BARS as f64, length)) }
                        }
                    }
                }
                line x1="0" y1="0" x2=(BARS) y2="0" {}
            }
            .axis { @for quarter in 0..=4 { span { (clock(length * f64::from(quarter) / 4.0, length)) } } }
        }
    }
}

/// If not all fit, the first decision about each destination goes before any repeat.
fn worth_listing<'a>(events: &[&'a Event]) -> Vec<&'a Event> {
    let mut seen = HashSet::new();
    let ranked = events.iter().map(|&event| {
        let is_repeat = !seen.insert((&event.host, event.port, event.verdict));
        ((is_repeat, event.verdict == Verdict::Allowed), event)
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.truncate(MAX_LISTED);
    let mut listed: Vec<_> = ranked.into_iter().map(|(_, event)| event).collect();
    listed.sort_by_key(|event| event.time);
    listed
}

fn row(event: &Event, time: &str) -> Markup {
    html! {
        tr {
            td.number { (time) }
            td { span class={ "tag " (event.verdict) } { (event.verdict) } }
            td {
                code { (shown(place(&event.host, event.port, event.protocol))) }
                @if event.protocol == Protocol::Dns { " (a lookup)" }
                @if let Some(request) = &event.request { small { code { (shown(request)) } } }
            }
            td { (shown(event.program.as_deref().unwrap_or_default())) }
            td.number { @if event.count > 1 { (number(event.count)) "×" } }
        }
    }
}

/// A time since the start, as exact as suits an attempt of that `length`.
fn clock(seconds: f64, length: f64) -> String {
    let whole = seconds as u64;
    match length {
        ..10.0 => format!("{seconds:.2} s"),
        ..60.0 => format!("{seconds:.1} s"),
        ..3600.0 => format!("{}:{:02}", whole / 60, whole % 60),
        _ => format!("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60),
    }
}
