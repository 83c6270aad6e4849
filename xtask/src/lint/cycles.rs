//! No cycle between top-level modules, and none between files.

use std::collections::BTreeMap;

use pathfinding::prelude::{bfs_loop, strongly_connected_components};

use super::references::{Kind, Reference};
use super::scopes::Target;

/// For each node, the nodes that it uses, each with the first use as evidence.
#[derive(Default)]
struct Graph<'a>(BTreeMap<&'a str, BTreeMap<&'a str, String>>);

impl<'a> Graph<'a> {
    fn add(&mut self, from: &'a str, to: &'a str, reference: &Reference, name: &str) {
        if from != to {
            let evidence = || {
                format!(
                    "{} uses `{name}` of {to}",
                    reference.from.at(reference.line)
                )
            };
            let edges = self.0.entry(from).or_default();
            edges.entry(to).or_insert_with(evidence);
        }
    }

    /// One shortest cycle for each group of nodes that all reach each other.
    fn cycles(&self, nodes: &str) -> Vec<String> {
        let successors = |node: &&'a str| {
            let edges = self.0.get(node).into_iter();
            edges.flat_map(|edges| edges.keys().copied())
        };
        let all: Vec<_> = self.0.keys().copied().collect();
        let mut cycles = Vec::new();
        for mut group in strongly_connected_components(&all, successors) {
            group.sort_unstable();
            let loops = group.iter().filter_map(|node| bfs_loop(node, successors));
            let Some(shortest) = loops.min_by_key(Vec::len) else {
                continue;
            };
            let mut lines = vec![format!("a cycle between the {nodes} {}:", group.join(", "))];
            let edges = shortest.windows(2);
            lines.extend(edges.map(|edge| self.0[edge[0]][edge[1]].clone()));
            cycles.push(lines.join("\n    "));
        }
        cycles.sort();
        cycles
    }
}

/// A re-export counts here: the module that offers another's item depends on that module.
pub fn between_modules(references: &[Reference]) -> Vec<String> {
    let mut graph = Graph::default();
    for reference in references {
        let from = reference.from.top();
        match &reference.target {
            Target::Item(place, name) => graph.add(from, place.top(), reference, name),
            Target::Module(module) => {
                if let (Some(top), Some(name)) = (module.first(), module.last()) {
                    graph.add(from, top, reference, name);
                }
            }
            Target::External(_) => {}
        }
    }
    graph.cycles("modules")
}

/// A re-export does not count here, or every `mod.rs` would be in a cycle with its children.
pub fn between_files(references: &[Reference]) -> Vec<String> {
    let mut graph = Graph::default();
    for reference in references.iter().filter(|it| it.kind != Kind::ReExport) {
        if let Target::Item(place, name) = &reference.target {
            graph.add(&reference.from.file, &place.file, reference, name);
        }
    }
    graph.cycles("files")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lint::test_support::references;

    #[test]
    fn modules_may_import_each_other_in_one_direction() {
        let cycles = |other: &str| {
            between_modules(&references(&[
                ("lib.rs", "mod api; mod store;"),
                ("api.rs", "use crate::store::Row; pub struct Route;"),
                ("store/mod.rs", "mod other; pub struct Row;"),
                ("store/other.rs", other),
            ]))
        };
        assert_eq!(cycles("use super::Row;"), [""; 0]);
        assert_eq!(
            cycles("\npub use crate::api::Route;"),
            ["a cycle between the modules api, store:
    ams-agent/src/api.rs:1 uses `Row` of store
    ams-agent/src/store/other.rs:2 uses `Route` of api"]
        );
    }

    /// `store/read.rs` uses `store/write.rs`, which holds `code`.
    fn file_cycles(code: &str) -> Vec<String> {
        between_files(&references(&[
            ("lib.rs", "mod store;"),
            (
                "store/mod.rs",
                "mod read; mod write; pub use read::{read, Reader as Cursor}; pub use write::*;",
            ),
            (
                "store/read.rs",
                "use super::Writer; pub struct Reader; pub fn read() {}",
            ),
            ("store/write.rs", &format!("pub struct Writer; {code}")),
        ]))
    }

    #[test]
    fn every_way_to_name_an_item_leads_to_the_file_that_defines_it() {
        for code in [
            "use super::Cursor;",
            "use crate::store::{read::Reader as _};",
            "fn f(_: Vec<super::read::Reader>) {}",
            "use crate::store::{self}; fn f() { store::Cursor::new(); }",
            "use super::*; fn f() { let read = read(); }",
            "fn f() { use super::Cursor; }",
            "fn f() { format!(\"{}\", super::read()); }",
            "#[serde(default = \"super::read\")] struct S;",
            "mod inner { type T = super::super::Cursor; }",
            "#[cfg(not(test))] use super::Cursor;",
        ] {
            let cycles = file_cycles(code);
            let heading = "a cycle between the files store/read.rs, store/write.rs:";
            assert!(
                cycles.len() == 1 && cycles[0].starts_with(heading),
                "{code}: {cycles:?}"
            );
        }
    }

    #[test]
    fn re_exports_variables_and_tests_are_no_edges() {
        for code in [
            "",
            "pub use super::Cursor;",
            "use super::*; fn f(read: u8) -> u8 { read }",
            "use super::*; fn f() { vec![file.read(), S { read: 1 }]; }",
            "#[cfg(test)] mod tests;",
            "#[cfg(all(unix, test))] use super::Cursor;",
            "impl Writer { #[cfg(test)] fn f(_: super::Cursor) {} }",
            "fn f() { #[cfg(test)] super::read(); }",
        ] {
            assert_eq!(file_cycles(code), [""; 0], "{code}");
        }
    }

    #[test]
    fn each_group_shows_its_shortest_cycle() {
        let cycles = between_files(&references(&[
            ("lib.rs", "mod a; mod b; mod c; mod d;"),
            ("a.rs", "pub struct A(crate::b::B);"),
            ("b.rs", "pub struct B(crate::c::C);"),
            ("c.rs", "pub struct C(crate::a::A, crate::b::B);"),
            ("d/mod.rs", "mod e; pub struct D(e::E);"),
            ("d/e.rs", "pub struct E(super::D);"),
        ]));
        assert_eq!(
            cycles,
            [
                "a cycle between the files a.rs, b.rs, c.rs:
    ams-agent/src/b.rs:1 uses `C` of c.rs
    ams-agent/src/c.rs:1 uses `B` of b.rs",
                "a cycle between the files d/e.rs, d/mod.rs:
    ams-agent/src/d/e.rs:1 uses `D` of d/mod.rs
    ams-agent/src/d/mod.rs:1 uses `E` of d/e.rs"
            ]
        );
    }
}
