//! The commented policy that `ams init` writes.

const TEMPLATE: &str = include_str!("../../../policies/starter.yaml");
const PRESETS_LINE: &str = "  presets: []\n";

/// `proposed` presets were not confirmed, so they stand in a comment.
pub fn starter(confirmed: &[String], proposed: &[String]) -> String {
    let mut lines = format!("  presets: [{}]\n", confirmed.join(", "));
    if !proposed.is_empty() {
        let names = proposed.join(", ");
        lines += &format!("  # Proposed, and off until you move them into the list: {names}\n");
    }
    TEMPLATE.replacen(PRESETS_LINE, &lines, 1)
}
