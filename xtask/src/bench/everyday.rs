//! A real project's test suite, from the command to the prompt.

use anyhow::Result;
use lab::tools::CLICK_SOURCE;

use super::rig::{JOB, Rig};
use super::table::{Goal, Row, Unit};

const TESTS: &str = ".venv/bin/python -m pytest -q";

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let downloads = rig.lab.tool(&CLICK_SOURCE);
    let set_up = format!(
        r#"set -e
        tar -xzf "$0"/click-*.tar.gz --strip-components 1 --no-same-owner
        printf '.venv\n__pycache__\n.pytest_cache\n' > .gitignore
        git init -q; git add -A; git commit -qm click
        python3 -m venv .venv
        .venv/bin/pip install -q --no-index --find-links "$0" --editable . pytest
        {TESTS}"#
    );
    rig.sh(&set_up).arg(downloads).dir(JOB).run().ok();
    let times = rig.contest(31, |under| rig.time(1, &format!("{under} {TESTS}")));
    Ok(vec![Row::new(
        "Click's test suite, in a repository with a virtualenv",
        Unit::Seconds,
        Goal::AtMost(1.05),
        times,
    )])
}
