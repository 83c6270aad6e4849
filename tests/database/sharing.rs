//! What keeps a parent safe around its forks: its connections, its password, and forks that expire.

use lab::postgres::{self, PASSWORD};

use crate::shop::Shop;

#[test]
fn attempts_leave_the_parent_a_fifth_of_its_connections() {
    let shop = Shop::new();
    let most: usize = shop
        .server
        .sql("postgres", "SHOW max_connections")
        .parse()
        .unwrap();
    let script = format!(
        "python3 -c \"
import os, socket, sys
kept = []
for _ in range({most}):
    kept.append(socket.create_connection((os.environ['PGHOST'], int(os.environ['PGPORT']))))
    kept[-1].sendall(bytes([0, 0, 0, 9, 0, 3, 0, 0, 0]))
print([answer for one in kept if (answer := one.recv(999))[:1] == b'E'][-1], 'ready', flush=True)
sys.stdin.read()\""
    );
    let greedy = shop.script("", &script).spawn();
    greedy.wait_for_stdout("ready");
    let query = "SELECT count(*) FROM pg_stat_activity WHERE starts_with(usename, 'ams_')";
    let taken: usize = shop.server.sql("postgres", query).parse().unwrap();
    assert!(
        (most / 2..=most * 4 / 5).contains(&taken),
        "{taken} of {most}"
    );
    shop.run("q 'SELECT 1'");
    greedy.wait().ok().prints("C53300").prints("leave a fifth");
}

#[test]
fn no_variable_passes_the_parents_password_and_variables_lead_to_the_fork() {
    let shop = Shop::new();
    shop.set_env(
        "POSTGRES_URL",
        postgres::url("app", "db.test").replacen("://", "+asyncpg://", 1),
    );
    shop.set_env(
        "JDBC_URL",
        format!(
            "jdbc:postgresql://db-pooler.test/shop?password=%{:x}{}",
            PASSWORD.as_bytes()[0],
            &PASSWORD[1..]
        ),
    );
    shop.set_env("DB_PASSWORD", PASSWORD);
    shop.set_env("OTHER_URL", "postgres://me:other@elsewhere.test/a");
    shop.policy("database: {url_env: PARENT_URL}\nenv: {pass: [POSTGRES_URL, JDBC_URL, DB_PASSWORD, OTHER_URL]}");
    shop.run("env")
        .prints("elsewhere.test")
        .says("JDBC_URL holds the parent database's password");
    shop.configure("variables: {POSTGRES_URL: '{url}', DSN: 'host={host} port={port} dbname={name} user={user} password={password}'}");
    shop.run(r#"q 'TABLE users' "$POSTGRES_URL"; q 'TABLE notes' "$DSN""#)
        .prints("ann@example.com")
        .prints("hello");
    shop.configure("variables: {DSN: '{hots}'}");
    shop.cannot_start().says("{hots} is not known");
}

#[test]
fn any_gc_removes_a_fork_that_has_expired_and_no_other() {
    let shop = Shop::new();
    let lost = |keys| {
        shop.configure(keys);
        let state = shop.mkdir("lost");
        shop.script("", "true")
            .env("AMS_STATE_DIR", &state)
            .env("AMS_TEST_DIE_AT", "database-ready")
            .run()
            .says("was killed");
        // As when its container is removed.
        shop.ams("gc")
            .env("AMS_STATE_DIR", &state)
            .env_remove("PARENT_URL")
            .run();
        std::fs::remove_dir_all(state).unwrap();
    };
    lost("");
    lost("expires_after: 1h");
    let forks = |condition| {
        shop.server.sql(
            "postgres",
            &format!("SELECT count(*) FROM pg_roles WHERE rolname LIKE 'ams%' AND {condition}"),
        )
    };
    shop.server.sql(
        "postgres",
        r"SELECT format('ALTER ROLE %I VALID UNTIL ''yesterday''', rolname) FROM pg_roles
          WHERE rolname LIKE 'ams%' AND rolvaliduntil < now() + '2 hours' \gexec",
    );
    shop.ams("gc").run().ok().prints("expired database fork");
    assert_eq!(
        [forks("true"), forks("rolvaliduntil > now() + '6 days'")],
        ["1", "1"]
    );
}

#[test]
fn without_a_fork_ams_advises_one_and_an_open_database_is_a_warning() {
    let shop = Shop::new();
    shop.policy("{}");
    let script = format!(
        "psql {} -c 'DELETE FROM orders'",
        postgres::url("app", postgres::ADDRESS)
    );
    let refused = shop.attempt("", &script).run().fails();
    assert!(
        refused.stderr.find("`database` section").unwrap()
            < refused.stderr.find("--allow").unwrap()
    );
    shop.attempt(&format!("--allow {}:5432", postgres::ADDRESS), &script)
        .run()
        .ok()
        .says("may change a real database");
    shop.ams("report --output ../report.html").run().ok();
    assert!(
        shop.read("report.html")
            .contains("It reached a real database")
    );
}

#[test]
fn a_tenants_snapshot_can_be_refreshed() {
    let shop = Shop::new();
    shop.set_env("TOKEN", "0123456789abcdef0123456789abcdef");
    shop.policy(
        "server: {tenants: {acme: {token_env: TOKEN, policy: {database: {url_env: PARENT_URL}}}}}",
    );
    shop.ams("db refresh")
        .run()
        .fails()
        .says("no database section");
    shop.ams("db refresh --tenant acme")
        .run()
        .ok()
        .prints("ams_snapshot");
    shop.ams("db clear --tenant acme")
        .run()
        .ok()
        .prints("Dropped");
}

#[test]
fn a_client_may_begin_with_tls() {
    let shop = Shop::new();
    let client = "
import os, socket, ssl
context = ssl._create_unverified_context()
context.set_alpn_protocols(['postgresql'])
gate = context.wrap_socket(socket.create_connection((os.environ['PGHOST'], int(os.environ['PGPORT']))))
gate.sendall(bytes([0, 0, 0, 9, 0, 3, 0, 0, 0]))
print(gate.selected_alpn_protocol(), gate.recv(1))";
    shop.run(&format!("python3 -c \"{client}\""))
        .prints("postgresql b'R'");
}
