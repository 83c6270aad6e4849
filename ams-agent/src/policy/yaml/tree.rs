//! A YAML document as a tree that knows its lines, built within fixed limits.

use std::collections::HashMap;
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::hints::{MAX_DEPTH, explain, refuse_misread, repeated, too_deep};
use crate::policy::error::Fault;

const MAX_ALIASES: usize = 1000;
/// Counted with every alias written out.
const MAX_VALUES: usize = 500_000;
const MAX_TEXT: usize = 4 * super::MAX_BYTES;

#[derive(Debug)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Debug)]
pub enum Value {
    Null,
    /// What a scalar means is left to the type that reads it, so `no` can be a name.
    Text(String),
    List(Vec<Arc<Node>>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub value: Arc<Node>,
}

impl Node {
    pub fn new(line: usize, value: Value) -> Arc<Self> {
        Arc::new(Self { line, value })
    }

    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Arc<Node>> {
        let mut entries = self.entries().iter();
        entries
            .find(|e| e.key.eq_ignore_ascii_case(key))
            .map(|e| &e.value)
    }

    /// The map's entries with one of `keys`, and its others.
    pub fn partition(&self, keys: &[&str]) -> (Arc<Self>, Arc<Self>) {
        let named = |entry: &Entry| keys.iter().any(|key| key.eq_ignore_ascii_case(&entry.key));
        let (with, without) = self.entries().iter().cloned().partition(named);
        let map = |entries| Self::new(self.line, Value::Map(entries));
        (map(with), map(without))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    text: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    line: usize,
    anchor: usize,
    is_map: bool,
    items: Vec<Arc<Node>>,
    size_before: Size,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, (Arc<Node>, Size)>,
    aliases: usize,
    size: Size,
    root: Option<Arc<Node>>,
}

/// The root is a map; an empty file gives an empty one.
pub fn parse(text: &str) -> Result<Arc<Node>, Fault> {
    refuse_misread(text)?;
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| explain(&error, text))?;
        builder.take(event, span.start.line())?;
    }
    match builder.root {
        None => Ok(Node::new(1, Value::Map(Vec::new()))),
        Some(root) if matches!(root.value, Value::Map(_)) => Ok(root),
        Some(root) => Err(Fault::at(
            root.line,
            "a policy is a map of keys, such as `network: {allow: [api.example.com]}`",
        )),
    }
}

impl Builder {
    fn take(&mut self, event: Event, line: usize) -> Result<(), Fault> {
        let before = self.size;
        match event {
            Event::Scalar(text, style, anchor, _) => {
                self.grow(
                    Size {
                        values: 1,
                        text: text.len(),
                    },
                    line,
                )?;
                let null = matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let value = if null && style == ScalarStyle::Plain {
                    Value::Null
                } else {
                    Value::Text(text.into_owned())
                };
                self.place(Node::new(line, value), anchor, before)
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                if self.open.len() == MAX_DEPTH {
                    return Err(too_deep(line));
                }
                self.open.push(Open {
                    line,
                    anchor,
                    is_map: matches!(event, Event::MappingStart(..)),
                    items: Vec::new(),
                    size_before: before,
                });
                self.grow(Size { values: 1, text: 0 }, line)
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(open) = self.open.pop() else {
                    return Ok(());
                };
                let value = if open.is_map {
                    Value::Map(pair_up(&open.items)?)
                } else {
                    Value::List(open.items)
                };
                self.place(Node::new(open.line, value), open.anchor, open.size_before)
            }
            Event::Alias(anchor) => {
                self.aliases += 1;
                if self.aliases > MAX_ALIASES {
                    return Err(Fault::at(
                        line,
                        format!("a policy may use {MAX_ALIASES} aliases: write the rest out"),
                    ));
                }
                let (node, size) = self.anchors.get(&anchor).cloned().ok_or_else(|| {
                    Fault::at(
                        line,
                        "an alias cannot stand inside its own anchor: write it out",
                    )
                })?;
                self.grow(size, line)?;
                self.place(node, 0, before)
            }
            _ => Ok(()),
        }
    }

    fn grow(&mut self, by: Size, line: usize) -> Result<(), Fault> {
        self.size.values += by.values;
        self.size.text += by.text;
        if self.size.values > MAX_VALUES || self.size.text > MAX_TEXT {
            let problem = format!(
                "with its aliases written out, a policy is limited to {MAX_VALUES} values and {} MiB: \
                 use fewer",
                MAX_TEXT >> 20
            );
            return Err(Fault::at(line, problem));
        }
        Ok(())
    }

    fn place(&mut self, node: Arc<Node>, anchor: usize, before: Size) -> Result<(), Fault> {
        if anchor != 0 {
            let size = Size {
                values: self.size.values - before.values,
                text: self.size.text - before.text,
            };
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match (self.open.last_mut(), &self.root) {
            (Some(open), _) => open.items.push(node),
            (None, _) if node.is_null() => {}
            (None, None) => self.root = Some(node),
            (None, Some(_)) => {
                return Err(Fault::at(
                    node.line,
                    "a policy is one YAML document: remove the `---` above",
                ));
            }
        }
        Ok(())
    }
}

/// Turns alternating keys and values into entries, and applies YAML's merge key `<<`.
fn pair_up(items: &[Arc<Node>]) -> Result<Vec<Entry>, Fault> {
    let (mut entries, mut merged) = (Vec::new(), Vec::new());
    let mut seen = HashMap::new();
    for [key, value] in items.as_chunks().0 {
        let (line, Value::Text(key)) = (key.line, &key.value) else {
            return Err(Fault::at(
                key.line,
                "a key must be plain text: put this in quotes",
            ));
        };
        if let Some(first) = seen.insert(key.as_str(), line) {
            return Err(repeated(key, line, first));
        }
        match (key.as_str(), &value.value) {
            ("<<", Value::Map(more)) => merged.extend(more),
            ("<<", Value::List(maps)) => merged.extend(maps.iter().flat_map(|map| map.entries())),
            _ => entries.push(Entry {
                key: key.trim().to_owned(),
                line,
                value: value.clone(),
            }),
        }
    }
    merged.retain(|entry| seen.insert(&entry.key, entry.line).is_none());
    entries.extend(merged.into_iter().cloned());
    Ok(entries)
}
