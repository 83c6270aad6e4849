//! Making forks on an ordinary server.

use lab::postgres::{ADDRESS, PASSWORD, url};
use lab::{Running, Side, wait_until};

use crate::shop::{Shop, changes};

/// An idle session on the parent, once it has printed its process id.
pub fn parent_client(shop: &Shop) -> Running {
    let mut client = shop
        .cmd("psql")
        .args(["-XAt", &url("app", "db.test")])
        .spawn();
    client.send("SELECT 'pid ' || pg_backend_pid();\n");
    client.wait_for_stdout("pid ");
    client
}

#[test]
fn a_parent_in_use_is_forked_four_times_and_keeps_its_client() {
    let shop = Shop::new();
    let mut client = parent_client(&shop);
    let script =
        "q 'SELECT current_database(), (SELECT count(*) FROM users), sum(sum) FROM totals'";
    let attempts: Vec<_> = (0..4).map(|_| shop.script("", script).spawn()).collect();
    let finished = attempts
        .into_iter()
        .map(|a| a.wait().ok().prints("|2|350").text());
    assert_eq!(finished.collect::<std::collections::HashSet<_>>().len(), 4);

    client.send("SELECT 'pid ' || pg_backend_pid();\n");
    let pids = client.wait().ok().text();
    let (first, second) = pids.split_once('\n').unwrap();
    assert_eq!(first, second);
    assert_eq!(shop.snapshots(), "f");
    shop.assert_no_forks();
}

#[test]
fn sixteen_attempts_at_once_see_only_their_own_writes() {
    let shop = Shop::new();
    let before = shop.server.dump();
    let script = r#"q "INSERT INTO users (email) VALUES ('$AMS_ATTEMPT_ID')"; echo written; read -r _
                    q 'SELECT email FROM users WHERE id > 2'"#;
    let mut attempts: Vec<_> = (0..16).map(|_| shop.script("", script).spawn()).collect();
    for attempt in &attempts {
        attempt.wait_for_stdout("written");
    }
    for attempt in &mut attempts {
        attempt.send("\n");
    }
    for attempt in attempts {
        let output = attempt.wait().ok();
        assert_eq!(output.text(), format!("written\n{}", output.id()));
    }
    assert_eq!(shop.server.dump(), before);
    shop.assert_no_forks();
}

#[test]
fn a_pooled_url_is_forked_through_its_direct_twin() {
    let shop = Shop::new();
    let users = shop.write("srv/users.txt", format!("\"app\" \"{PASSWORD}\"\n"));
    let config = shop.write(
        "srv/pgbouncer.ini",
        format!(
            "[databases]\nshop = host={ADDRESS}\n[pgbouncer]\nlisten_addr = 198.51.100.41\n\
             listen_port = 6432\nunix_socket_dir =\npool_mode = transaction\n\
             auth_type = scram-sha-256\nauth_file = {}\n",
            users.display()
        ),
    );
    let pooler = shop.daemon(Side::Server, "pgbouncer").arg(config);
    pooler.user(65534).serve("198.51.100.41:6432");
    shop.set_env("PARENT_URL", url("app", "db-pooler.test:6432"));
    let before = shop.server.dump();

    let migration = r#"
        q 'SELECT pg_advisory_lock(7)' -c 'CREATE TABLE a ()' -c 'CREATE TABLE b ()' \
            -c 'SELECT $$held $$ || pg_advisory_unlock(7)' "$DIRECT_URL"
        for url in $(env | sed -n 's/^[A-Z_]*=postgres/postgres/p'); do
            q 'SELECT current_database()' "$url" | sed "s/$PGDATABASE/fork/"
        done | sort | xargs
        refused q 'SELECT 1' -h db.test -p 5432; refused q 'SELECT 1' -h db-pooler.test -p 6432"#;
    let output = shop
        .script("--allow db.test:* --allow db-pooler.test:*", migration)
        .run();
    let output = output.ok().prints("held true\nfork fork fork_shadow\n");
    output.denied("db.test").denied("db-pooler.test");
    assert_eq!(shop.server.dump(), before);

    // Nothing tells where the server behind a bare address is.
    shop.set_env("PARENT_URL", url("app", "198.51.100.41:6432"));
    shop.cannot_start().says("pooler").says("direct_url_env");
    shop.set_env("DIRECT", url("app", "db.test"));
    shop.configure("direct_url_env: DIRECT");
    shop.run("q 'SELECT count(*) FROM users'").prints("2");
    shop.assert_no_forks();
}

#[test]
fn a_database_that_a_migration_makes_goes_with_the_fork() {
    let shop = Shop::new();
    let replay =
        "q 'CREATE DATABASE replay'; q 'CREATE TABLE t (a int); INSERT INTO t VALUES (7)' -d replay
                  q 'SELECT current_database(), a FROM t' -d replay";
    let whole = shop
        .run(&format!("{replay}; q 'DROP DATABASE replay'"))
        .prints("replay|7");
    assert_eq!(changes(&whole.record()), [""; 0]);
    shop.assert_no_forks();

    // A template cannot be dropped as it is, and nor can a database that has a session.
    let stuck =
        "q 'ALTER DATABASE replay IS_TEMPLATE true'; echo stuck; q 'SELECT pg_sleep(80)' -d replay";
    let attempt = shop
        .script("--run-id cut", &format!("{replay}; {stuck}"))
        .spawn();
    attempt.wait_for_stdout("stuck");
    shop.ams("stop cut-a1").run().ok();
    let record = attempt.wait().record();
    assert_eq!(record["status"], "stopped");
    assert_eq!(changes(&record), [""; 0]);
    shop.assert_no_forks();
}

#[test]
fn a_superusers_extension_needs_an_idle_parent_or_a_superuser() {
    let shop = Shop::new();
    shop.server.sql("shop", "CREATE EXTENSION pageinspect");
    let before = shop.server.dump();
    let migrate = || {
        let output = shop.run(
            "q 'CREATE EXTENSION IF NOT EXISTS pageinspect; CREATE EXTENSION pgcrypto'
             q 'ALTER TABLE users ADD a int; SELECT $$super $$ || rolsuper FROM pg_roles WHERE rolname = user'
             refused q 'CREATE EXTENSION pg_buffercache'",
        );
        let output = output
            .prints("super false")
            .prints("permission denied to create extension");
        let expected = [
            "column public.users.a: created: integer",
            "extension pgcrypto: created: version",
        ];
        let changes = changes(&output.record());
        assert!(
            changes.len() == 2 && changes.iter().zip(expected).all(|(a, b)| a.starts_with(b)),
            "{changes:#?}"
        );
    };

    let client = parent_client(&shop);
    shop.cannot_start()
        .says("pageinspect")
        .says("superuser's URL")
        .says("in use");
    assert_eq!(shop.snapshots(), "");
    shop.set_env("PARENT_URL", url("postgres", "db.test"));
    migrate();

    client.wait().ok();
    shop.set_env("PARENT_URL", url("app", "db.test"));
    migrate();
    assert_eq!(shop.server.dump(), before);
    shop.assert_no_forks();
}

#[test]
fn the_snapshot_has_an_age_and_can_be_refreshed_and_cleared() {
    let shop = Shop::new();
    let count = "q 'SELECT count(*) || $$ users$$ FROM users'";
    assert!(shop.ams("db status --json").run().ok().json().is_null());
    shop.run(count).prints("2 users").says("snapshot that is");
    shop.server
        .sql("shop", "INSERT INTO users (email) VALUES ('c')");
    shop.run(count).prints("2 users");
    let first = shop.ams("db status --json").run().ok().json();
    assert!(
        first["age_seconds"].is_u64() && first["parent"] == "shop",
        "{first}"
    );

    let second = shop.ams("db refresh --json").run().ok().json();
    assert_ne!(first["name"], second["name"]);
    shop.run(count).prints("3 users");
    shop.server
        .sql("shop", "INSERT INTO users (email) VALUES ('d')");
    shop.configure("snapshot_max_age: 1ms");
    shop.run(count).prints("4 users");
    assert_eq!(shop.snapshots(), "f");

    shop.ams("db clear").run().ok();
    assert_eq!(shop.snapshots(), "");
}

#[test]
fn clearing_waits_for_whoever_is_taking_a_snapshot() {
    let shop = Shop::new();
    shop.ams("db refresh").run().ok();
    let mut taker = shop
        .cmd("psql")
        .args(["-XAt", &url("app", "db.test").replace("/shop", "/postgres")])
        .spawn();
    taker.send(
        "SELECT 'held', pg_advisory_lock(('x' || encode(sha256(left(datname, -8)::bytea), 'hex'))::bit(64)::int8)
         FROM pg_database WHERE datname LIKE 'ams_snapshot%';\n",
    );
    taker.wait_for_stdout("held");
    let clear = shop.ams("db clear").spawn();
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    wait_until("it waits", || shop.server.sql("postgres", waiting) == "1");
    taker.wait().ok();
    clear.wait().ok();
    assert_eq!(shop.snapshots(), "");
}

#[test]
fn the_fork_is_the_attempts_own_and_has_the_parents_settings() {
    let shop = Shop::new();
    shop.server.sql(
        "shop",
        r#"ALTER DATABASE shop SET search_path = "Bill'ing", public;
           ALTER DATABASE shop SET log_statement = none"#,
    );
    shop.run(
        r#"q 'SHOW search_path'
           q 'CREATE SEQUENCE public.s OWNED BY users.mood; ALTER TYPE mood ADD VALUE $$calm$$'
           q 'SELECT convert_from(lo_get(oid), $$UTF8$$) FROM pg_largeobject_metadata'
           q 'DROP TYPE pair, span; DROP DOMAIN cents CASCADE; DROP ROUTINE wipe, total(int); DROP TABLE rest'
           q "DROP DATABASE $PGDATABASE" -c "CREATE DATABASE $PGDATABASE" -d postgres
           q 'SELECT count(*) || $$ tables$$ FROM pg_stat_user_tables'"#,
    )
    .prints("\"Bill'ing\", public\nblob\n0 tables")
    .says("the fork lacks the setting log_statement (permission denied");
    shop.assert_no_forks();
}

#[test]
fn nothing_is_forked_without_a_policy_or_with_no_db() {
    let shop = Shop::new();
    let script = "echo url=$DATABASE_URL$PGHOST$PARENT_URL.";
    let wire = shop.wire();
    let reach = format!("{script}; refused q 'SELECT 1' -h db.test");
    let output = shop.script("--no-db --allow db.test:5432", &reach).run();
    output.ok().prints("url=.").says("protected database");
    shop.script("--no-db", script)
        .env_remove("PARENT_URL")
        .run()
        .ok();
    shop.policy("version: 1");
    shop.run(script).prints("url=.");
    wire.assert_silent(&[ADDRESS]);
}
