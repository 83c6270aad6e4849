//! The patterns in profiles.

use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

/// `*` stands for any text.
pub fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, _)) => text.starts_with(start) && WildMatch::new(pattern).matches(text),
        None => pattern == text,
    }
}

/// Whether the last parts of `path` match those of `pattern`.
pub fn ends_with(path: &Path, pattern: &str) -> bool {
    let mut parts = path.iter().rev();
    let mut wanted = pattern.rsplit('/');
    wanted.all(|wanted| {
        parts
            .next()
            .is_some_and(|part| matches(wanted, &part.to_string_lossy()))
    })
}

/// The names beneath `root` that match `pattern`. What cannot be listed has none.
pub fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut names = vec![PathBuf::new()];
    for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
        let beneath = |name: PathBuf| {
            if !part.contains('*') {
                return vec![name.join(part)];
            }
            let entries = root.join(&name).read_dir().into_iter().flatten().flatten();
            let entries =
                entries.filter(|entry| matches(part, &entry.file_name().to_string_lossy()));
            entries.map(|entry| name.join(entry.file_name())).collect()
        };
        names = names.into_iter().flat_map(beneath).collect();
    }
    names.retain(|name| root.join(name).symlink_metadata().is_ok());
    names
}
