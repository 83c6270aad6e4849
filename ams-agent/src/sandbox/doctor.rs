//! Finds out what this machine can enforce, by running a probe inside a real sandbox.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::confine::{Abi, Confinement};
use super::environment::Places;
use super::script::{self, Gate, Ran};
use crate::enforcer::client::link;
use crate::policy::{Effective, Options, load};
use crate::rules::Rules;
use crate::store::events::ReportMode;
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
    pub fix: Option<&'static str>,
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

    fn weaker(check: &'static str, detail: impl Into<String>, fix: &'static str) -> Self {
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

pub fn examine(policy: Option<PathBuf>) -> Vec<Finding> {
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
        link::hold(link::take().map_err(|error| ("privileges", error))?);
        findings.push(Finding::ok("privileges", "an enforcer runs as root"));
        try_sandbox(policy, &state).map_err(|error| ("sandbox", error))
    };
    match tried() {
        Ok(ran) => findings.extend(judge(&ran, Abi::current())),
        Err((check, error)) => findings.push(Finding::failed(check, format!("{error:#}"))),
    }
    findings
}

fn try_sandbox(mut policy: Effective, state: &StateDir) -> Result<Ran> {
    (policy.rules, policy.database, policy.secrets) = (Rules::default(), None, vec![]);
    let scratch = tempfile::tempdir_in(state.area("scratch")?)?;
    let own = scratch.path().join("own");
    std::fs::create_dir(&own)?;
    let outside = scratch
        .path()
        .to_str()
        .context("the state directory's name is not UTF-8")?;
    let gate = Gate {
        places: Places {
            directory: own.clone(),
            writable: vec![],
            readable: vec![scratch.path().to_owned()],
            real_repository: None,
            home: own.clone(),
            tmp: own.clone(),
            cache: own,
        },
        script: &shell_words::join(["exec", "ams", "doctor", "--probe", outside]),
        token: &script::new_token()?,
        variables: vec![],
    };
    let ran = script::run(&policy, state, &gate, ReportMode::Never)?;
    let code = ran.end.code;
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
    let held = |check, bit, good: String, bad: &str| match ran.end.code & bit {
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
    findings.extend(
        ran.confinement
            .iter()
            .flat_map(|confinement| gaps(*confinement, abi)),
    );
    findings
}

fn gaps(confinement: Confinement, abi: Abi) -> [Finding; 3] {
    const PERMIT_NAMESPACES: &str = "permit user namespaces: the sysctl user.max_user_namespaces, \
        an AppArmor profile for ams on Ubuntu, or a container's seccomp profile";
    let namespaces = match confinement.has_view {
        true => Finding::ok(
            "namespaces",
            "a private view of the files, with its own /tmp",
        ),
        false => Finding::weaker(
            "namespaces",
            "no mount namespace: /tmp is shared, and the attempt can chmod your files",
            PERMIT_NAMESPACES,
        ),
    };
    let signals = match abi >= Abi::SCOPES {
        true => Finding::ok(
            "signals",
            "neither signals nor abstract sockets leave the attempt",
        ),
        false => Finding::weaker(
            "signals",
            "the attempt can signal your other processes, and reach abstract unix sockets",
            "use Linux 6.12 or later",
        ),
    };
    let sockets = if abi >= Abi::SOCKET_PATHS {
        Finding::ok("unix sockets", "only the attempt's own, and those listed")
    } else if confinement.has_view {
        Finding::weaker(
            "unix sockets",
            "the host's are hidden, except in directories that the attempt can read",
            "use a kernel with Landlock ABI 9",
        )
    } else if confinement.refuses_unix_sockets {
        Finding::weaker(
            "unix sockets",
            "all are refused, the attempt's own too",
            PERMIT_NAMESPACES,
        )
    } else {
        Finding::weaker(
            "unix sockets",
            "all of the host's are open",
            "remove files.any_unix_socket from the policy",
        )
    };
    [namespaces, signals, sockets]
}
