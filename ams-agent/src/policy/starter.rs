//! The commented policy that `ams init` writes.

use super::PresetName;

const TEMPLATE: &str = include_str!("../../../policies/starter.yaml");
const PRESETS_LINE: &str = "  presets: []\n";

/// `proposed` presets were not confirmed, so they stand in a comment.
pub fn starter(confirmed: &[PresetName], proposed: &[PresetName]) -> String {
    let list = |names: &[PresetName]| {
        let names: Vec<_> = names.iter().map(PresetName::to_string).collect();
        names.join(", ")
    };
    let mut lines = format!("  presets: [{}]\n", list(confirmed));
    if !proposed.is_empty() {
        lines += &format!(
            "  # Proposed, and off until you move them into the list: {}\n",
            list(proposed)
        );
    }
    TEMPLATE.replacen(PRESETS_LINE, &lines, 1)
}
