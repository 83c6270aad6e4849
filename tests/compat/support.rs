//! What these tests share.

use lab::release::{Release, Site, Store};
use serde_json::Value;

use crate::losses;

/// Runs `test` with the ledger in each store, side by side.
pub fn for_each_store(release: &Release, test: impl Fn(&Release, Store) + Sync) {
    let test = &test;
    std::thread::scope(|scope| {
        for store in Store::BOTH {
            // A failure names its thread.
            let thread = std::thread::Builder::new().name(format!("{} {store:?}", release.name));
            let run = move || test(release, store);
            thread.spawn_scoped(scope, run).unwrap();
        }
    });
}

pub fn for_every_release(test: impl Fn(&Release, Store) + Sync) {
    for release in Release::all() {
        for_each_store(&release, &test);
    }
}

/// Runs `test` on a fresh copy of each state that a release left. `xtask/src/freeze/state.rs` says
/// what the attempts in it did.
pub fn with_every_state(test: impl Fn(&Site) + Sync) {
    for_every_release(|release, store| test(&Site::unpack(&release.path(store.archive()))));
}

#[track_caller]
pub fn assert_nothing_lost(what: &str, losses: Vec<String>) {
    assert!(losses.is_empty(), "{what}:\n{}", losses.join("\n"));
}

/// `new` has every value of `old`, and its objects may have more fields.
#[track_caller]
pub fn assert_keeps(what: &str, old: &Value, new: &Value) {
    assert_nothing_lost(what, losses::in_value(old, new));
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    let text = value.as_str();
    text.unwrap_or_else(|| panic!("{value} is not text"))
}

/// One field of each item of a list, sorted.
#[track_caller]
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let items = list.as_array().unwrap().iter();
    let mut values: Vec<_> = items.map(|item| text(&item[field])).collect();
    values.sort();
    values.dedup();
    values
}

/// The id of the request for `rule`.
#[track_caller]
pub fn request_for(site: &Site, rule: &str) -> String {
    let requests = site.json("requests");
    let mut all = requests.as_array().unwrap().iter();
    let found = all.find(|request| request["rule"] == rule);
    text(&found.expect(rule)["id"]).to_owned()
}

/// The names of the databases and roles that belong to an attempt, found by the label on its role.
pub fn fork_of(site: &Site, id: &str) -> Vec<String> {
    let query = format!(
        "SELECT name FROM pg_roles r, LATERAL (
             SELECT 'role ' || rolname UNION SELECT 'database ' || datname FROM pg_database WHERE datdba = r.oid
         ) AS owned (name)
         WHERE shobj_description(r.oid, 'pg_authid') LIKE 'ams-{id}-%' ORDER BY 1"
    );
    let names = site.server.sql("postgres", &query);
    names.lines().map(str::to_owned).collect()
}

#[track_caller]
pub fn assert_has_fork(site: &Site, id: &str) {
    let fork = fork_of(site, id);
    let has_database = fork.iter().any(|name| name.starts_with("database "));
    assert!(has_database, "{id} has no fork: {fork:?}");
}

#[track_caller]
pub fn assert_no_fork(site: &Site, id: &str) {
    assert_eq!(fork_of(site, id), [""; 0], "of {id}");
}

/// The files with this name, anywhere in the state directory.
pub fn in_state(site: &Site, name: &str) -> Vec<String> {
    let find = site.cmd("find").arg(site.state()).args(["-name", name]);
    find.run().ok().stdout.lines().map(str::to_owned).collect()
}
