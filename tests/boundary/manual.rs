//! The manual's commands and policies are valid. The suites of their subjects run the recipes.

use lab::{Lab, Page};

use crate::support::files_in;

fn pages() -> Vec<Page> {
    let files = files_in("docs", "md").into_iter();
    files.chain(["README.md".into()]).map(Page::read).collect()
}

#[test]
fn every_command_in_the_manual_is_understood() {
    let lab = Lab::new();
    let mut tried = 0;
    for step in pages().iter().flat_map(Page::steps) {
        let words = shell_words::split(&step.command).unwrap_or_default();
        let Some(start) = words.iter().rposition(|word| word == "ams") else {
            continue;
        };
        let is_own = |word: &&String| !["--", "|", ">", ">>"].contains(&word.as_str());
        let own: Vec<_> = words[start + 1..].iter().take_while(is_own).collect();
        if (own.first()).is_some_and(|word| word.chars().all(|c| c.is_ascii_lowercase())) {
            let help = lab.cmd("ams").args(own).arg("--help");
            help.run().ok().prints("Usage: ams");
            tried += 1;
        }
    }
    assert!(tried > 25, "{tried}");
}

#[test]
fn every_policy_in_the_manual_is_valid() {
    let (lab, pages) = (Lab::new(), pages());
    let policies: Vec<_> = pages.iter().flat_map(|page| page.blocks("yaml")).collect();
    for policy in &policies {
        if policy.contains("/presets/ours.yaml") {
            lab.write("home/.config/ams/presets/ours.yaml", policy);
            lab.ams("presets ours").run().ok();
        } else {
            let file = lab.write("example.yaml", policy);
            lab.ams("policy validate --policy").arg(file).run().ok();
        }
    }
    assert!(policies.len() > 5);
}
