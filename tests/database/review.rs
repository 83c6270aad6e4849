//! Schema changes in the record, and the merge that they hold up.

use crate::shop::{Shop, changes};

fn changes_of(shop: &Shop, statements: &str) -> Vec<String> {
    let script = format!("psql -Xq -v ON_ERROR_STOP=1 <<'END'\n{statements}\nEND");
    changes(&shop.run(&script).record())
}

#[test]
fn additions_are_recorded_and_are_not_destructive() {
    let shop = Shop::new();
    let statements = "
        CREATE TABLE tags (name text); ALTER TABLE tags ENABLE ROW LEVEL SECURITY;
        CREATE POLICY open ON tags FOR SELECT USING (true);
        ALTER TABLE users ADD age int DEFAULT 0, ADD CONSTRAINT adult CHECK (age >= 0);
        ALTER TABLE users RENAME mood TO feeling; CREATE INDEX by_age ON users (age);
        GRANT SELECT ON users TO app; REVOKE INSERT ON notes FROM PUBLIC;
        ALTER TYPE mood ADD VALUE 'calm';
        CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1';";
    let mut found = changes_of(&shop, statements);
    assert!(
        found
            .remove(4)
            .starts_with("function public.one(): created: body "),
        "{found:#?}"
    );
    assert_eq!(
        found,
        [
            "column public.tags.name: created: text",
            "column public.users.age: created: integer default 0",
            "column public.users.feeling: renamed from public.users.mood",
            "constraint adult on public.users: created: CHECK ((age >= 0))",
            "grant on table public.notes to PUBLIC: revoked: INSERT",
            "grant on table public.users to app: granted: SELECT",
            "index public.by_age: created: ON public.users USING btree (age)",
            "policy open on public.tags: created: permissive for select to PUBLIC using true",
            "row security on public.tags: enabled",
            "table public.tags: created",
            "type public.mood: altered: 'glad', 'sad' -> 'glad', 'sad', 'calm'",
        ]
    );
}

#[test]
fn drops_truncations_and_weaker_row_security_are_destructive() {
    let shop = Shop::new();
    let destructive = |statements| {
        let all = changes_of(&shop, statements);
        let only = all.iter().filter_map(|change| change.strip_prefix('!'));
        only.map(|change| {
            change
                .splitn(3, ": ")
                .take(2)
                .collect::<Vec<_>>()
                .join(": ")
        })
        .collect::<Vec<_>>()
    };
    assert_eq!(
        destructive(
            r#"DROP INDEX orders_by_user; DROP FUNCTION wipe; DROP TABLE "Bill'ing".rest;
               ALTER TABLE users DROP mood; ALTER TABLE users ADD mood mood;
               TRUNCATE orders; INSERT INTO orders (total) VALUES (1); ALTER TABLE orders ADD a int;
               TRUNCATE notes; ALTER TABLE notes DISABLE ROW LEVEL SECURITY;
               ALTER POLICY own ON notes USING (true); CREATE POLICY more ON notes USING (true);"#
        ),
        [
            "column public.users.mood: dropped and created again",
            "function public.wipe(): dropped",
            "index public.orders_by_user: dropped",
            "policy more on public.notes: created",
            "policy own on public.notes: altered",
            "row security on public.notes: disabled",
            "table \"Bill'ing\".rest: dropped",
            "table public.notes: truncated",
            "table public.orders: truncated",
        ]
    );
    // These also give tables new files, or empty ones.
    let harmless = "ALTER TABLE users ALTER id TYPE bigint; VACUUM FULL orders; DELETE FROM notes; VACUUM notes;
                    CREATE POLICY fewer ON notes AS RESTRICTIVE USING (false); CREATE TEMP TABLE t ();";
    assert_eq!(destructive(harmless), [""; 0]);
}

#[test]
fn an_attempt_cannot_hide_its_changes() {
    let shop = Shop::new();
    let disguise = "
        DROP VIEW totals; CREATE VIEW pg_class AS SELECT * FROM pg_catalog.pg_class WHERE false;
        ALTER ROLE CURRENT_USER SET search_path = public, pg_catalog;
        ALTER ROLE CURRENT_USER SET statement_timeout = 1; ALTER ROLE CURRENT_USER PASSWORD 'mine';";
    assert!(changes_of(&shop, disguise).contains(&"!view public.totals: dropped".to_owned()));

    let lock_out = r#"q "ALTER DATABASE $PGDATABASE ALLOW_CONNECTIONS false" -d postgres"#;
    assert!(changes(&shop.run(lock_out).record())[0].starts_with("!database: not compared"));
    let drop = shop.run(r#"q "DROP DATABASE $PGDATABASE" -d postgres"#);
    assert_eq!(changes(&drop.record()), ["!database: dropped"]);
    shop.assert_no_forks();
}

#[test]
fn a_merge_needs_approval_under_review_and_is_refused_under_deny() {
    let shop = Shop::new();
    shop.repo();
    let before = shop.server.dump();
    let migrate = |file: &str| {
        shop.run(&format!("q 'DROP VIEW totals'; echo > {file}"))
            .id()
    };
    let merge = |id: &str, flag: &str| shop.sh(&format!("ams merge {id} {flag} 2>&1")).run();

    let id = migrate("reviewed");
    merge(&id, "")
        .exits(1)
        .prints("public.totals")
        .prints("--approve-schema");
    assert!(!shop.path("work/reviewed").exists());
    merge(&id, "--approve-schema").ok();
    merge(&shop.run("q 'DELETE FROM orders'; echo > rows").id(), "").ok();

    shop.configure("schema_changes: deny");
    merge(&migrate("denied"), "--approve-schema").exits(1);
    shop.configure("schema_changes: allow");
    merge(&migrate("allowed"), "").ok();
    let merged =
        ["reviewed", "rows", "denied", "allowed"].map(|file| shop.work().join(file).exists());
    assert_eq!(merged, [true, true, false, true]);
    assert_eq!(shop.server.dump(), before);
}

#[test]
fn a_kept_fork_outlives_gc_and_goes_with_the_merge_or_the_discard() {
    let shop = Shop::new();
    shop.repo();
    shop.configure("keep_until_merge: true");
    for settle in ["merge", "discard"] {
        let output = shop.run(&format!(
            "q 'DELETE FROM orders'; echo > {settle}; echo $PGDATABASE"
        ));
        let output = output.says("stays until");
        shop.ams("gc").run().ok();
        assert_eq!(
            shop.server
                .sql(&output.text(), "SELECT count(*) FROM orders"),
            "0"
        );
        shop.ams(settle).arg(output.id()).run().ok();
        shop.assert_no_forks();
    }
}
