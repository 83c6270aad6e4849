//! An allowed request, and three that are refused.

use lab::Lab;
use lab::hosts::{OTHER, OTHER6};

use super::{caption, step};

pub fn play(lab: &Lab) {
    lab.web();
    caption("Without ams, both sites of this lab answer.");
    step(lab, "curl -sS https://api.test https://other.test").ok();

    let wire = lab.wire();
    caption("An attempt reaches the host that it is allowed.");
    step(lab, "ams run --allow api.test -- curl -sS https://api.test")
        .ok()
        .prints("api.test");

    // curl writes its errors to stderr a byte at a time, and a line of ams would cut into them.
    caption("Any other name is refused, and ams says what would permit it.");
    step(
        lab,
        "ams run --allow api.test -- curl -sS --stderr - https://other.test",
    )
    .fails()
    .prints("--allow other.test");

    caption("Knowing the address does not help: the kernel refuses the connection.");
    step(
        lab,
        &format!("ams run --allow api.test -- curl -sS --stderr - http://{OTHER}"),
    )
    .fails();

    caption("Nor does sharing the allowed site's address, as sites on a CDN do.");
    let neighbour = "curl -sS --stderr - --connect-to ::api.test: https://shared.test";
    step(lab, &format!("ams run --allow api.test -- {neighbour}")).fails();

    wire.assert_silent(&[OTHER, OTHER6]);
    assert!(lab.hits("shared.test").is_empty());
    caption("No packet reached other.test, and no request reached shared.test.");
}
