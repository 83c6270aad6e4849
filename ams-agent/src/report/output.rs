//! The start and the end of what the command printed.

use anyhow::Result;
use maud::{Markup, html};

use super::text::{left_out, read, shown};
use crate::store::layout::Evidence;
use crate::store::transcript::Transcript;
use crate::types::id::AttemptId;

const FIRST_LINES: usize = 200;
const LAST_LINES: usize = 800;

pub fn render(id: &AttemptId, evidence: &Evidence) -> Result<Markup> {
    let mut bytes = read(&evidence.output())?.unwrap_or_default();
    if let Some(mut transcript) = Transcript::of(evidence)? {
        bytes = [transcript.feed(&bytes), transcript.finish()]
            .concat()
            .join("\n")
            .into_bytes();
    }
    if bytes.is_empty() {
        return Ok(html! {});
    }
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let first: Vec<_> = lines.by_ref().take(FIRST_LINES).collect();
    let mut last: Vec<_> = lines.by_ref().rev().take(LAST_LINES).collect();
    last.reverse();
    Ok(html! {
        .card {
            @match lines.count() {
                0 => (block(&[first, last].concat())),
                between => {
                    (block(&first))
                    (left_out(between, "line", &format!("ams log {id}")))
                    (block(&last))
                }
            }
        }
    })
}

/// Stripped line by line, so that an escape sequence that never ends hides no other line.
fn block(lines: &[&[u8]]) -> Markup {
    let plain = |line| anstream::adapter::strip_bytes(line).into_vec();
    html! { pre { @for line in lines { (shown(plain(line))) "\n" } } }
}
