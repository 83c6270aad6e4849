//! The commented policy that `ams init` writes.

const TEMPLATE: &str = include_str!("../../../policies/starter.yaml");
const PRESETS_LINE: &str = "  presets: []\n";
const PROPOSED: &str = "  # Proposed, and off until you move them into the list: ";

/// `proposed` presets were not confirmed, so they stand in a comment.
pub fn starter(confirmed: &[String], proposed: &[String]) -> String {
    let mut lines = format!("  presets: [{}]\n", confirmed.join(", "));
    if !proposed.is_empty() {
        let names = proposed.join(", ");
        lines += &format!("{PROPOSED}{names}\n");
    }
    TEMPLATE.replacen(PRESETS_LINE, &lines, 1)
}

/// Those that a policy's `text` still has in that comment.
pub fn proposed_in(text: &str) -> impl Iterator<Item = &str> {
    let lists = text.lines().filter_map(|line| line.strip_prefix(PROPOSED));
    lists.flat_map(|list| list.split(',')).map(str::trim)
}
