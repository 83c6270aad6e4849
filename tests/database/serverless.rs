//! Neon's serverless driver, with Drizzle on top.

use crate::cloud::Cloud;
use crate::shop::{Shop, changes};

fn prepare(shop: &Shop) -> String {
    let tool = shop.drizzle_project();
    shop.write("work/app.mjs", include_str!("serverless.mjs"));
    shop.write("work/schema.ts", "import { pgTable, serial, text } from 'drizzle-orm/pg-core';
                                  export const tags = pgTable('tags', { id: serial().primaryKey(), name: text() });");
    shop.sh("drizzle-kit generate --dialect postgresql --schema schema.ts")
        .run()
        .ok();
    format!("--read {}", tool.display())
}

fn works_on_the_fork(shop: &Shop, options: &str) {
    let before = shop.server.dump();
    let output = shop
        .script(options, "node app.mjs")
        .run()
        .ok()
        .prints("all held")
        .nothing_denied();
    assert!(changes(&output.record()).contains(&"table public.tags: created".to_owned()));
    assert_eq!(shop.server.dump(), before);
}

#[test]
fn the_driver_works_unchanged_on_a_local_fork() {
    for shop in [Shop::local(), Shop::local_18()].map(Shop::filled) {
        works_on_the_fork(&shop, &prepare(&shop));
    }
}

#[test]
fn the_driver_works_unchanged_beside_the_parent_and_on_a_branch() {
    let shop = Shop::new();
    let options = prepare(&shop);
    works_on_the_fork(&shop, &options);
    let _cloud = Cloud::start(&shop);
    works_on_the_fork(&shop, &options);
}

#[test]
fn the_forks_name_leads_nowhere_else_and_nowhere_without_a_fork() {
    let shop = Shop::new();
    let ask = "curl -sS https://api.ams.internal/sql -d";
    let script = format!(
        r#"{ask} '{{"query": "SELECT 41 + 1"}}'; {ask} '['; {ask} '{{"query": "COPY users FROM STDIN"}}'
                            refused curl -sS http://db.ams.internal:8080; refused curl -sS https://a.b.ams.internal"#
    );
    shop.run(&script)
        .prints(r#"[["42"]]"#)
        .prints("ams: EOF")
        .prints("COPY needs a session");
    shop.script("--no-db", &format!("{ask} '{{}}'"))
        .run()
        .fails()
        .denied("api.ams.internal");
}

#[test]
fn a_query_over_http_is_answered_while_other_clients_are_at_their_limit() {
    let script = r#"python3 -c '
import os, socket, subprocess, sys
gate = (os.environ["PGHOST"], os.environ["PGPORT"])
held = [socket.create_connection(gate) for _ in range(256)]
for client in held:
    client.send(bytes.fromhex("0000000804d21630"))  # Asks for GSS, so that the gate answers.
    client.recv(1)
subprocess.run(sys.argv[1:], check=True)
' curl -sS -m 20 https://api.ams.internal/sql -d '{"query": "SELECT 41 + 1"}'
        q 'SELECT 42 + 1'"#;
    Shop::new().run(script).prints(r#"[["42"]]"#).prints("43");
}

/// `fetch` opens a connection for each query. These are more than the gate's limit of sessions, or the server's.
#[test]
fn hundreds_of_queries_over_http_are_taken_at_once_and_answered_in_turn() {
    let script = r#"python3 -c '
import http.client, json, ssl
context = ssl.create_default_context()
clients = [http.client.HTTPSConnection("api.ams.internal", context=context, timeout=60) for _ in range(300)]
for client in clients:
    client.connect()
for number, client in enumerate(clients):
    client.request("POST", "/sql", json.dumps({"query": f"SELECT {number} FROM pg_sleep(0.1)"}))
for number, client in enumerate(clients):
    reply = json.load(client.getresponse())
    assert reply.get("rows") == [[str(number)]], reply
print("answered", len(clients))'"#;
    Shop::new().run(script).prints("answered 300");
}
