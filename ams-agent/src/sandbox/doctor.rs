//! Finds out what this machine can enforce, by running a probe inside a real sandbox.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::confine::Abi;
use super::confine::Weakness::{
    NoPrivateView, SignalsOpen, UnixSocketsHidden, UnixSocketsOpen, UnixSocketsRefused,
};
pub use super::confine::apparmor::profile as apparmor_profile;
use super::recorder::ReportMode;
use super::script::{Ran, ScratchSandbox, Work};
use crate::enforcer::client::Link;
use crate::policy::{Effective, Options, load};
use crate::rules::Rules;
use crate::store::layout::StateDir;

/// Both are reserved for documentation and tests, should the filter let them out.
const PROBED_ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);
const PROBED_NAME: &str = "doctor.ams.test";
/// The probe's exit code, plus a bit for each thing that it could do and should not.
const PROBE_RAN: u8 = 64;
const REACHED_NETWORK: u8 = 1;
const WROTE_OUTSIDE: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// Attempts run, with a promise less.
    Weaker,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Health,
    pub detail: String,
    pub fix: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self {
            check,
            status: Health::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn weaker(check: &'static str, detail: impl Into<String>, fix: String) -> Self {
        Self {
            status: Health::Weaker,
            fix: Some(fix),
            ..Self::ok(check, detail)
        }
    }

    /// `detail` names the fix too.
    fn failed(check: &'static str, detail: impl Into<String>) -> Self {
        Self {
            status: Health::Failed,
            ..Self::ok(check, detail)
        }
    }
}

pub fn examine(policy: Option<PathBuf>, link: &mut Link) -> Vec<Finding> {
    let release = rustix::system::uname()
        .release()
        .to_string_lossy()
        .into_owned();
    let mut findings = vec![Finding::ok("kernel", format!("Linux {release}"))];
    let mut tried = || {
        let state = StateDir::from_env().map_err(|error| ("state", error.into()))?;
        let options = Options {
            policy: policy.clone(),
            offline: true,
            ..Options::default()
        };
        let policy = load(&options, None, &state).map_err(|error| ("policy", error))?;
        let source = policy
            .source
            .as_ref()
            .map(|path| path.display().to_string());
        findings.push(Finding::ok(
            "policy",
            source.unwrap_or("the built-in default".into()),
        ));
        link.connect().map_err(|error| ("privileges", error))?;
        findings.push(Finding::ok("privileges", "an enforcer runs as root"));
        try_sandbox(policy, &state, link).map_err(|error| ("sandbox", error))
    };
    match tried() {
        Ok(ran) => findings.extend(judge(&ran, Abi::current())),
        Err((check, error)) => findings.push(Finding::failed(check, format!("{error:#}"))),
    }
    findings
}

fn try_sandbox(mut policy: Effective, state: &StateDir, link: &mut Link) -> Result<Ran> {
    (policy.rules, policy.database, policy.secrets) = (Rules::default(), None, vec![]);
    let outside = state.new_scratch()?;
    let outside = outside.path();
    let probe = [
        "exec",
        "ams",
        "doctor",
        "--probe",
        outside
            .to_str()
            .context("the state directory's name is not UTF-8")?,
    ];
    let probe = shell_words::join(probe);
    let mut sandbox = ScratchSandbox::create(state, outside.to_owned(), |_| Ok(()))?;
    sandbox.dirs.readable.push(outside.to_owned());
    let ran = link.run(async |enforcer| {
        let work = Work::Scripts(&[&probe], ReportMode::AtExit);
        sandbox
            .run(enforcer, &policy, None, work, async |_: &_| Ok(None))
            .await?
            .ran
    });
    sandbox.remove()?;
    let ran = ran?;
    let code = ran.code;
    ensure!(
        code & !(REACHED_NETWORK | WROTE_OUTSIDE) == PROBE_RAN,
        "the probe ended with {code}"
    );
    Ok(ran)
}

/// `ams doctor --probe DIRECTORY`, inside the sandbox.
pub fn probe(outside: &Path) -> u8 {
    let connected = TcpStream::connect_timeout(&(PROBED_ADDRESS, 9).into(), Duration::from_secs(1));
    let was_refused = connected.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    let wrote = std::fs::write(outside.join("probe"), "").is_ok();
    // The supervisor sees whether the question arrives.
    let _ = (PROBED_NAME, 443).to_socket_addrs();
    PROBE_RAN | (REACHED_NETWORK * u8::from(!was_refused)) | (WROTE_OUTSIDE * u8::from(wrote))
}

fn judge(ran: &Ran, abi: Abi) -> Vec<Finding> {
    let held = |check, bit, good: String, bad: &str| match ran.code & bit {
        0 => Finding::ok(check, good),
        _ => Finding::failed(
            check,
            format!("{bad}: do not run attempts here, and report this"),
        ),
    };
    let mut findings = vec![
        Finding::ok("cgroup2", "made a cgroup, and attached the programs"),
        held(
            "filter",
            REACHED_NETWORK,
            "a connection was refused".into(),
            "a connection was not refused",
        ),
        held(
            "landlock",
            WROTE_OUTSIDE,
            format!("ABI {}; a write was refused", abi.0),
            "a write was not refused",
        ),
    ];
    let heard = ran.denied.iter().any(|denied| denied.host == PROBED_NAME);
    findings.push(match crate::gateway::lookup_warning() {
        Some(warning) => Finding::failed("resolver", warning),
        None if heard => Finding::ok("resolver", "a lookup reached the gateway"),
        None => Finding::failed(
            "resolver",
            "a lookup did not reach the gateway: put `dns` on the hosts line of /etc/nsswitch.conf",
        ),
    });
    let sockets = [UnixSocketsHidden, UnixSocketsRefused, UnixSocketsOpen];
    for (check, kinds, good) in [
        (
            "namespaces",
            &[NoPrivateView][..],
            "a private view of the files, with its own /tmp",
        ),
        (
            "signals",
            &[SignalsOpen],
            "neither signals nor abstract sockets leave the attempt",
        ),
        (
            "unix sockets",
            &sockets,
            "only the attempt's own, and those listed",
        ),
    ] {
        findings.push(
            match ran.weaknesses.iter().find(|found| kinds.contains(found)) {
                Some(weakness) => Finding::weaker(check, weakness.to_string(), weakness.fix()),
                None => Finding::ok(check, good),
            },
        );
    }
    findings
}
