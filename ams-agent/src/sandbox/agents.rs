//! What a running sandbox does for the agents whose presets it has.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use tokio::task::{JoinSet, spawn_blocking};

use crate::policy::{Effective, Login, PresetName};
use crate::rules::{Rules, WEB_PORTS};
use crate::types::event::{Event, EventSink, Protocol, Verdict};
use crate::types::settings::DATABASE_PORTS;
use crate::util::fs::replace;
use crate::util::text::inert;

/// A login is renewed long before it ends.
const LOOK_AT_LOGIN: Duration = Duration::from_secs(8);
/// The kernel keeps no more of a program's name.
const NAME_BYTES: usize = 15;

/// Gives each refusal the preset or the fork that would cure it, and tells an agent's housekeeping from its work.
pub fn naming_presets(sink: EventSink, policy: &Effective) -> EventSink {
    let (used, known, agent) = (
        policy.presets.clone(),
        policy.known_presets.clone(),
        policy.agent,
    );
    let has_fork = policy.database.is_some();
    Arc::new(move |mut event| {
        if !has_fork
            && event.remedy.is_some()
            && event
                .port
                .is_some_and(|port| DATABASE_PORTS.contains(&port))
        {
            event.reason += "; if this is your database, a `database` section in the policy gives the attempt a fork of it, which is safer than a rule";
        }
        if let Some(agent) = used.iter().find(|agent| is_housekeeping(**agent, &event)) {
            event.reason = format!("{agent} asks there by itself, and does without the answer");
            (event.is_expected, event.remedy) = (true, None);
        }
        if event.remedy.is_some() && event.port.is_none_or(|port| WEB_PORTS.contains(&port)) {
            let own = agent.filter(|agent| agent.preset().has_host(&event.host));
            let preset = own.or_else(|| known.with_host(&event.host));
            event.preset = preset
                .filter(|name| !used.contains(name))
                .map(|name| name.to_string());
        }
        sink(event);
    })
}

pub fn is_expected(policy: &Effective) -> impl Fn(&Event) -> bool + use<> {
    let used = Vec::from_iter(policy.presets.iter().copied());
    move |event| used.iter().any(|agent| is_housekeeping(*agent, event))
}

/// The same host is a real refusal for any program that the agent starts.
fn is_housekeeping(agent: PresetName, event: &Event) -> bool {
    let name = &agent.base()[..agent.base().len().min(NAME_BYTES)];
    (event.verdict, event.protocol) == (Verdict::Refused, Protocol::Dns)
        && agent.preset().housekeeping.contains(&event.host)
        && event.program.as_deref() == Some(name)
}

/// `rules` have the grants too.
pub fn warn_of_closed_servers(policy: &Effective, rules: &Rules) {
    let set_ups = policy.set_ups.values().filter(|set_up| set_up.is_in_use);
    for (name, rule) in set_ups.flat_map(|set_up| &set_up.remote) {
        let mut places = rule
            .target()
            .host()
            .into_iter()
            .zip(rule.open_ports().into_iter().flatten());
        if !places.any(|(host, port)| rules.decide(&host, port, Protocol::Tcp).passes()) {
            let (name, rule) = (inert(name), rule.to_string());
            log::warn!(
                "the MCP server {name} needs a rule: --allow {}",
                shell_words::quote(&rule)
            );
        }
    }
}

/// Copies each login into the scratch `home` again whenever the caller's own agent has renewed it.
pub fn follow_logins(policy: &Effective, home: &Path, tasks: &mut JoinSet<()>) -> io::Result<()> {
    for login in policy
        .set_ups
        .values()
        .filter_map(|set_up| set_up.login.clone())
    {
        let given = policy
            .home_files
            .iter()
            .find(|file| file.path == Path::new(login.name()));
        let (mut given, home) = (given.map(|file| file.contents.clone()), File::open(home)?);
        let both = Arc::new((login, home));
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(LOOK_AT_LOGIN).await;
                let (both, old) = (both.clone(), given.clone());
                // A file that is half written, or an attempt that has closed its own, is tried again.
                if let Ok(Some(new)) =
                    spawn_blocking(move || renew(&both.0, &both.1, old.as_deref())).await
                {
                    given = Some(new);
                }
            }
        });
    }
    Ok(())
}

/// Returns what it has written.
fn renew(login: &Login, home: &File, given: Option<&str>) -> Option<String> {
    let now = login
        .contents()
        .ok()?
        .filter(|now| Some(now.as_str()) != given)?;
    let name = Path::new(".").join(login.name());
    // The attempt may have put a link on the way.
    let (flags, resolve) = (
        OFlags::DIRECTORY | OFlags::CLOEXEC,
        ResolveFlags::NO_SYMLINKS,
    );
    let directory = openat2(home, name.parent()?, flags, Mode::empty(), resolve).ok()?;
    let path =
        PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name.file_name()?);
    replace(&path, 0o600, |file| file.write_all(now.as_bytes()))
        .ok()
        .map(|()| now)
}
