//! A warm start with installed dependencies, and the end of an attempt that leaves ignored files.

use anyhow::Result;

use super::rig::{AMS, Rig, source_text};
use super::table::{Goal, Row, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let (lab, files) = (&rig.lab, rig.size(50_000, 1000));
    lab.repo();
    lab.commit(&[(".gitignore", "node_modules\nbuild\n")]);
    let time_after = |script: &str| {
        rig.number(&format!("set -e; cd ../work; sync -f .; {AMS} sh -c '{script}; date +%s.%N' > ../done; xtask probe age < ../done"))
    };
    let many = rig.size(200_000, 3000);
    let build = format!(
        "for n in $(seq {}); do mkdir -p build/$n; (cd build/$n; touch $(seq 1000)); done",
        many / 1000
    );
    let ends = rig.turns(5, &["true", &build], |script| {
        lab.ams("gc").run().ok();
        time_after(script)
    });

    for number in 0..files {
        let path = format!(
            "work/node_modules/p{}/d{}/{number}.js",
            number / 50,
            number / 10 % 5
        );
        lab.write(path, source_text(number));
    }
    let ways = [
        // Without its test of their size, `find` would not `stat` the files.
        r#"find node_modules "$AMS_STATE_DIR"/pool/*/.ams-dependencies -size +1G"#.to_owned(),
        format!("{AMS} echo"),
    ];
    rig.sh(&format!("cd ../work; {AMS} true; sync -f ."))
        .run()
        .ok();
    let starts = rig.turns(11, &ways, |way| {
        rig.number(&format!("cd ../work; xtask probe output 1 {way}"))
    });
    let continued = rig.turns(11, &[AMS, "ams continue --quiet --"], |way| {
        rig.number(&format!("cd ../work; xtask probe output 1 {way} echo"))
    });
    Ok(vec![
        Row::new(
            format!(
                "Warm start with {files} files of dependencies, against a `stat` of them and their copies"
            ),
            Unit::Seconds,
            Goal::AtMost(1.5),
            starts,
        ),
        Row::new(
            format!(
                "Start of `ams continue` with {files} files of dependencies, against a pooled `ams run`"
            ),
            Unit::Seconds,
            Goal::AtMost(1.5),
            continued,
        ),
        Row::new(
            format!(
                "From the command's end to the prompt with {many} new ignored files, against none"
            ),
            Unit::Seconds,
            Goal::AddsUnder(0.3),
            ends,
        ),
    ])
}
