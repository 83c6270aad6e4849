//! Reads layers of YAML into one value: lists add up, maps merge, and other values replace.
//!
//! It forgives what has one meaning: capitals in keys and words, one value for a list, and
//! empty entries.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt::Display;
use std::sync::Arc;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::error::{Fault, choices};
use super::hints::repeated;
use super::tree::{Node, Value};

/// A value, with the line and the layer that gave it.
#[derive(Clone, Debug, derive_more::Deref, Deserialize, schemars::JsonSchema)]
#[schemars(transparent, inline)]
pub struct Located<T> {
    #[schemars(skip)]
    pub line: usize,
    #[schemars(skip)]
    pub layer: usize,
    #[deref]
    pub value: T,
}

impl<T> Located<T> {
    pub fn fault(&self, problem: impl ToString) -> Fault {
        Fault::at(self.line, problem)
    }
}

pub fn read<T: DeserializeOwned>(layers: &[Arc<Node>]) -> Result<T, Fault> {
    T::deserialize(Reader(layers.iter().cloned().enumerate().collect()))
}

impl de::Error for Fault {
    fn custom<T: Display>(problem: T) -> Self {
        Self {
            line: None,
            problem: problem.to_string(),
        }
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        let fix = choices(word, known);
        Self::custom(format!("{word:?} is not known here: {fix}"))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing: add it"))
    }
}

/// The nodes that stand at one place, each with the number of its layer.
struct Reader(Vec<(usize, Arc<Node>)>);

impl Reader {
    fn top(&self) -> Option<&(usize, Arc<Node>)> {
        let stated = self.0.iter().rfind(|(_, node)| !node.is_null());
        stated.or(self.0.last())
    }

    fn line(&self) -> usize {
        self.top().map_or(1, |(_, node)| node.line)
    }

    fn text(&self, wanted: &str) -> Result<&str, Fault> {
        match self.top().map(|(_, node)| &node.value) {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(Fault::at(self.line(), format!("write {wanted} here"))),
        }
    }

    fn scalar(line: usize, text: String) -> Self {
        Self(vec![(0, Node::new(line, Value::Text(text)))])
    }

    /// Gives faults that have no line yet this value's.
    fn feed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Fault> {
        let line = self.line();
        seed.deserialize(self).map_err(|fault| Fault {
            line: fault.line.or(Some(line)),
            ..fault
        })
    }

    /// Keys and values by turns. With `fields`, a key must be one of them.
    fn entries(&self, fields: Option<&[&str]>) -> Result<Items, Fault> {
        let mut merged = BTreeMap::<&str, (usize, Self)>::new();
        for (layer, node) in &self.0 {
            if !matches!(node.value, Value::Map(_) | Value::Null) {
                let example = fields.and_then(|f| f.first()).unwrap_or(&"NAME");
                let problem = format!("write keys and values here, such as `{example}: ...`");
                return Err(Fault::at(node.line, problem));
            }
            let mut seen = HashMap::new();
            for entry in node.entries() {
                let key = match fields {
                    None => entry.key.as_str(),
                    Some(fields) => field(&entry.key, entry.line, fields)?,
                };
                if let Some(first) = seen.insert(key, entry.line) {
                    return Err(repeated(key, entry.line, first));
                }
                if fields.is_none() || !entry.value.is_null() {
                    let slot = merged.entry(key).or_insert((entry.line, Self(Vec::new())));
                    slot.1.0.push((*layer, entry.value.clone()));
                }
            }
        }
        let pair = |(key, (line, value)): (&str, _)| [Self::scalar(line, key.to_owned()), value];
        Ok(Items(merged.into_iter().flat_map(pair).collect()))
    }
}

pub fn field<'a>(key: &str, line: usize, fields: &[&'a str]) -> Result<&'a str, Fault> {
    let known = fields.iter().find(|field| field.eq_ignore_ascii_case(key));
    let problem = || format!("unknown key `{key}`: {}", choices(key, fields));
    known.copied().ok_or_else(|| Fault::at(line, problem()))
}

/// The entries of a list, with those of lists inside it, which is what an alias there gives.
fn flatten(layer: usize, node: &Arc<Node>, into: &mut Vec<Reader>) {
    let mut pending = vec![node];
    while let Some(node) = pending.pop() {
        match &node.value {
            Value::List(items) => pending.extend(items.iter().rev()),
            Value::Null => {}
            Value::Text(text) if text.trim().is_empty() => {}
            _ => into.push(Reader(vec![(layer, node.clone())])),
        }
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            let text = self.text("a number")?.trim();
            visitor.$visit(text.parse().map_err(|_| {
                Fault::at(self.line(), format!("{text:?} is not a number that fits here: write digits only, such as 4"))
            })?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.top().map(|(_, node)| &node.value) {
            None | Some(Value::Null) => visitor.visit_unit(),
            Some(Value::Text(text)) => visitor.visit_str(text),
            Some(Value::List(_)) => self.deserialize_seq(visitor),
            Some(Value::Map(_)) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.text("true or false")?.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            other => Err(Fault::at(
                self.line(),
                format!("{other:?} is not a switch: write true or false"),
            )),
        }
    }

    numbers!(deserialize_u32 visit_u32, deserialize_u64 visit_u64, deserialize_f64 visit_f64);

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_str(self.text("one piece of text")?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.iter().all(|(_, node)| node.is_null()) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let mut items = Vec::new();
        for (layer, node) in &self.0 {
            flatten(*layer, node, &mut items);
        }
        visitor.visit_seq(Items(items.into()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_map(self.entries(None)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if name != "Located" {
            return visitor.visit_map(self.entries(Some(fields))?);
        }
        let (line, layer) = (self.line(), self.top().map_or(0, |(layer, _)| *layer));
        let number = |number: usize| Self::scalar(line, number.to_string());
        visitor.visit_seq(Items([number(line), number(layer), self].into()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let word = self.text(&format!("one of {}", variants.join(", ")))?;
        let word = word.trim().to_lowercase().replace('_', "-");
        visitor.visit_enum(word.into_deserializer())
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 char str bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}

struct Items(VecDeque<Reader>);

impl<'de> de::SeqAccess<'de> for Items {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.0.pop_front().map(|item| item.feed(seed)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Items {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        self.0.pop_front().unwrap_or(Reader(Vec::new())).feed(seed)
    }
}
