//! What each module defines and imports, and so what a path leads to.
//!
//! This is less than the compiler does. A `use` inside a function counts for its whole module, and
//! a method or an associated item is not followed beyond its type.

use std::collections::HashMap;

use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};

use super::source::{Module, Place, SourceFile};

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Module(Module),
    /// Anything else of the crate: where it is defined, and its name there.
    Item(Place, String),
    /// The full path of something in another crate or the prelude.
    External(Vec<String>),
}

/// One leaf of a `use` tree.
pub struct Import {
    pub path: Vec<String>,
    /// The name that it binds. A glob has none.
    pub name: Option<String>,
    pub line: usize,
}

pub fn imports(tree: &UseTree) -> Vec<Import> {
    let leaf = |original: &syn::Ident, name: &syn::Ident| Import {
        path: vec![original.to_string()],
        name: Some(name.to_string()),
        line: original.span().start().line,
    };
    match tree {
        UseTree::Name(name) => vec![leaf(&name.ident, &name.ident)],
        UseTree::Rename(rename) => vec![leaf(&rename.ident, &rename.rename)],
        UseTree::Glob(glob) => vec![Import {
            path: Vec::new(),
            name: None,
            line: glob.star_token.span.start().line,
        }],
        UseTree::Group(group) => group.items.iter().flat_map(imports).collect(),
        UseTree::Path(prefix) => {
            let mut leaves = imports(&prefix.tree);
            for leaf in &mut leaves {
                if leaf.path == ["self"] {
                    leaf.path.clear();
                    if leaf.name.as_deref() == Some("self") {
                        leaf.name = Some(prefix.ident.to_string());
                    }
                }
                leaf.path.insert(0, prefix.ident.to_string());
            }
            leaves
        }
    }
}

pub fn is_public(visibility: &Visibility) -> bool {
    !matches!(visibility, Visibility::Inherited)
}

enum Meaning {
    Defined(Target),
    Imported(Vec<String>),
}

struct Binding {
    meaning: Meaning,
    is_public: bool,
}

/// Each module's bindings by name, with its glob imports under `None`.
#[derive(Default)]
pub struct Scopes(HashMap<(Module, Option<String>), Vec<Binding>>);

/// The lookups under way, since imports may lead in a circle.
type Trail = Vec<(Module, String)>;

impl Scopes {
    pub fn of(files: &[SourceFile]) -> Self {
        let mut scopes = Self::default();
        for file in files {
            let mut collector = Collector {
                scopes: &mut scopes,
                place: file.place.clone(),
                in_block: false,
            };
            collector.visit_file(&file.syntax);
        }
        scopes
    }

    /// What `path` means in `module`. A module and a function may share a name, so there can be
    /// several answers.
    pub fn resolve(&self, module: &Module, path: &[String]) -> Vec<Target> {
        self.follow(module, path, &mut Trail::new())
    }

    fn follow(&self, from: &Module, path: &[String], trail: &mut Trail) -> Vec<Target> {
        let mut targets = vec![Target::Module(from.clone())];
        for (index, name) in path.iter().enumerate() {
            // In `run::Args`, `run` is the module and not the function beside it.
            if targets.iter().any(|it| matches!(it, Target::Module(_))) {
                targets.retain(|it| matches!(it, Target::Module(_)));
            }
            let step = |target| match target {
                item @ Target::Item(..) => vec![item],
                other => self.member(other, name, from, trail),
            };
            targets = targets.into_iter().flat_map(step).collect();
            if index == 0 && targets.is_empty() {
                targets.push(Target::External(vec![name.clone()]));
            }
        }
        targets
    }

    fn member(&self, of: Target, name: &str, from: &Module, trail: &mut Trail) -> Vec<Target> {
        match (of, name) {
            (Target::Module(_), "crate") => vec![Target::Module(Module::new())],
            (module @ Target::Module(_), "self") => vec![module],
            (Target::Module(mut module), "super") => {
                module.pop();
                vec![Target::Module(module)]
            }
            (Target::Module(module), _) => self.look_up(&module, name, from, trail),
            (Target::External(mut path), _) => {
                path.push(name.to_owned());
                vec![Target::External(path)]
            }
            (Target::Item(..), _) => Vec::new(),
        }
    }

    fn look_up(
        &self,
        module: &Module,
        name: &str,
        from: &Module,
        trail: &mut Trail,
    ) -> Vec<Target> {
        let lookup = (module.clone(), name.to_owned());
        let is_repeated = trail.contains(&lookup);
        trail.push(lookup);
        let visible = |name: Option<&str>| {
            let bindings = self.0.get(&(module.clone(), name.map(str::to_owned)));
            (bindings.into_iter().flatten())
                .filter(|binding| binding.is_public || from.starts_with(module))
        };
        let mut targets = Vec::new();
        for binding in visible(Some(name)) {
            match &binding.meaning {
                Meaning::Defined(target) => targets.push(target.clone()),
                Meaning::Imported(_) if is_repeated => {}
                Meaning::Imported(path) => targets.extend(self.follow(module, path, trail)),
            }
        }
        if targets.is_empty() && !is_repeated {
            for glob in visible(None) {
                let Meaning::Imported(path) = &glob.meaning else {
                    continue;
                };
                for source in self.follow(module, path, trail) {
                    // Another crate's glob may hold any name, or not hold it.
                    if matches!(source, Target::External(_)) {
                        targets.push(Target::External(vec![name.to_owned()]));
                    }
                    targets.extend(self.member(source, name, module, trail));
                }
            }
        }
        trail.pop();
        targets
    }
}

struct Collector<'a> {
    scopes: &'a mut Scopes,
    place: Place,
    in_block: bool,
}

impl Collector<'_> {
    fn bind(&mut self, name: Option<String>, meaning: Meaning, visibility: &Visibility) {
        let is_public = is_public(visibility);
        let bindings = self.scopes.0.entry((self.place.module.clone(), name));
        bindings.or_default().push(Binding { meaning, is_public });
    }
}

impl Visit<'_> for Collector<'_> {
    fn visit_item(&mut self, item: &Item) {
        if let Some((name, visibility)) = definition(item).filter(|_| !self.in_block) {
            let target = Target::Item(self.place.clone(), name.to_string());
            self.bind(Some(name.to_string()), Meaning::Defined(target), visibility);
        }
        visit::visit_item(self, item);
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        for import in imports(&item.tree) {
            self.bind(import.name, Meaning::Imported(import.path), &item.vis);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let inner = self.place.inline(&item.ident);
        let meaning = Meaning::Defined(Target::Module(inner.module.clone()));
        self.bind(Some(item.ident.to_string()), meaning, &item.vis);
        let outer = std::mem::replace(&mut self.place, inner);
        visit::visit_item_mod(self, item);
        self.place = outer;
    }

    fn visit_block(&mut self, block: &syn::Block) {
        let outer = std::mem::replace(&mut self.in_block, true);
        visit::visit_block(self, block);
        self.in_block = outer;
    }
}

fn definition(item: &Item) -> Option<(&syn::Ident, &Visibility)> {
    Some(match item {
        Item::Const(item) => (&item.ident, &item.vis),
        Item::Enum(item) => (&item.ident, &item.vis),
        Item::Fn(item) => (&item.sig.ident, &item.vis),
        Item::Macro(item) => (item.ident.as_ref()?, &Visibility::Inherited),
        Item::Static(item) => (&item.ident, &item.vis),
        Item::Struct(item) => (&item.ident, &item.vis),
        Item::Trait(item) => (&item.ident, &item.vis),
        Item::Type(item) => (&item.ident, &item.vis),
        Item::Union(item) => (&item.ident, &item.vis),
        _ => return None,
    })
}
