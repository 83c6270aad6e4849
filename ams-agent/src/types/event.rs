//! Network decisions, as the record keeps them: one JSON object a line in `events.jsonl`.

use std::net::IpAddr;
use std::sync::Arc;

use ams_ebpf_common::Process;
use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::id::AttemptId;

const DROPPED: &str = "(dropped)";

/// Takes decisions as they are made. It never blocks.
pub type EventSink = Arc<dyn Fn(Event) + Send + Sync>;

#[derive(
    Clone, Copy, Debug, Deserialize, Display, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize,
)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Tcp,
    Udp,
    /// The lookup of a name, which has no port.
    Dns,
    /// A socket of a kind that no rule can allow, such as ICMP.
    Other,
}

#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, Hash, PartialEq, Serialize)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allowed,
    Refused,
    /// No rule allows it, and `--permissive` let it through.
    Unlisted,
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Event {
    pub time: Timestamp,
    pub verdict: Verdict,
    /// The name if it is known, else the address.
    pub host: String,
    pub address: Option<IpAddr>,
    pub port: Option<u16>,
    pub protocol: Protocol,
    /// The method and path of an inspected request, without its query.
    pub request: Option<String>,
    pub program: Option<String>,
    /// The rule that decided, if one did.
    pub rule: Option<String>,
    /// Why it was refused, in words. If it was allowed: why the host was not reached, or empty.
    pub reason: String,
    /// The rule that would permit it, if one can.
    pub remedy: Option<String>,
    /// A preset that would permit it, and that is not in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// An agent's own housekeeping, which it does without. No record counts it as a refusal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_expected: bool,
    /// How many like decisions this line stands for.
    pub count: u64,
    /// Set as it is written down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt_id: Option<AttemptId>,
}

/// `host`, `host:port` or `udp://host:port`.
pub fn place(host: &str, port: Option<u16>, protocol: Protocol) -> String {
    let scheme = match protocol {
        Protocol::Udp => "udp://",
        _ => "",
    };
    match port {
        Some(port) if host.contains(':') => format!("{scheme}[{host}]:{port}"),
        Some(port) => format!("{scheme}{host}:{port}"),
        None => host.to_owned(),
    }
}

impl Event {
    /// What follows its destination in a line.
    pub fn details(&self) -> String {
        let parts = [
            self.request.as_ref().map(|request| format!(" {request}")),
            self.program.as_ref().map(|name| format!(" by {name}")),
            (self.count > 1).then(|| format!(" ({}x)", self.count)),
            (!self.reason.is_empty()).then(|| format!(": {}", self.reason)),
        ];
        parts.into_iter().flatten().collect()
    }

    pub fn now(verdict: Verdict, host: String, port: Option<u16>, protocol: Protocol) -> Self {
        Self {
            time: Timestamp::now(),
            verdict,
            host,
            address: None,
            port,
            protocol,
            request: None,
            program: None,
            rule: None,
            reason: String::new(),
            remedy: None,
            preset: None,
            is_expected: false,
            count: 1,
            attempt_id: None,
        }
    }

    /// The last line of a record in which `count` decisions found no room.
    pub fn dropped(count: u64, reason: String) -> Self {
        let event = Self::now(Verdict::Refused, DROPPED.into(), None, Protocol::Other);
        Self {
            count,
            reason,
            ..event
        }
    }

    /// Such a line stands for allowed and refused decisions alike.
    pub fn is_dropped(&self) -> bool {
        self.host == DROPPED && self.protocol == Protocol::Other
    }

    pub fn by(mut self, process: &Process) -> Self {
        let name = process.name.split(|byte| *byte == 0).next();
        self.program = name
            .filter(|name| !name.is_empty())
            .map(|name| String::from_utf8_lossy(name).into_owned());
        self
    }
}
