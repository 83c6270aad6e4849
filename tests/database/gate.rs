//! What a client can and cannot do through the gate.

use lab::postgres::{PASSWORD, url};

use crate::shop::Shop;

#[test]
fn no_database_user_or_option_lands_on_the_parent() {
    let shop = Shop::new();
    shop.server
        .sql("postgres", "CREATE DATABASE other OWNER app");
    let before = shop.server.dump();
    let output = shop.run(
        r#"who() { q 'SELECT current_database(), session_user' "$@" | sed "s/$PGDATABASE/fork/g"; }
           who -d shop; who -d shop -U app; who -U postgres; who -d 'options=endpoint=ep-parent'
           who -d postgres; who -d template1; who "$SHADOW_DATABASE_URL"
           q 'SELECT count(*) FROM pg_stat_user_tables' "$SHADOW_DATABASE_URL"
           for name in other template0 "$(q 'SELECT datname FROM pg_database WHERE datname ~ $$snapshot$$')"; do
               refused q 'SELECT 1' -d "$name" | grep -c 'does not exist for this attempt'
           done
           refused q 'SELECT 1' -d 'replication=database' | grep -c 'not served'
           refused q 'SELECT 1' -d 'options=--role=app' > /dev/null
           for statement in 'DROP DATABASE shop' 'CREATE DATABASE copy TEMPLATE shop' 'SET ROLE app' \
                   'ALTER DATABASE shop CONNECTION LIMIT 0' 'CREATE ROLE x' 'SELECT * FROM pg_authid'; do
               refused q "$statement" | grep -Ec 'must be owner|permission denied'
           done"#,
    );
    let landed = "fork|fork\n".repeat(4) + &"fork_lobby|fork\n".repeat(2) + "fork_shadow|fork\n0\n";
    assert_eq!(output.stdout, landed + &"1\n".repeat(10));
    assert_eq!(shop.server.dump(), before);
}

#[test]
fn one_attempts_gate_serves_neither_another_attempt_nor_a_stranger() {
    let shop = Shop::new();
    let first = "q 'CREATE DATABASE mine'; q 'SELECT 1' -d mine; echo $PGPORT $PGDATABASE $DATABASE_URL ready; cat";
    let first = shop.script("", first).spawn();
    first.wait_for_stdout("ready");
    let said = first.stdout();
    let [_, port, fork, gate, ..] = said.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{said}");
    };
    let script = format!(
        "q 'SELECT 1'; refused q 'SELECT 1' -d {fork}; refused q 'SELECT 1' -d mine
         refused q 'SELECT 1' -p {port}; refused q 'DROP DATABASE {fork}'"
    );
    shop.script(&format!("--allow localhost:{port}"), &script)
        .run()
        .ok();
    shop.cmd("psql")
        .args(["-c", "SELECT 1", gate])
        .run()
        .fails();
    first.wait().ok();
}

#[test]
fn extended_queries_copy_tls_and_cancel_work() {
    let shop = Shop::new();
    shop.run(
        r#"q 'CREATE TABLE numbers (n int)'
           seq 200000 | q 'COPY numbers FROM STDIN'
           [ "$(q 'COPY numbers TO STDOUT' | cksum)" = "$(seq 200000 | cksum)" ]
           printf '\\set n 5\nSELECT :n + 1;\n' > "$TMPDIR/load"
           pgbench -n -M prepared -c 4 -t 20 -f "$TMPDIR/load"
           q 'COPY numbers TO STDOUT' -d sslmode=require | tail -1
           PGOPTIONS='-c work_mem=7MB' PGTZ=Asia/Tokyo q 'SHOW work_mem' -c 'SHOW TimeZone'

           env --default-signal=INT psql -Xc 'SELECT pg_sleep(80)' & sleeper=$!
           until q 'SELECT wait_event FROM pg_stat_activity' | grep -q PgSleep; do sleep 0.05; done
           kill -INT $sleeper; wait $sleeper || true"#,
    )
    .prints("actually processed: 80/80")
    .prints("200000\n7MB\nAsia/Tokyo")
    .says("canceling statement due to user request");
}

#[test]
fn broken_first_packets_get_an_error_and_the_gate_goes_on() {
    let shop = Shop::new();
    let client = r#"
import os, socket
for packet in [b'GET ', b'\0\0\0\x08\0\x02\0\0', b'\0\0\0\x0c\0\x03\0\0user']:
    with socket.create_connection((os.environ['PGHOST'], os.environ['PGPORT'])) as gate:
        gate.sendall(packet)
        print(gate.recv(200).split(b'\0M')[1].strip(b'\0').decode())
"#;
    shop.write("work/client.py", client);
    let output = shop.run("python3 client.py; q 'SELECT count(*) FROM users'");
    output
        .prints("malformed\nams: only version 3")
        .prints("malformed\n2\n");
}

#[test]
fn the_attempt_holds_no_credential_that_works_upstream() {
    let shop = Shop::new();
    let attempt = shop
        .script("--env PARENT_URL", "env; echo ready; cat")
        .spawn();
    attempt.wait_for_stdout("ready");
    let variables = attempt.stdout();
    assert!(!variables.contains(PASSWORD));
    for (pid, _) in shop.processes() {
        let arguments = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&arguments).contains(PASSWORD));
    }
    let own = variables.lines().filter_map(|line| line.split_once('='));
    let own = own.filter(|(name, _)| ["PGUSER", "PGPASSWORD", "PGDATABASE"].contains(name));
    let direct = shop.cmd("psql").words("-h db.test -c 'SELECT 1'");
    let direct = own.fold(direct, |psql, (name, value)| psql.env(name, value));
    direct.run().says("password authentication failed");
    attempt.wait().ok().never(PASSWORD);
    shop.assert_not_kept(PASSWORD);
}

#[test]
fn read_only_rests_on_privileges() {
    let shop = Shop::new();
    shop.configure("mode: read-only");
    for user in ["app", "postgres"] {
        shop.set_env("PARENT_URL", url(user, "db.test"));
        let output = shop.run(
            r#"q 'SELECT (SELECT count(*) FROM users), (SELECT body FROM notes), sum(sum) FROM totals'
               for write in 'DELETE FROM users' 'INSERT INTO notes VALUES (user)' 'TRUNCATE orders' \
                       'CREATE TABLE t ()' 'CREATE TEMP TABLE t ()' 'CREATE SCHEMA s' 'DROP TABLE orders' \
                       'SELECT wipe()' 'SELECT nextval($$users_id_seq$$)' 'CREATE DATABASE d' \
                       "SET ROLE $PGDATABASE"; do
                   refused q 'SET default_transaction_read_only = off' -c "$write" |
                       grep -Ec 'must be owner|permission denied'
               done
               refused q 'CREATE TABLE t ()' "$SHADOW_DATABASE_URL" | grep -c 'permission denied'"#,
        );
        assert_eq!(
            output.stdout,
            "2|hello|350\n".to_owned() + &"1\n".repeat(12)
        );
    }
    shop.assert_no_forks();
}
