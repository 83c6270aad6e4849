//! The parent is closed to an attempt that knows its URL, whatever the rules allow.

use lab::Side;
use lab::postgres::{ADDRESS, url};

use crate::shop::Shop;

#[test]
fn the_parent_is_closed_by_name_address_pooler_and_alias() {
    let shop = Shop::new();
    shop.name("nickname.test", &[ADDRESS]);
    shop.name("replica.test", &["198.51.100.42"]);
    shop.configure("aliases: ['replica.test:5432']");
    let [pooler, replica, neighbour] = [
        "198.51.100.41:6432",
        "198.51.100.42:5432",
        "198.51.100.40:8080",
    ]
    .map(|address| shop.tcp(Side::Server, address));
    let logins = || {
        shop.server.sql(
            "postgres",
            "SELECT sessions FROM pg_stat_database WHERE datname = 'shop'",
        )
    };
    shop.ams("db refresh").run().ok();
    let before = logins();

    let hosts = [
        "db.test",
        ADDRESS,
        "[::ffff:198.51.100.40]",
        "nickname.test",
        "db-pooler.test:6432",
        "198.51.100.41:6432",
        "replica.test",
    ];
    let tries = hosts.map(|host| format!("refused q 'SELECT 1' '{}'\n", url("app", host)));
    let script = "export PGPORT=5432\n".to_owned()
        + &tries.concat()
        + "python3 -c 'import socket; s = socket.create_connection((\"db.test\", 8080)); s.send(b\"x\"); s.recv(1)'";
    let rules = "--allow db.test:* --allow db-pooler.test:* --allow nickname.test:* --allow replica.test:* --allow 198.51.100.0/24:*";
    for options in [rules, "--permissive"] {
        let record = shop.script(options, &script).run().ok().record();
        let denied = record["denied"].as_array().unwrap();
        assert!(denied.len() >= 3, "{record}");
        for reason in denied
            .iter()
            .map(|denial| denial["reason"].as_str().unwrap())
        {
            assert!(
                reason.contains("protected database") && reason.contains("DATABASE_URL"),
                "{record}"
            );
        }
    }
    assert_eq!(
        [&pooler, &replica, &neighbour].map(|l| l.arrivals()),
        [0, 0, 2]
    );
    assert_eq!(logins(), before);
}

#[test]
fn the_server_does_not_reach_the_parent_on_the_attempts_behalf() {
    let shop = Shop::new();
    let parent = url("app", "db.test");
    shop.server.sql(
        "shop",
        &format!(
            "CREATE EXTENSION dblink; CREATE EXTENSION postgres_fdw;
             CREATE SERVER home FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host 'db.test', dbname 'shop');
             CREATE USER MAPPING FOR PUBLIC SERVER home OPTIONS (user 'app', password '{}');
             GRANT USAGE ON FOREIGN SERVER home TO PUBLIC;
             CREATE FOREIGN TABLE remote (total int) SERVER home OPTIONS (table_name 'orders');
             ALTER TABLE remote OWNER TO app",
            lab::postgres::PASSWORD
        ),
    );
    let by_link = format!("SELECT dblink_exec($${parent}$$, $$DELETE FROM orders WHERE false$$)");
    shop.server
        .sql("shop", &format!("SET ROLE app; {by_link}; TABLE remote"));
    let before = shop.server.dump();
    shop.cannot_start().says("could reach other databases");

    shop.set_env("PARENT_URL", url("postgres", "db.test"));
    shop.run(&format!(
        "refused q '{by_link}'; refused q 'DELETE FROM remote'
         refused q 'CREATE USER MAPPING FOR CURRENT_USER SERVER home'"
    ))
    .prints("permission denied for function dblink_exec")
    .prints("user mapping not found");
    assert_eq!(shop.server.dump(), before);
    shop.assert_no_forks();
}
