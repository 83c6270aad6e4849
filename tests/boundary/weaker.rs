//! Confinement never weakens in silence.

use lab::Lab;
use serde_json::json;

use crate::support::{Mounts, failing_unshare, in_every_setting, landlock_abi, without_namespaces};

const LINE: &str = "confinement is weaker";

#[test]
fn kernel_what_is_weaker_is_said_once_and_recorded() {
    in_every_setting(|lab, mounts| {
        let (abi, is_shared) = (landlock_abi(), mounts == Mounts::Shared);
        let expected = [
            ("no_private_view", is_shared),
            ("signals_open", abi < 6),
            ("unix_sockets_hidden", abi < 9 && !is_shared),
            ("unix_sockets_refused", abi < 9 && is_shared),
        ];
        let expected: Vec<_> = expected
            .iter()
            .filter(|(_, is)| *is)
            .map(|(name, _)| *name)
            .collect();
        let run = lab.attempt("", "true").run().ok();
        assert_eq!(run.record()["confinement"], json!(expected));
        assert_eq!(
            run.stderr.matches(LINE).count(),
            usize::from(!expected.is_empty()),
            "{run}"
        );
        let quiet = lab.attempt("--quiet", "true").run().ok();
        assert_eq!(quiet.stderr.contains(LINE), is_shared, "{quiet}");
        let shown = lab.ams("show").run().ok();
        assert!(
            expected.iter().all(|name| shown.stdout.contains(name)),
            "{shown}"
        );
    });
}

#[test]
fn a_merge_check_says_so_too() {
    let lab = Lab::as_user();
    lab.repo();
    lab.policy("workspace: {validate: 'true'}");
    lab.attempt("", "touch new").run().ok();
    without_namespaces(|| drop(lab.ams("merge").run().ok().says("no mount namespace")));
}

#[test]
fn a_passing_shortage_ends_the_run_and_weakens_nothing() {
    for lab in [Lab::new(), Lab::as_user()] {
        failing_unshare(libc::ENOMEM, || {
            let run = lab.attempt("", "echo sta''rted").run().exits(125);
            let run = run.says("Cannot allocate memory").never("started");
            assert_eq!(run.record()["confinement"], json!(null));
        });
        lab.assert_clean();
    }
}
