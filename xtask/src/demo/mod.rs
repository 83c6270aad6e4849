//! `cargo xtask demo`: real commands in a lab, printed as they run. A step that does not end as
//! its caption says fails the demonstration.

mod attempt;
mod database;
mod network;

use anstyle::Style;
use anyhow::Result;
use lab::{Lab, Output};

use crate::{apt, needs, shell};

pub fn run() -> Result<()> {
    shell::become_root(|| {
        apt::install(&[needs::LAB, needs::NODE, needs::POSTGRES, needs::PYTHON])?;
        lab::tools::DRIZZLE.install()?;
        lab::tools::DJANGO.install()?;
        shell::debug_ams()
    })?;
    for scene in [network::play, attempt::play, database::play] {
        scene(&Lab::as_user());
    }
    caption(
        "All of that ran in namespaces of its own, which are gone. The README shows the next step.",
    );
    Ok(())
}

/// Says what the next steps show.
fn caption(text: &str) {
    let style = Style::new().bold();
    anstream::println!("\n{style}# {text}{style:#}");
}

/// Prints a shell command, runs it as the lab's user and prints what it printed.
fn step(lab: &Lab, script: &str) -> Output {
    let style = anstyle::AnsiColor::Cyan.on_default();
    anstream::println!("{style}$ {script}{style:#}");
    let output = lab.sh(&format!("exec 2>&1; {script}")).run();
    print!("{}", output.stdout);
    output
}
