//! The keys of a settings file, at any depth.

use serde_json::Value;

use crate::profiles::{Table, matches, merge};

/// The value at `way`, whose keys are parted by `/`. `NAME=value`, or a list of such, counts as a table.
pub fn value_at(table: &Table, way: &str) -> Option<Value> {
    let (first, rest) = way.split_once('/').unwrap_or((way, ""));
    let assigned =
        |item: &Value| Some(item.as_str()?.strip_prefix(rest)?.strip_prefix('=')?.into());
    match table.get(first) {
        _ if first == "." => value_at(table, rest),
        Some(value) if rest.is_empty() => Some(value.clone()),
        Some(Value::Object(inner)) => value_at(inner, rest),
        Some(Value::Array(items)) => items.iter().rev().find_map(assigned),
        item => assigned(item?),
    }
}

/// A table that has only `value`, at `way`.
pub fn only_at(way: &str, value: Value) -> Table {
    match way.split_once('/') {
        Some((first, rest)) => Table::from_iter([(first.to_owned(), only_at(rest, value).into())]),
        None => Table::from_iter([(way.to_owned(), value)]),
    }
}

/// Only what `own` has at these `ways`. In a key at the top, `*` stands for any text.
pub fn kept(own: &Table, ways: &[String]) -> Table {
    let mut kept = Table::new();
    for way in ways {
        let fitting = own
            .iter()
            .filter(|(key, _)| way.contains('*') && matches(way, key));
        kept.extend(fitting.map(|(key, value)| (key.clone(), value.clone())));
        if let Some(value) = value_at(own, way) {
            merge(&mut kept, only_at(way, value));
        }
    }
    kept
}

/// JSON is YAML too.
pub fn render(name: &str, table: Table) -> Result<Option<String>, String> {
    match name.ends_with(".toml") {
        _ if table.is_empty() => Ok(None),
        true => toml::to_string(&table)
            .map(Some)
            .map_err(|error| format!("{name}: {error}")),
        false => Ok(Some(Value::Object(table).to_string())),
    }
}
