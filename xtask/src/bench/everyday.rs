//! A real project's test suite, from the command to the prompt.

use anyhow::Result;
use lab::tools::CLICK_SOURCE;

use super::rig::{BARE, JOB, Rig};
use super::table::{Goal, Row, Unit};

/// Less one test of a file name that is not UTF-8, which fails under sandlock.
const TESTS: &str =
    ".venv/bin/python -m pytest -q --deselect tests/test_types.py::test_path_surrogates";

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
    let time = |under: &str| rig.time(1, &format!("{under} {TESTS}"));
    let row = |measure, times| Row::new(measure, Unit::Seconds, Goal::AtMost(1.05), times);
    Ok(vec![
        row(
            "Click's test suite, in a new attempt",
            rig.contest(11, time),
        ),
        row(
            "Click's test suite, in a continued attempt",
            rig.turns(31, &[BARE, "ams continue --quiet --"], |under| time(under)),
        ),
    ])
}
