//! Comparing two JSON Schemas by what they accept. A change that it cannot judge, such as another
//! `pattern`, counts as a loss.

use serde_json::Value;

use super::shape::{Shape, shapes};

const ANYTHING: &Value = &Value::Bool(true);

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// ams reads it, so nothing may become required or narrower.
    Input,
    /// ams writes it, so nothing may become optional or gain a type. It may gain enum values.
    Output,
}

pub fn in_schema(old: &Value, new: &Value, direction: Direction) -> Vec<String> {
    Comparison::new(old, new, direction).schemas("", old, new)
}

pub struct Comparison<'a> {
    old_document: &'a Value,
    new_document: &'a Value,
    direction: Direction,
    /// The pairs that are being compared, at which a recursive schema stops.
    open: Vec<(&'a Value, &'a Value)>,
}

impl<'a> Comparison<'a> {
    pub fn new(old_document: &'a Value, new_document: &'a Value, direction: Direction) -> Self {
        Self {
            old_document,
            new_document,
            direction,
            open: Vec::new(),
        }
    }

    pub fn schemas(&mut self, at: &str, old: &'a Value, new: &'a Value) -> Vec<String> {
        let is_open = |(a, b): &(&Value, &Value)| std::ptr::eq(*a, old) && std::ptr::eq(*b, new);
        if (old == true && new == true) || self.open.iter().any(is_open) {
            return Vec::new();
        }
        self.open.push((old, new));
        let old = shapes(self.old_document, old);
        let new = shapes(self.new_document, new);
        let mut losses = Vec::new();
        for shape in &old {
            let candidates = new.iter().filter(|candidate| candidate.includes(shape));
            let each = candidates.map(|candidate| self.shapes(at, shape, candidate));
            losses.extend(each.min_by_key(Vec::len).unwrap_or_else(|| {
                vec![match shape.only {
                    Some(value) => format!("{at}: the value {value} is gone"),
                    None => format!("{at}: the type {} is gone", shape.kind),
                }]
            }));
        }
        // With nothing before, as for the further properties of a closed object, all is an addition.
        if self.direction == Direction::Output && !old.is_empty() {
            let is_new = |shape: &&Shape| !old.iter().any(|old| old.has_type_of(shape));
            let added = new.iter().filter(is_new);
            losses.extend(added.map(|shape| format!("{at}: may now be {}", shape.kind)));
        }
        self.open.pop();
        losses
    }

    fn shapes(&mut self, at: &str, old: &Shape<'a>, new: &Shape<'a>) -> Vec<String> {
        let mut losses = match old.kind {
            "object" => self.objects(at, old, new),
            "array" => self.schemas(&format!("{at}/*"), part(old, "items"), part(new, "items")),
            _ => Vec::new(),
        };
        if self.direction == Direction::Input {
            let narrower = new.keywords.iter().filter(|(k, v)| narrows(old, k, v));
            losses.extend(narrower.map(|(k, v)| format!("{at}: is narrowed by {k} {v}")));
        }
        losses
    }

    fn objects(&mut self, at: &str, old: &Shape<'a>, new: &Shape<'a>) -> Vec<String> {
        let mut losses = Vec::new();
        let others = |shape| part(shape, "additionalProperties");
        for keyword in ["properties", "patternProperties"] {
            for (name, schema) in old.entries(keyword) {
                let at = format!("{at}/{name}");
                let candidates = new
                    .entries(keyword)
                    .filter(|(candidate, _)| *candidate == name);
                let mut candidates: Vec<_> = candidates.map(|(_, candidate)| candidate).collect();
                if candidates.is_empty() && keyword == "patternProperties" {
                    candidates.push(others(new));
                }
                if candidates.is_empty() {
                    losses.push(format!("{at}: is gone"));
                }
                for candidate in candidates {
                    losses.extend(self.schemas(&at, schema, candidate));
                }
            }
        }
        losses.extend(self.schemas(&format!("{at}/*"), others(old), others(new)));

        let (fewer, more, fault) = match self.direction {
            Direction::Input => (new.required(), old.required(), "is now required"),
            Direction::Output => (old.required(), new.required(), "may now be missing"),
        };
        let changed = fewer.iter().filter(|name| !more.contains(name));
        losses.extend(changed.map(|name| format!("{at}/{name}: {fault}")));
        losses
    }
}

fn part<'a>(shape: &Shape<'a>, keyword: &str) -> &'a Value {
    shape.values(keyword).next().unwrap_or(ANYTHING)
}

/// Whether a keyword of the new schema may refuse a value of `old`.
fn narrows(old: &Shape, keyword: &str, new: &Value) -> bool {
    let mut before = old.values(keyword);
    match keyword {
        // These have been compared in depth.
        "items" | "properties" | "patternProperties" | "additionalProperties" | "required" => false,
        _ if keyword.starts_with("min") => !before.any(|old| old.as_f64() >= new.as_f64()),
        _ if keyword.starts_with("max") => !before.any(|old| old.as_f64() <= new.as_f64()),
        _ => !before.any(|old| old == new),
    }
}
