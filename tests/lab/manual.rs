//! Pages of the manual, followed as a reader would.

use std::fs;
use std::path::Path;

use crate::Lab;

/// Ends a command that is meant to fail.
const EXITS: &str = "# exits ";

pub struct Page(String);

pub struct Step {
    pub command: String,
    /// Lines that it must print, on either stream. In them, `...` stands for any text.
    output: Vec<String>,
}

impl Page {
    /// `path` starts at the top of the project.
    pub fn read(path: impl AsRef<Path>) -> Self {
        let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        Self(fs::read_to_string(project.join(path)).unwrap())
    }

    #[track_caller]
    pub fn section(&self, heading: &str) -> Self {
        let (_, rest) = (self.0.split_once(&format!("\n## {heading}\n"))).expect(heading);
        Self(rest.split("\n## ").next().unwrap().to_owned())
    }

    /// Puts something of the lab's in place of an example.
    #[track_caller]
    pub fn with(self, example: &str, real: &str) -> Self {
        assert!(self.0.contains(example), "the page has no {example:?}");
        Self(self.0.replace(example, real))
    }

    fn fenced(&self) -> impl Iterator<Item = (&str, &str)> {
        let fenced = self.0.split("```").skip(1).step_by(2);
        fenced.filter_map(|block| block.split_once('\n'))
    }

    pub fn blocks(&self, language: &str) -> Vec<&str> {
        let wanted = self.fenced().filter(|block| block.0 == language);
        wanted.map(|(_, body)| body).collect()
    }

    pub fn steps(&self) -> Vec<Step> {
        self.fenced().flat_map(steps_of).collect()
    }
}

fn steps_of((language, body): (&str, &str)) -> Vec<Step> {
    let command_in: fn(&str) -> Option<&str> = match language {
        "sh" => |line| Some(line),
        // The prompt may say whose it is, as in `agent$`.
        "console" => |line| {
            line.trim_start_matches(char::is_alphabetic)
                .strip_prefix("$ ")
        },
        _ => return Vec::new(),
    };
    let mut steps = Vec::<Step>::new();
    for line in body.replace("\\\n", " ").lines() {
        match command_in(line) {
            Some(command) => steps.push(Step {
                command: command.to_owned(),
                output: Vec::new(),
            }),
            None => steps.last_mut().unwrap().output.push(line.to_owned()),
        }
    }
    steps
}

impl Lab {
    /// Runs the page's `sh` and `console` blocks, and writes each `yaml` block to the path in its
    /// first comment.
    #[track_caller]
    pub fn follow(&self, page: &Page) {
        assert!(!page.steps().is_empty());
        let mut exports = String::new();
        for (language, body) in page.fenced() {
            if language == "yaml" {
                let path = body.lines().next().unwrap().strip_prefix("# ").unwrap();
                match path.strip_prefix("~/") {
                    Some(path) => self.write(self.home().join(path), body),
                    None => self.write(self.work().join(path), body),
                };
            }
            for Step { command, output } in steps_of((language, body)) {
                let code = command.split_once(EXITS).map_or("0", |(_, code)| code);
                let run = self.sh(&format!("{exports}{command}")).run();
                let run = run.exits(code.parse().unwrap());
                for expected in output {
                    let mut printed = run.stdout.lines().chain(run.stderr.lines());
                    let is_there = printed.any(|line| fits(line, &expected));
                    assert!(is_there, "expected {expected:?}: {run}");
                }
                if command.starts_with("export ") {
                    exports += &format!("{command}\n");
                }
            }
        }
    }
}

fn fits(line: &str, expected: &str) -> bool {
    let Some((start, more)) = expected.split_once("...") else {
        return line == expected;
    };
    line.strip_prefix(start).is_some_and(|rest| {
        (0..=rest.len()).any(|cut| rest.get(cut..).is_some_and(|end| fits(end, more)))
    })
}
