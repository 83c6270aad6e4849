//! Edits land on a branch, and reach the checkout only by a merge.

use lab::Lab;

use super::{caption, step};

pub fn play(lab: &Lab) {
    lab.repo();
    caption("In a repository, an attempt works on a copy and leaves a branch.");
    step(lab, "ams run -- sh -c 'echo goodbye >> README.md'").ok();
    step(lab, "cat README.md").ok().never("goodbye");
    step(lab, "ams diff").ok().prints("goodbye");

    caption("The checkout changes only when you merge.");
    step(lab, "ams merge").ok();
    step(lab, "cat README.md").ok().prints("goodbye");
}
