//! `ams serve`: splits off the API, and hands over to the part that stays root.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nix::unistd::{Gid, geteuid};

use crate::api::{self, Api};
use crate::enforcer::client::socket_path;
use crate::enforcer::root::account::{Account, find_group};
use crate::enforcer::root::{agent, limits};
use crate::policy::Policy;
use crate::util::sys;

pub fn serve(policy: Policy, socket: Option<PathBuf>, api: Option<api::Options>) -> Result<()> {
    policy.validate()?;
    let socket = std::path::absolute(socket.unwrap_or_else(socket_path))?;
    // The API finds the enforcer by this, as any caller does.
    sys::set_variable("AMS_SOCKET", Some(socket.as_os_str()))?;
    if !geteuid().is_root() {
        let options = api.context("the host agent must run as root: use sudo")?;
        ensure!(
            rustix::fs::access(&socket, rustix::fs::Access::WRITE_OK).is_ok(),
            "without root this serves the API alone, which needs a host agent at {}: \
             start `ams serve` as root, and join its `server.socket_group`",
            socket.display()
        );
        return Api::prepare(policy, options)?.run(None);
    }
    match (api, find_group(policy.server.socket_group.as_deref())?) {
        (None, group) => Err(agent::replace_this_process(&socket, group, None)),
        (Some(options), group) => serve_both(policy, options, socket, group),
    }
}

fn serve_both(
    policy: Policy,
    options: api::Options,
    socket: PathBuf,
    group: Option<Gid>,
) -> Result<()> {
    let (settings, has_limits) = (policy.server.clone(), policy.asks_for_limits());
    let source = policy.source.clone();
    let api = Api::prepare(policy, options)?;
    let account = Account::find(settings.user.as_deref())?;
    if account.uid.is_root() {
        log::warn!(
            "server.user is root, so the API and its supervisors have every privilege: name another user",
        );
    }
    let state = std::env::var_os("AMS_STATE_DIR").filter(|path| !path.is_empty());
    for directory in state
        .map(PathBuf::from)
        .iter()
        .chain(&settings.workspace_root)
    {
        account.provide(directory)?;
    }
    if has_limits {
        limits::make_room().context("cannot make room for the policy's limits")?;
    }
    let group = group.unwrap_or(account.gid);
    match agent::leave_behind(&socket, group, &account, source.as_deref())? {
        Some(lifeline) => api.run(Some(lifeline)),
        // The agent could not start, and has said why.
        None => Ok(()),
    }
}
