//! A YAML document as a tree that knows its lines. No scalar has a type yet.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy, NonFiniteFloatPolicy, Spanned};

use super::error::{Fault, MAX_ALIASES, MAX_DEPTH, MAX_TEXT, MAX_VALUES};
use super::hints;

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

/// The root is a map; an empty file gives an empty one.
pub fn parse(text: &str) -> Result<Arc<Node>, Fault> {
    hints::refuse_misread(text)?;
    let text = &hints::plain_indentation(text);
    let documents: Vec<Spanned<Parsed>> =
        serde_saphyr::from_str_multiple_with_options(text, options())
            .map_err(|error| hints::explain(&error, text))?;
    let mut roots = documents.into_iter().map(|parsed| node(parsed, text));
    match (roots.next().transpose()?, roots.next().transpose()?) {
        (None, _) => Ok(Node::new(1, Value::Map(Vec::new()))),
        (_, Some(second)) => Err(Fault::at(
            second.line,
            "a policy is one YAML document: remove the `---` above",
        )),
        (Some(root), None) if matches!(root.value, Value::Map(_)) => Ok(root),
        (Some(root), None) => Err(Fault::at(
            root.line,
            "a policy is a map of keys, such as `network: {allow: [api.example.com]}`",
        )),
    }
}

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_aliases: MAX_ALIASES,
            max_nodes: MAX_VALUES,
            max_anchors: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT,
            enforce_alias_anchor_ratio: false,
        },
        // Left to `entries`. The crate names only one line of a repeated key, and drops a repeat
        // inside a merge without a word, though it may be a `deny`.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        ignore_binary_tag_for_string: true,
        with_snippet: false,
    }
}

fn node(parsed: Spanned<Parsed>, text: &str) -> Result<Arc<Node>, Fault> {
    let (line, span) = (parsed.defined.line() as usize, parsed.defined.span());
    let written = || {
        let range = span.byte_offset().zip(span.byte_len());
        let found = range.and_then(|(at, len)| text.get(at as usize..(at + len) as usize));
        found.ok_or_else(|| Fault::at(line, "this value cannot be read: put it in quotes"))
    };
    let value = match parsed.value {
        Parsed::Null => Value::Null,
        // Quotes stand here only after a tag such as `!!int`.
        Parsed::Typed => Value::Text(written()?.trim_matches(['"', '\'']).to_owned()),
        Parsed::Text(value) => {
            if !value.is_ascii() {
                hints::refuse_odd_characters(written()?, line)?;
            }
            Value::Text(value)
        }
        Parsed::List(items) => {
            let items = items.into_iter().map(|item| node(item, text));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        Parsed::Map(pairs) => Value::Map(entries(pairs, text)?),
    };
    Ok(Node::new(line, value))
}

/// Applies YAML's merge key `<<`.
fn entries(pairs: Vec<Pair>, text: &str) -> Result<Vec<Entry>, Fault> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
    for (key, value) in pairs {
        let key = node(key, text)?;
        let (line, Value::Text(key)) = (key.line, &key.value) else {
            let problem = "a key must be plain text: put this in quotes";
            return Err(Fault::at(key.line, problem));
        };
        if let Some(first) = seen.insert(key.clone(), line) {
            return Err(hints::repeated(key, line, first));
        }
        let value = node(value, text)?;
        match (key.as_str(), &value.value) {
            ("<<", Value::Map(more)) => merged.extend_from_slice(more),
            ("<<", Value::List(maps)) => {
                merged.extend(maps.iter().flat_map(|map| map.entries()).cloned())
            }
            _ => entries.push(Entry {
                key: key.trim().to_owned(),
                line,
                value,
            }),
        }
    }
    merged.retain(|entry| seen.insert(entry.key.clone(), entry.line).is_none());
    entries.extend(merged);
    Ok(entries)
}

/// What the YAML crate reads, with aliases written out.
enum Parsed {
    Null,
    /// A number or a boolean. Its text is taken from the file, so that `1.10` and `no` stay.
    Typed,
    Text(String),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<Pair>),
}

type Pair = (Spanned<Parsed>, Spanned<Parsed>);

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! typed {
    ($($visit:ident $type:ty),*) => {$(
        fn $visit<E>(self, _: $type) -> Result<Parsed, E> {
            Ok(Parsed::Typed)
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a list or a map")
    }

    typed!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_i128 i128, visit_u128 u128, visit_f64 f64);

    fn visit_unit<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Parsed, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Parsed, A::Error> {
        let pairs = std::iter::from_fn(|| map.next_entry().transpose());
        pairs.collect::<Result<_, _>>().map(Parsed::Map)
    }
}
