//! From two lists of objects to the changes between them.

use std::collections::{HashMap, HashSet};

use super::object::{Kind, Object};
use crate::types::review::{Finding, FindingKind, Review};
use crate::util::text::shortened;

/// A definition is quoted up to this many characters.
const MAX_DETAIL: usize = 160;

/// Dropping one of these loses data, even if another then takes its name.
const HOLD_DATA: [Kind; 4] = [Kind::Table, Kind::Column, Kind::Sequence, Kind::Schema];

/// `fits` tells whether every value of one type is also one of another.
pub fn compare(before: &[Object], after: &[Object], fits: fn(&str, &str) -> bool) -> Review {
    let mut pairs = Vec::new();
    let (gone, new) = (before.iter().collect(), after.iter().collect());
    let (gone, new) = pair_by(|o| &o.id, gone, new, &mut pairs);
    let (gone, new) = pair_by(|o| &o.name, gone, new, &mut pairs);

    let dropped: HashSet<&str> = gone.iter().map(|old| old.id.as_str()).collect();
    let guarded: HashSet<&str> = (before.iter().filter(|old| old.kind == Kind::RowSecurity))
        .map(|old| old.part_of.as_str())
        .collect();

    let (mut changes, mut findings) = (Vec::new(), Vec::new());
    // A dropped table stands for all its parts.
    for old in gone
        .iter()
        .filter(|old| !dropped.contains(old.part_of.as_str()))
    {
        changes.push(match old.kind {
            Kind::Grant => old.change(detailed("revoked", old), false),
            Kind::RowSecurity => old.change("disabled".to_owned(), true),
            _ => old.change("dropped".to_owned(), true),
        });
    }
    for new in new {
        changes.push(match new.kind {
            Kind::Grant => new.change(detailed("granted", new), false),
            Kind::RowSecurity => new.change(new.definition.clone(), false),
            // Permissive policies are ORed, so one more opens more rows.
            Kind::Policy => {
                let widens = new.definition.starts_with("permissive")
                    && guarded.contains(new.part_of.as_str());
                new.change(detailed("created", new), widens)
            }
            _ => new.change(detailed("created", new), false),
        });
    }
    let types = pairs.iter().filter(|(old, _)| old.kind == Kind::Type);
    let renamed = HashSet::<_>::from_iter(
        types
            .filter(|(old, new)| old.id == new.id)
            .map(|(old, new)| (&*old.name, &*new.name)),
    );
    for &(old, new) in &pairs {
        if old.id == new.id && old.own_name != new.own_name {
            changes.push(new.change(format!("renamed from {}", old.name), false));
        }
        if old.id != new.id && HOLD_DATA.contains(&new.kind) && old.part_of == new.part_of {
            changes.push(new.change("dropped and created again".to_owned(), true));
        } else if old.definition != new.definition {
            let change = format!("altered: {} -> {}", detail(old), detail(new));
            let (from, to) = (column_type(old), column_type(new));
            let is_lossy = new.kind == Kind::Column
                && from != to
                && !fits(from, to)
                && !renamed.contains(&(from.trim_end_matches("[]"), to.trim_end_matches("[]")));
            let change = new.change(change, is_lossy || weakens(old, new));
            findings.extend(is_lossy.then(|| Finding {
                kind: FindingKind::LossyType,
                object: change.object.clone(),
                message: format!("{to} cannot hold every value of {from}"),
            }));
            changes.push(change);
        }
    }
    Review {
        changes,
        findings,
        data_changes: Vec::new(),
    }
}

/// Moves the objects of one kind and key into `pairs`, and returns the rest of each side.
fn pair_by<'a>(
    key: impl Fn(&Object) -> &String,
    before: Vec<&'a Object>,
    mut after: Vec<&'a Object>,
    pairs: &mut Vec<(&'a Object, &'a Object)>,
) -> (Vec<&'a Object>, Vec<&'a Object>) {
    let mut old: HashMap<_, _> = before.into_iter().map(|o| ((&o.kind, key(o)), o)).collect();
    after.retain(|&new| {
        let found = old.remove(&(&new.kind, key(new)));
        pairs.extend(found.map(|old| (old, new)));
        found.is_none()
    });
    (old.into_values().collect(), after)
}

fn weakens(old: &Object, new: &Object) -> bool {
    let has = |object: &Object, option: &str| {
        let mut options = object
            .definition
            .split(' ')
            .take_while(|word| *word != "as");
        options.any(|word| matches!(word.split_once('='), Some((key, "true" | "on" | "1" | "yes")) if key == option))
    };
    let lost = |option| has(old, option) && !has(new, option);
    match new.kind {
        // Whether one condition admits more rows than another cannot be decided.
        Kind::Policy => true,
        Kind::RowSecurity => old.definition == "forced",
        Kind::View => lost("security_invoker") || lost("security_barrier"),
        Kind::Function => {
            [old, new].map(|o| o.definition.starts_with("security definer")) == [false, true]
        }
        _ => false,
    }
}

/// Whether the table has changed in a way for which `ALTER TABLE` writes every row anew.
pub fn may_be_rewritten(table: &Object, before: &[Object], after: &[Object]) -> bool {
    let old = |new: &Object| {
        before
            .iter()
            .find(|old| old.kind == new.kind && old.id == new.id)
    };
    let unlogged = |table: &Object| table.definition.starts_with("unlogged");
    let mut columns = after
        .iter()
        .filter(|o| o.kind == Kind::Column && o.part_of == table.id);
    old(table).is_some_and(|old| unlogged(old) != unlogged(table))
        || columns.any(|column| match old(column) {
            Some(old) => column_type(old) != column_type(column),
            // Only a default that is computed for each row needs it.
            None => {
                column.definition.contains(" generated ")
                    || (column.definition.split_once(" default "))
                        .is_some_and(|(_, value)| value.contains('('))
            }
        })
}

/// A column's definition without what follows its type.
fn column_type(column: &Object) -> &str {
    let text = &column.definition;
    let ends = [" not null", " default ", " generated "].map(|word| text.find(word));
    &text[..ends.into_iter().flatten().min().unwrap_or(text.len())]
}

fn detailed(verb: &str, object: &Object) -> String {
    if object.definition.is_empty() {
        verb.to_owned()
    } else {
        format!("{verb}: {}", detail(object))
    }
}

fn detail(object: &Object) -> String {
    let words: Vec<_> = object.definition.split_whitespace().collect();
    let line = words.join(" ");
    match line.is_empty() {
        true => "plain".to_owned(),
        false => shortened(&line, MAX_DETAIL).unwrap_or(line),
    }
}
