//! Servers that keep their ledger on one PostgreSQL.

use std::collections::BTreeSet;
use std::thread;

use lab::postgres::{self, Postgres};
use lab::{Lab, Running, wait_until};

use serde_json::json;

use crate::products::{create, step};
use crate::reloading::{RELOADED, reload};
use crate::server::*;

fn lab_on_postgres() -> (Lab, Postgres) {
    let lab = lab_with(Extra {
        top: "ledger: {url_env: AMS_LEDGER_URL}",
        acme: "concurrent_attempts: 3",
        ..Extra::default()
    });
    lab.set_env("AMS_LEDGER_URL", postgres::url("app", "db.test"));
    let server = lab.postgres();
    (lab, server)
}

/// With a socket, a state directory and a port of its own.
fn start_second(lab: &Lab) -> Running {
    let options = "--listen 127.0.0.1:8081 --socket /run/second/ams.sock";
    ready(serve(lab, options).env("AMS_STATE_DIR", lab.path("second")))
}

fn on_both(first: Client) -> [Client; 2] {
    let url = "http://127.0.0.1:8081".to_owned();
    [first.clone(), Client { url, ..first }]
}

/// Executes the run ten times at once, on the two servers in turn.
fn race(clients: &[Client; 2], run: &str) -> Vec<Answer> {
    thread::scope(|scope| {
        let start = |n: usize| scope.spawn(move || clients[n % 2].execute(run));
        let racers: Vec<_> = (0..10).map(start).collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    })
}

#[test]
fn two_servers_mint_no_id_twice_and_hold_one_quota() {
    let (lab, _postgres) = lab_on_postgres();
    let _servers = (start(&lab), start_second(&lab));
    let beta = on_both(beta(&lab));
    let run = beta[0].run_of(&["true"]);
    let minted: BTreeSet<_> = race(&beta, &run)
        .iter()
        .map(|a| path_of(&a.json(202)))
        .collect();
    assert_eq!(minted.len(), 10);
    for attempt in &minted {
        assert_eq!(beta[0].final_record(attempt)["status"], "succeeded");
    }
    let history = beta
        .each_ref()
        .map(|beta| beta.get(&format!("{run}/attempts")).json(200));
    assert_eq!(
        (&history[0], history[0].as_array().unwrap().len()),
        (&history[1], 10)
    );

    let acme = on_both(acme(&lab));
    let run = acme[1].run_of(&[HOLD]);
    let (started, refused): (Vec<_>, _) =
        race(&acme, &run).into_iter().partition(|a| a.status == 202);
    assert_eq!(started.len(), 3);
    refused
        .iter()
        .for_each(|answer| answer.refused(429, "at_capacity"));
    let stop = path_of(&started[0].json(202)) + "/stop";
    let output = stop.replace("/stop", "/output");
    wait_until("its files", || {
        acme.iter().any(|acme| acme.get(&output).status == 200)
    });
    let (owner, other) = match acme[0].get(&output).status {
        200 => (&acme[0], &acme[1]),
        _ => (&acme[1], &acme[0]),
    };
    other.post(&stop, "").refused(409, "not_on_this_host");
    assert_eq!(owner.post(&stop, "").json(200)["status"], "stopped");
    other.execute(&run).json(202);
}

#[test]
fn without_the_ledgers_server_nothing_starts_and_nothing_is_lost() {
    let (lab, database) = lab_on_postgres();
    let (server, acme) = (start(&lab), acme(&lab));
    let attempt = acme.hold_between("echo before > new", "echo after >> new");
    let run = acme.run_of(&["true"]);
    database.stop();
    acme.execute(&run).refused(503, "unavailable");
    acme.get("/healthz").refused(503, "unavailable");
    acme.release(&attempt);
    server.wait_for_stderr("ended without a final record");
    let id = attempt.rsplit('/').next().unwrap();
    assert_eq!(lab.git(["show", &format!("ams/{id}:new")]), "before\nafter");

    database.start("198.51.100.40");
    let record = acme.final_record(&attempt);
    assert_eq!(record["status"], "succeeded");
    assert_eq!(record["branch"], format!("ams/{id}"));
    assert!(
        acme.complete(&run)["attempt_id"]
            .as_str()
            .unwrap()
            .ends_with("-a1")
    );
}

#[test]
fn either_server_answers_for_any_attempt_while_a_token_is_rotated() {
    let (lab, _postgres) = lab_on_postgres();
    write_policy(
        &lab,
        Extra {
            top: "ledger: {url_env: AMS_LEDGER_URL}",
            server: "url: 'http://127.0.0.1:8080'",
            ..Extra::default()
        },
    );
    let second = serve(
        &lab,
        "--listen 127.0.0.1:8081 --url http://127.0.0.1:8081 --socket /run/second/ams.sock",
    );
    let servers = [
        start(&lab),
        ready(second.env("AMS_STATE_DIR", lab.path("second"))),
    ];
    let ([one, two], bystanders) = (on_both(beta(&lab)), on_both(acme(&lab)));
    let script = format!(
        "cat > prompt; printf 'no end of line'; cat /proc/[0-9]*/cmdline > $AMS_ARTIFACTS/seen 2> /dev/null; {HOLD}; echo ' goodbye'"
    );
    let mut first_step = step("agent", &script);
    first_step["stdin"] = "a private prompt\n".into();
    let run = create(&two, json!({"chain": [first_step]}));
    let record = one.execute(&run).json(202);
    let attempt = path_of(&record);
    let following = two
        .curl("GET", &format!("{attempt}/output?follow=true"))
        .spawn();
    following.wait_for_stdout("no end of line");

    thread::scope(|scope| {
        let busy = scope.spawn(|| {
            (0..10).for_each(|turn| {
                assert_eq!(bystanders[turn % 2].output_of("echo served"), "served\n")
            })
        });
        std::fs::write(lab.path("srv/beta-token"), "rotated").unwrap();
        for _ in 0..10 {
            servers.iter().for_each(|server| reload(server, RELOADED));
        }
        busy.join().unwrap();
    });
    two.get(&attempt).refused(401, "unauthorized");
    let [one, two] = [one.clone(), two.clone()].map(|old| Client {
        token: "rotated",
        ..old
    });
    one.release(&attempt);
    following.wait().ok().prints("no end of line goodbye");
    assert_eq!(two.final_record(&attempt)["status"], "succeeded");
    let seen = two.get(&format!("{attempt}/artifacts/seen"));
    assert_eq!(seen.status, 200);
    assert!(seen.body.contains("goodbye") && !seen.body.contains("a private prompt"));
    bystanders[1]
        .get(&format!("{attempt}/diff"))
        .refused(404, "not_found");

    let body = json!({"continue": record["attempt_id"], "chain": [step("more", "cp prompt copy")]});
    let next = path_of(
        &two.post(&format!("{run}/chain/execute?wait=true"), body)
            .json(200),
    );
    for client in [&one, &two] {
        assert_eq!(
            client
                .get(&format!("{next}/diff"))
                .body
                .matches("+a private prompt")
                .count(),
            2
        );
    }
    let held = two.hold_between("true", "true");
    assert_eq!(
        one.post(&format!("{held}/stop"), "").json(200)["status"],
        "stopped"
    );

    let [first, _second] = servers;
    first.signal(libc::SIGTERM);
    first.wait().ok();
    two.get(&format!("{next}/diff")).refused(503, "unavailable");
    serve(&lab, "--listen 127.0.0.1:8082 --url http://ams.test")
        .run()
        .exits(2)
        .says("in the clear");
}
