//! Real work from start to exit, the sandbox's own start included.

use anyhow::Result;

use super::rig::{Rig, source_text};
use super::table::{Goal, Row, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let packages: Vec<String> = (0..rig.size(60, 5))
        .map(|number| format!("package{number}"))
        .collect();
    let sources: Vec<_> = (0..20)
        .map(|number| (format!("{number}.js"), source_text(number)))
        .collect();
    let sources: Vec<_> = sources
        .iter()
        .map(|(name, text)| (name.as_str(), text.as_str()))
        .collect();
    for package in &packages {
        rig.lab.npm_package_with(package, &sources);
    }
    let npm = "--cache out --registry https://npm.test --no-audit --no-fund --no-update-notifier";
    rig.sh(&format!(
        "echo {{}} > package.json; npm install {npm} {}",
        packages.join(" ")
    ))
    .run()
    .ok();

    let files = rig.size(5000, 300);
    rig.grow_repository(files);
    rig.lab.forge("shop.git");

    let jobs = [
        (
            format!("`npm ci` of {} packages, empty cache", packages.len()),
            format!("npm ci {npm}"),
        ),
        (
            format!("`git clone` of {files} files over HTTPS"),
            "git clone -q https://git.test/shop.git out".into(),
        ),
    ];
    let row = |(measure, command): (String, String)| {
        let times = rig.contest(21, |under| {
            rig.sh("rm -rf out node_modules").run().ok();
            rig.time(1, &format!("{under} {command}"))
        });
        Row::new(measure, Unit::Seconds, Goal::AtMost(1.05), times)
    };
    Ok(jobs.map(row).into())
}
