//! Small made-up checkouts for the checks' tests.

use std::fs;

use tempfile::TempDir;

use super::references::{self, Reference};
use super::source::{self, SOURCES, SourceFile};
use super::tree::Tree;

/// A checkout of these paths and texts. It lasts as long as the directory.
pub fn tree(files: &[(impl AsRef<str>, &str)]) -> (TempDir, Tree) {
    let directory = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = directory.path().join(path.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let tree = Tree::at(directory.path());
    (directory, tree)
}

/// A crate of these files, parsed.
pub fn sources(files: &[(&str, &str)]) -> Vec<SourceFile> {
    let in_crate = |&(path, text)| (format!("{SOURCES}/{path}"), text);
    let (_directory, tree) = tree(&files.iter().map(in_crate).collect::<Vec<_>>());
    source::parse(&tree).unwrap()
}

pub fn references(files: &[(&str, &str)]) -> Vec<Reference> {
    references::find(&sources(files))
}
