//! `mask` and `empty`, under each PostgreSQL provider.

use crate::cloud::Cloud;
use crate::shop::Shop;

const MASKS: &str = r#"mask: {public.users.email: "'user' || id || '@example.org'", visits.address: 'NULL'}, empty: [notes]"#;
const REAL: [&str; 3] = ["ann@example.com", "hello-real", "street-real"];

fn with_copies(shop: Shop) -> Shop {
    let shop = shop.filled();
    shop.server.sql("shop", "
        SET ROLE app; UPDATE notes SET body = 'hello-real';
        CREATE MATERIALIZED VIEW mailing AS SELECT email FROM users;
        ALTER TABLE users ADD lowered text GENERATED ALWAYS AS (lower(email)) STORED;
        CREATE TABLE visits (n int, address text) PARTITION BY LIST (n); CREATE TABLE all_visits PARTITION OF visits DEFAULT;
        INSERT INTO visits SELECT 1, 'street-real' FROM generate_series(1, 50); ANALYZE");
    shop
}

fn hides_all(shop: &Shop) {
    let script = r#"q 'SELECT * FROM pg_stats WHERE schemaname = $$public$$'; q 'TABLE mailing'; pg_dump; q 'SELECT count(*) || $$ visits$$ FROM visits'
                    q "SELECT query FROM pg_stat_activity"; q "INSERT INTO users (email) VALUES ('c') RETURNING 'next ' || id""#;
    let before = shop.server.dump();
    let mut output = shop
        .run(script)
        .prints("user1@example.org")
        .prints("50 visits")
        .prints("next 3")
        .never("real rows");
    for value in REAL {
        output = output.never(value);
        shop.assert_not_kept(value);
    }
    assert_eq!(shop.server.dump(), before);
}

fn refuses_bad_masks(shop: &Shop, configure: impl Fn(&str)) {
    for (keys, cause) in [
        ("mask: {users.emial: 'NULL'}", "users.emial"),
        ("mask: {users.lowered: 'NULL'}", "no such stored column"),
        ("mask: {users.email: 'nothing('}", "syntax error"),
        ("mask: {users.email: 'email::int'}", "SQLSTATE 22P02"),
        ("mask: {users.email: 'NULL'}", "not-null"),
        (r#"mask: {users.email: "'same'"}"#, "unique index"),
        ("mask: {users.id: 'id + 10'}", "foreign key"),
        ("empty: [nothing]", "no such table"),
        ("empty: [users]", "public.orders would refer"),
    ] {
        configure(keys);
        shop.cannot_start().says(cause).never(REAL[0]);
    }
}

#[test]
fn no_real_value_reaches_a_local_fork_or_stays_in_the_state_directory() {
    for shop in [Shop::local(), Shop::local_18()].map(with_copies) {
        shop.ams("db refresh").run().ok();
        shop.configure(MASKS);
        hides_all(&shop);
        shop.configure("empty: ['*']");
        assert_eq!(
            shop.run(
                "q 'SELECT count(*) FROM users; SELECT count(*) FROM pg_largeobject_metadata'"
            )
            .text(),
            "0\n0"
        );
    }
}

#[test]
fn a_bad_mask_stops_a_local_fork_and_a_new_mask_ends_a_chains_unmasked_one() {
    let shop = with_copies(Shop::local());
    refuses_bad_masks(&shop, |keys| shop.configure(keys));
    shop.repo();
    shop.configure("");
    shop.run("q 'TABLE users'").prints(REAL[0]);
    shop.configure(MASKS);
    shop.go_on("", "TABLE users")
        .ok()
        .never(REAL[0])
        .says("masks have changed");
}

#[test]
fn masked_and_unmasked_snapshots_of_one_server_are_kept_apart() {
    let shop = with_copies(Shop::empty());
    shop.repo();
    shop.configure("keep_until_merge: true");
    shop.run("q 'TABLE users'")
        .prints(REAL[0])
        .says("real rows");
    shop.configure(&format!("keep_until_merge: true, {MASKS}"));
    shop.go_on("", "TABLE users").ok().never(REAL[0]);
    shop.ams("gc --older-than 0s").run().ok();
    assert_eq!(shop.snapshots(), "f\nf");
    refuses_bad_masks(&shop, |keys| shop.configure(keys));
    assert_eq!(shop.snapshots(), "f\nf");
}

#[test]
fn no_real_value_reaches_a_fork_beside_the_parent_or_a_neon_branch() {
    let shop = with_copies(Shop::empty());
    shop.configure(MASKS);
    hides_all(&shop);
    shop.ams("db clear").run().ok();
    let cloud = Cloud::start(&shop);
    Cloud::configure(&shop, MASKS);
    hides_all(&shop);
    Cloud::configure(&shop, "mask: {users.emial: 'NULL'}");
    shop.cannot_start().says("users.emial");
    assert_eq!(cloud.branch_names(), ["main"]);
}
