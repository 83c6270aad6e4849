//! Adding a repository's section to a policy file, which keeps its comments.

use std::path::Path;

use super::file::Policy;

/// The entry under `repos`, indented by `indent`.
pub fn section(repository: &Path, keys: &[String], indent: &str) -> String {
    let lines = String::from_iter(keys.iter().map(|line| format!("{indent}  {line}\n")));
    format!(
        "{indent}{}:\n{lines}",
        serde_json::json!(repository.to_string_lossy())
    )
}

/// `text` with that section, or `None` if the file is laid out so that only its author can add it.
pub fn with_section(file: &Path, text: &str, repository: &Path, keys: &[String]) -> Option<String> {
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let is_heading = |line: &&str| {
        line.split('#')
            .next()
            .is_some_and(|key| key.trim_end() == "repos:")
    };
    let extended = match lines.iter().position(is_heading) {
        None => format!(
            "{}\n\nrepos:\n{}",
            text.trim_end(),
            section(repository, keys, "  ")
        ),
        Some(heading) => {
            let (before, after) = lines.split_at(heading + 1);
            let first = after
                .iter()
                .find(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
            let indent = first.map(|line| &line[..line.len() - line.trim_start().len()]);
            let added = section(
                repository,
                keys,
                indent.filter(|indent| !indent.is_empty()).unwrap_or("  "),
            );
            format!("{}\n{added}{}", before.concat().trim_end(), after.concat())
        }
    };
    let policy = Policy::parse(Some(file.to_owned()), &extended).ok()?;
    policy.has_section_for(repository).then_some(extended)
}
