//! The forks of a merge's checks, and the rehearsal of its migrations.

use lab::postgres::PASSWORD;

use crate::shop::Shop;

const MIGRATE: &str = "migrate: 'cat *.sql | psql -Xq -v ON_ERROR_STOP=1'";

#[test]
fn a_migration_that_the_attempt_never_ran_is_rehearsed_and_judged() {
    let shop = Shop::new();
    shop.repo();
    let before = shop.server.dump();
    shop.configure(&format!("schema_changes: deny, {MIGRATE}"));
    shop.run("echo 'DROP TABLE notes; DELETE FROM orders;' > 1.sql");
    // The attempt's own gates hold too.
    shop.configure("");
    shop.ams("merge --approve-schema")
        .run()
        .exits(1)
        .says("table public.notes: dropped")
        .says("`deny`");

    shop.configure("migrate: 'true'");
    shop.run("touch file");
    shop.ams("merge").run().exits(1).says("never connected");
    shop.configure(MIGRATE);
    shop.run("echo 'DROP TABLE missing;' > 1.sql");
    shop.ams("merge")
        .run()
        .exits(1)
        .says("database.migrate failed");
    shop.run("q 'DROP VIEW totals'; echo 'DROP TABLE notes; DELETE FROM orders;' > 1.sql");
    shop.ams("merge")
        .run()
        .exits(1)
        .says("view public.totals: dropped")
        .says("table public.notes: dropped")
        .says("public.orders (2 deleted)");
    shop.ams("merge --approve-schema")
        .env_remove("PARENT_URL")
        .run()
        .fails()
        .says("cannot fork the database");
    assert!(!shop.path("work/1.sql").exists());
    shop.ams("merge --approve-schema").run().ok();
    shop.assert_no_forks();
    assert_eq!(shop.server.dump(), before);
}

#[test]
fn each_check_has_a_fresh_migrated_fork_and_no_credential() {
    let shop = Shop::new();
    shop.repo();
    let check = r#"env; psql -XAtc "INSERT INTO tags SELECT count(*) FROM orders" -c "SELECT 'tags ' || sum(n) FROM tags" | grep 'tags 2'"#;
    shop.policy(&format!(
        "database: {{url_env: PARENT_URL, schema_changes: allow, keep_until_merge: true, {MIGRATE}}}\nworkspace: {{validate: {check:?}, health: {check:?}}}"
    ));
    shop.run("q 'DELETE FROM orders'; echo 'CREATE TABLE tags (n int); GRANT SELECT ON tags TO PUBLIC' > 1.sql");
    shop.ams("merge")
        .run()
        .ok()
        .never(PASSWORD)
        .says("finding: table public.tags");
    shop.assert_no_forks();
}

#[test]
fn a_check_runs_without_a_fork_that_cannot_be_made_and_gc_removes_a_killed_merges() {
    let shop = Shop::new();
    shop.repo();
    shop.policy("database: {url_env: PARENT_URL}\nworkspace: {validate: 'true'}");
    shop.run("touch file");
    shop.ams("merge")
        .env("AMS_TEST_DIE_AT", "database-ready")
        .run()
        .exits(-9);
    shop.ams("gc").run().ok().prints("the database fork");
    shop.assert_no_forks();
    shop.ams("merge")
        .env_remove("PARENT_URL")
        .run()
        .ok()
        .says("runs without a database");
}
