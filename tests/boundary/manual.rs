//! The README and the manual say what is so.

use std::fs;
use std::path::{Path, PathBuf};

use lab::Lab;

use crate::support::{files_in, project};

fn pages() -> Vec<PathBuf> {
    let mut pages = files_in("docs", "md");
    pages.push(project().join("README.md"));
    pages
}

/// The fenced blocks of a page that are in one of these languages.
fn blocks(page: &Path, languages: &[&str]) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'));
    let wanted = fenced.filter(|(language, _)| languages.contains(language));
    wanted.map(|(_, body)| body.to_owned()).collect()
}

#[test]
fn the_readme_takes_a_newcomer_to_a_refusal_and_a_merge() {
    let lab = Lab::as_user();
    lab.web();
    lab.repo();
    for block in blocks(&project().join("README.md"), &["console", "sh"]) {
        let block = block
            .replace("example.com", "api.test")
            .replace("example.org", "other.test");
        if !block.starts_with("$ ") {
            lab.sh(&format!("set -e\n{block}")).run().ok();
            continue;
        }
        for step in block.split("$ ").skip(1) {
            let (command, expected) = step.split_once('\n').unwrap();
            let run = lab.sh(command).run();
            let said = &run.stderr;
            assert!(
                expected.lines().all(|line| said.contains(line)),
                "expected {expected}: {run}"
            );
        }
    }
    assert_eq!(lab.read("work/page.html"), "api.test\n");
}

#[test]
fn every_command_in_the_manual_is_understood() {
    let lab = Lab::new();
    let mut tried = 0;
    for block in pages()
        .iter()
        .flat_map(|page| blocks(page, &["console", "sh"]))
    {
        for line in block
            .replace("\\\n", " ")
            .lines()
            .filter(|line| !line.starts_with("ams:"))
        {
            let words = shell_words::split(line).unwrap_or_default();
            let Some(start) = words.iter().rposition(|word| word == "ams") else {
                continue;
            };
            let own = words[start + 1..]
                .iter()
                .take_while(|word| !["--", "|", ">", ">>"].contains(&word.as_str()));
            let own: Vec<_> = own.collect();
            if own
                .first()
                .is_some_and(|word| word.chars().all(|c| c.is_ascii_lowercase()))
            {
                lab.cmd("ams")
                    .args(own)
                    .arg("--help")
                    .run()
                    .ok()
                    .prints("Usage: ams");
                tried += 1;
            }
        }
    }
    assert!(tried > 25, "{tried}");
}

#[test]
fn every_policy_in_the_manual_is_valid() {
    let lab = Lab::new();
    let all = pages()
        .into_iter()
        .flat_map(|page| blocks(&page, &["yaml"]));
    let policies: Vec<_> = all
        .filter(|block| !block.contains("securityContext:"))
        .collect();
    for policy in &policies {
        if policy.contains("/presets/ours.yaml") {
            lab.write("home/.config/ams/presets/ours.yaml", policy);
            lab.ams("presets ours").run().ok();
            continue;
        }
        lab.ams("policy validate")
            .arg("--policy")
            .arg(lab.write("example.yaml", policy))
            .run()
            .ok();
    }
    assert!(policies.len() > 5);
}
