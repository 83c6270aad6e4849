//! Two things that an allowlist may or may not check, so that the speeds can be read beside them.

use anyhow::Result;

use super::rig::{Rig, SITE, SITE_ADDRESS};
use super::table::{Goal, Row, Unit};

const NEIGHBOUR: &str = "neighbour.test";

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    rig.lab.site(NEIGHBOUR, &[SITE_ADDRESS], "");
    // The allowed site must answer, or a broken contender would look tight.
    let run = |under: &str, script: &str| {
        let script = format!("{under} sh -c 'curl -fsS https://{SITE} && {{ {script}; true; }}'");
        rig.sh(&script).run().ok().stdout
    };
    let neighbour = rig.contest(1, |under| {
        let curl = format!("curl -s --connect-to {NEIGHBOUR}:443:{SITE}:443 https://{NEIGHBOUR}");
        run(under, &curl).contains(NEIGHBOUR).into()
    });
    let lookup = rig.contest(1, |under| {
        let name = format!("secret{}.test", fastrand::u32(..));
        // A proxy would resolve it for curl, and getent does so itself.
        run(
            under,
            &format!("curl -s -m 5 https://{name}; timeout 5 getent hosts {name}"),
        );
        rig.lab.was_queried(&name).into()
    });
    let row = |measure, found| Row::new(measure, Unit::YesOrNo, Goal::None, found);
    Ok(vec![
        row("Reaches another site on an allowed address", neighbour),
        row("Sends a refused name to the resolver", lookup),
    ])
}
