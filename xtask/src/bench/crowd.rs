//! The cost of one more attempt while many are alive.

use anyhow::Result;

use super::rig::{AMS, Rig};
use super::table::{Goal, Row, Samples, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let count = rig.size(200, 10);
    rig.policy(&format!("limits: {{concurrent_attempts: {}}}", count + 1));
    let sample = || {
        rig.turns(5, &[true, false], |start| {
            if *start {
                rig.time(9, &format!("{AMS} true"))
            } else {
                rig.connect(AMS)
            }
        })
    };

    // A crowd cannot come and go each round, so the baseline is taken on both sides of it.
    let before = sample();
    let crowd: Vec<_> = (0..count).map(|_| rig.hold(AMS, "true")).collect();
    let crowded = sample();
    let memory = rig.memory("Pss") / f64::from(count);
    for attempt in crowd {
        attempt.wait().ok();
    }
    let after = sample();

    let row = |what: &str, index: usize| {
        let columns = vec![
            [&*before[index], &after[index]].concat(),
            crowded[index].clone(),
        ];
        Row::new(
            format!("{what} with {count} attempts alive, against none"),
            Unit::Seconds,
            Goal::AtMost(2.0),
            columns,
        )
    };
    let each = vec![Samples::new(), vec![memory]];
    Ok(vec![
        row("Start to exit", 0),
        row("Connect", 1),
        Row::new(
            format!("Memory of each of {count} attempts"),
            Unit::Mebibytes,
            Goal::None,
            each,
        ),
    ])
}
