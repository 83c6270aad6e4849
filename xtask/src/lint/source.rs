//! The files of the `ams` crate, parsed, without the code that only tests compile.

use anyhow::{Result, anyhow};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Item, Meta, Token};

use super::tree::Tree;

pub const SOURCES: &str = "ams-agent/src";

/// A module's path from the crate's root, such as `["enforcer", "root"]`.
pub type Module = Vec<String>;

/// Where something is written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Beneath [`SOURCES`].
    pub file: String,
    pub module: Module,
}

impl Place {
    /// The module directly beneath the crate's root.
    pub fn top(&self) -> &str {
        self.module.first().map_or("lib", String::as_str)
    }

    /// Whether it lies in or beneath one of `modules`, which are written as `enforcer::root`.
    pub fn is_in(&self, modules: &[&str]) -> bool {
        modules.iter().any(|module| {
            let mut own = self.module.iter();
            (module.split("::")).all(|name| own.next().is_some_and(|own| own == name))
        })
    }

    /// In the form that editors and terminals follow.
    pub fn at(&self, line: usize) -> String {
        format!("{SOURCES}/{}:{line}", self.file)
    }

    /// The inline module `name` within this one.
    pub fn inline(&self, name: &syn::Ident) -> Self {
        let mut inner = self.clone();
        inner.module.push(name.to_string());
        inner
    }
}

pub struct SourceFile {
    pub place: Place,
    pub syntax: syn::File,
}

/// Follows the `mod` declarations, as the compiler does, so a file of tests is never read.
pub fn parse(tree: &Tree) -> Result<Vec<SourceFile>> {
    let mut pending = vec![Module::new()];
    if tree.has(format!("{SOURCES}/main.rs")) {
        pending.push(vec!["main".into()]);
    }
    let mut files = Vec::new();
    while let Some(module) = pending.pop() {
        let file = file_of(tree, &module);
        let place = Place { file, module };
        let text = tree.read(format!("{SOURCES}/{}", place.file))?;
        let mut syntax = syn::parse_file(&text)
            .map_err(|error| anyhow!("{}: {error}", place.at(error.span().start().line)))?;
        if syntax.attrs.iter().any(is_test_gate) {
            continue;
        }
        StripTests.visit_file_mut(&mut syntax);
        add_declared_modules(&syntax.items, &place, &mut pending);
        files.push(SourceFile { place, syntax });
    }
    files.sort_by(|a, b| a.place.cmp(&b.place));
    Ok(files)
}

fn file_of(tree: &Tree, module: &Module) -> String {
    let path = module.join("/");
    if module.is_empty() {
        "lib.rs".into()
    } else if tree.has(format!("{SOURCES}/{path}/mod.rs")) {
        format!("{path}/mod.rs")
    } else {
        format!("{path}.rs")
    }
}

fn add_declared_modules(items: &[Item], place: &Place, modules: &mut Vec<Module>) {
    for item in items {
        let Item::Mod(child) = item else { continue };
        let inner = place.inline(&child.ident);
        match &child.content {
            Some((_, items)) => add_declared_modules(items, &inner, modules),
            None => modules.push(inner.module),
        }
    }
}

fn is_test_gate(attribute: &Attribute) -> bool {
    fn needs_test(condition: &Meta) -> bool {
        match condition {
            Meta::List(all) if all.path.is_ident("all") => all
                .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
                .is_ok_and(|conditions| conditions.iter().any(needs_test)),
            _ => condition.path().is_ident("test"),
        }
    }
    attribute.path().is_ident("cfg") && attribute.parse_args().is_ok_and(|meta| needs_test(&meta))
}

/// syn has no common way to a node's attributes, but they always lead its tokens.
fn is_for_tests(node: &impl ToTokens) -> bool {
    let leading = |input: ParseStream| {
        let attributes = Attribute::parse_outer(input)?;
        input.parse::<proc_macro2::TokenStream>()?;
        Ok(attributes)
    };
    (leading.parse2(node.to_token_stream())).is_ok_and(|all| all.iter().any(is_test_gate))
}

struct GateSearch {
    found: bool,
}

impl Visit<'_> for GateSearch {
    fn visit_attribute(&mut self, attribute: &Attribute) {
        self.found |= is_test_gate(attribute);
    }
}

struct StripTests;

impl VisitMut for StripTests {
    fn visit_file_mut(&mut self, file: &mut syn::File) {
        file.items.retain(|item| !is_for_tests(item));
        // Looking at every statement is slow, and few files have a gate below their top level.
        let mut search = GateSearch { found: false };
        search.visit_file(file);
        if search.found {
            visit_mut::visit_file_mut(self, file);
        }
    }

    fn visit_item_mod_mut(&mut self, module: &mut syn::ItemMod) {
        if let Some((_, items)) = &mut module.content {
            items.retain(|item| !is_for_tests(item));
        }
        visit_mut::visit_item_mod_mut(self, module);
    }

    fn visit_item_impl_mut(&mut self, block: &mut syn::ItemImpl) {
        block.items.retain(|item| !is_for_tests(item));
        visit_mut::visit_item_impl_mut(self, block);
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        block.stmts.retain(|statement| !is_for_tests(statement));
        visit_mut::visit_block_mut(self, block);
    }
}
