//! What a later document has lost, compared with an earlier one. Each loss is a line of text.

mod openapi;
mod schema;
mod shape;
mod tests;

use serde_json::Value;

pub use openapi::in_openapi;
pub use schema::{Direction, in_schema};

/// The values of `old` that differ in `new`. Objects may gain fields; lists must keep their length.
pub fn in_value(old: &Value, new: &Value) -> Vec<String> {
    let beneath = |name: &dyn std::fmt::Display, losses: Vec<String>| {
        let losses = losses.into_iter().map(|loss| format!("/{name}{loss}"));
        losses.collect::<Vec<_>>()
    };
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let field = |(name, old): (&String, _)| match new.get(name) {
                Some(new) => beneath(name, in_value(old, new)),
                None => vec![format!("/{name}: is gone")],
            };
            old.iter().flat_map(field).collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (0..old.len())
            .flat_map(|index| beneath(&index, in_value(&old[index], &new[index])))
            .collect(),
        _ if old == new => Vec::new(),
        _ => vec![format!(": was {old}, and is {new}")],
    }
}
