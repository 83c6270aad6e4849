//! Every path that the crate's code writes, with what it leads to.

use std::collections::HashSet;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

use super::scopes::{self, Scopes, Target};
use super::source::{Place, SourceFile};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A `pub use`.
    ReExport,
    /// The name in `name!(..)`.
    MacroCall,
    /// Any other `use`, expression, pattern or type.
    Use,
}

pub struct Reference {
    pub from: Place,
    pub line: usize,
    pub kind: Kind,
    pub target: Target,
}

pub fn find(files: &[SourceFile]) -> Vec<Reference> {
    let scopes = Scopes::of(files);
    let mut references = Vec::new();
    for file in files {
        let mut finder = Finder {
            scopes: &scopes,
            place: file.place.clone(),
            variables: HashSet::new(),
            references: &mut references,
        };
        finder.visit_file(&file.syntax);
    }
    references
}

struct Finder<'a> {
    scopes: &'a Scopes,
    place: Place,
    /// Those of the current function. They hide items of the same name.
    variables: HashSet<String>,
    references: &'a mut Vec<Reference>,
}

impl Finder<'_> {
    fn add(&mut self, path: &[String], line: usize, kind: Kind) {
        if kind == Kind::Use
            && matches!(path, [name] if name == "self" || self.variables.contains(name))
        {
            return;
        }
        for target in self.scopes.resolve(&self.place.module, path) {
            self.references.push(Reference {
                from: self.place.clone(),
                line,
                kind,
                target,
            });
        }
    }

    fn add_path(&mut self, path: &syn::Path, kind: Kind) {
        let names = path.segments.iter().map(|part| part.ident.to_string());
        if let Some(first) = path.segments.first() {
            let line = first.ident.span().start().line;
            self.add(&names.collect::<Vec<_>>(), line, kind);
        }
    }

    /// Finds the paths in a macro's or an attribute's arguments, whose grammar is unknown.
    fn scan(&mut self, tokens: TokenStream, in_attribute: bool) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is = |index: usize, sign: char| matches!(tokens.get(index), Some(TokenTree::Punct(mark)) if mark.as_char() == sign);
        let mut next = 0;
        while let Some(token) = tokens.get(next) {
            let follows = |sign| next > 0 && is(next - 1, sign);
            let is_member = follows('.') || follows('$') || follows('\'');
            let is_value = follows('=');
            let line = token.span().start().line;
            next += 1;
            match token {
                TokenTree::Group(group) => self.scan(group.stream(), in_attribute),
                // serde and schemars take their paths in quotes.
                TokenTree::Literal(text) if in_attribute && is_value => {
                    let text = text.to_string();
                    let path: Vec<_> = text.trim_matches('"').split("::").map(Into::into).collect();
                    if path.len() > 1 {
                        self.add(&path, line, Kind::Use);
                    }
                }
                TokenTree::Ident(first) if !is_member || first == "crate" => {
                    let mut path = vec![first.to_string()];
                    while is(next, ':')
                        && is(next + 1, ':')
                        && let Some(TokenTree::Ident(name)) = tokens.get(next + 2)
                    {
                        path.push(name.to_string());
                        next += 3;
                    }
                    let has_arguments = matches!(tokens.get(next + 1), Some(TokenTree::Group(_)));
                    let is_label = in_attribute || (is(next, ':') && !is(next + 1, ':'));
                    if is(next, '!') && has_arguments {
                        self.add(&path, line, Kind::MacroCall);
                    } else if path.len() > 1 || !is_label {
                        self.add(&path, line, Kind::Use);
                    }
                }
                _ => {}
            }
        }
    }

    fn in_function(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = std::mem::take(&mut self.variables);
        visit(self);
        self.variables = outer;
    }
}

impl Visit<'_> for Finder<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let kind = if scopes::is_public(&item.vis) {
            Kind::ReExport
        } else {
            Kind::Use
        };
        for import in scopes::imports(&item.tree) {
            self.add(&import.path, import.line, kind);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path, Kind::Use);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_path(&call.path, Kind::MacroCall);
        self.scan(call.tokens.clone(), false);
    }

    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        if let syn::Meta::List(list) = &attribute.meta {
            self.scan(list.tokens.clone(), true);
        }
    }

    /// `pub(crate)` holds a path, but uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let inner = self.place.inline(&item.ident);
        let outer = std::mem::replace(&mut self.place, inner);
        visit::visit_item_mod(self, item);
        self.place = outer;
    }

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.in_function(|finder| visit::visit_item_fn(finder, function));
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.in_function(|finder| visit::visit_impl_item_fn(finder, function));
    }

    fn visit_trait_item_fn(&mut self, function: &syn::TraitItemFn) {
        self.in_function(|finder| visit::visit_trait_item_fn(finder, function));
    }

    /// The value comes first: in `let run = run()` the call still means the function.
    fn visit_local(&mut self, local: &syn::Local) {
        if let Some(value) = &local.init {
            self.visit_local_init(value);
        }
        self.visit_pat(&local.pat);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = pattern.ident.to_string();
        // syn cannot tell a constant in a pattern from a new variable; the naming convention can.
        if name.starts_with(char::is_uppercase) {
            self.add(&[name], pattern.ident.span().start().line, Kind::Use);
        } else {
            self.variables.insert(name);
        }
        visit::visit_pat_ident(self, pattern);
    }
}
