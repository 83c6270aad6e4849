//! What a review says of exposed, narrowed and changed rows.

use lab::Output;
use serde_json::json;

use crate::shop::{Shop, changes};

/// As a data API has it: two roles for strangers, which get every new table.
fn with_strangers() -> Shop {
    let shop = Shop::new();
    shop.server.sql(
        "shop",
        "CREATE ROLE anon; CREATE ROLE authenticated;
         ALTER DEFAULT PRIVILEGES FOR ROLE app IN SCHEMA public GRANT ALL ON TABLES TO anon, authenticated;
         GRANT SELECT (id) ON users TO anon; GRANT SELECT ON orders TO anon;",
    );
    shop
}

fn run(shop: &Shop, statements: &str) -> Output {
    shop.run(&format!(
        "touch $AMS_ATTEMPT_ID; psql -Xq -v ON_ERROR_STOP=1 <<'END'\n{statements}\nEND"
    ))
}

fn findings(output: &Output) -> Vec<String> {
    let record = output.record();
    let line = |finding: &serde_json::Value| {
        ["kind", "object", "message"]
            .map(|key| finding[key].as_str().unwrap())
            .join(": ")
    };
    record["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn a_new_table_that_default_privileges_open_is_a_finding_everywhere() {
    let shop = with_strangers();
    shop.repo();
    let finding = "table public.todos: anon and authenticated can read and write it, and it has no row security";
    let output = run(&shop, "CREATE TABLE todos (body text)").says(finding);
    assert_eq!(findings(&output), [format!("open_table: {finding}")]);
    shop.ams("continue -- touch more").run().ok().says(finding);
    shop.ams("show").run().ok().prints(finding);
    shop.ams("report --output ../report.html").run().ok();
    assert!(shop.read("report.html").contains(finding));
    shop.ams("merge").run().exits(1).says(finding);
    shop.ams("merge --approve-schema").run().ok();
}

#[test]
fn each_way_around_row_security_is_a_finding() {
    let shop = with_strangers();
    let output = run(
        &shop,
        "CREATE POLICY everyone ON notes FOR SELECT USING (true);
         CREATE POLICY sly ON notes FOR DELETE TO authenticated USING (author = 'x' OR 1 = 1);
         CREATE SCHEMA hidden; CREATE VIEW hidden.inner AS SELECT * FROM notes;
         CREATE MATERIALIZED VIEW copied AS SELECT * FROM hidden.inner; REVOKE ALL ON copied FROM authenticated;
         CREATE FUNCTION peek() RETURNS SETOF notes SECURITY DEFINER LANGUAGE sql AS 'SELECT * FROM public.notes';
         GRANT SELECT (email) ON users TO anon;
         ALTER TABLE users ALTER email TYPE varchar(5) USING left(email, 5);",
    );
    assert_eq!(
        findings(&output),
        [
            "open_table: table public.users: anon can read it, and it has no row security",
            "open_policy: policy everyone on public.notes: it is always true, so PUBLIC can read any row that a grant allows",
            "open_policy: policy sly on public.notes: it is always true, so authenticated can write any row that a grant allows",
            "open_view: materialized view public.copied: anon can read public.notes through it, without row security",
            "open_function: function public.peek(): PUBLIC can call it, and it runs with its owner's rights",
            "lossy_type: column public.users.email: character varying(5) cannot hold every value of text",
        ]
    );
    assert!(changes(&output.record())[0].starts_with("!column public.users.email: altered"));
}

#[test]
fn guarded_and_older_objects_are_no_findings() {
    let shop = with_strangers();
    let output = run(
        &shop,
        "CREATE TABLE todos (author text); ALTER TABLE todos ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON todos USING (author = current_user);
         CREATE POLICY staff ON todos TO app USING (true);
         CREATE VIEW mine WITH (security_invoker) AS SELECT * FROM todos;
         CREATE SCHEMA hidden; CREATE TABLE hidden.t (); GRANT ALL ON hidden.t TO anon;
         CREATE FUNCTION shut() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT 1';
         REVOKE ALL ON FUNCTION shut FROM PUBLIC;
         CREATE FUNCTION on_row() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
         ALTER TABLE orders RENAME TO sales; ALTER TYPE mood RENAME TO feeling; ALTER TABLE users ALTER id TYPE bigint;",
    );
    assert_eq!(findings(&output), [""; 0]);
}

#[test]
fn changed_rows_are_counted_along_a_chain_and_spoil_the_verdict() {
    let shop = Shop::new();
    shop.repo();
    shop.server.sql(
        "shop",
        "INSERT INTO orders (total) SELECT 1 FROM generate_series(3, 16000)",
    );
    run(
        &shop,
        "DELETE FROM orders; INSERT INTO users (email) VALUES ('c')",
    )
    .says("rows: public.orders (16,000 deleted)");
    shop.ams("continue -- psql -c")
        .arg("UPDATE users SET mood = 'glad'")
        .run()
        .ok();
    assert_eq!(
        shop.ams("show --json").run().json()["data_changes"],
        json!([
            {"table": "public.orders", "inserted": 0, "updated": 0, "deleted": 16000},
            {"table": "public.users", "inserted": 1, "updated": 2, "deleted": 0},
        ])
    );
    shop.ams("report --output ../report.html").run().ok();
    assert!(
        shop.read("report.html")
            .contains("It changed rows of public.orders (16,000 deleted)")
    );
}

#[test]
fn a_review_is_grouped_by_table_and_shows_a_functions_text_as_text() {
    let shop = Shop::new();
    shop.repo();
    run(
        &shop,
        "ALTER TABLE users ADD age int; CREATE INDEX by_age ON users (age); ALTER TABLE orders DROP user_id CASCADE;
         CREATE FUNCTION one() RETURNS int LANGUAGE sql AS $$SELECT 1 -- <script>\x1b[2J ghp_hunter2hunter2hunter2\n$$;",
    );
    let refused = shop
        .ams("merge")
        .run()
        .exits(1)
        .never("\x1b[2J")
        .never("hunter2")
        .says("| AS $function$SELECT 1");
    let at = |text| refused.stderr.find(text).unwrap();
    assert!(
        [
            " public.orders\n",
            "orders.user_id",
            "  public.users\n",
            "users.age",
            "by_age",
            "other objects"
        ]
        .map(at)
        .is_sorted(),
        "{refused}"
    );
    shop.ams("report --output ../report.html").run().ok();
    assert!(
        shop.read("report.html")
            .contains("SELECT 1 -- &lt;script&gt;")
    );
}

#[test]
fn an_old_policy_is_a_finding_once_it_takes_effect_and_a_narrowing_is_none() {
    let shop = with_strangers();
    shop.server.sql(
        "shop",
        "SET ROLE app; CREATE POLICY everyone ON notes USING (true);
         CREATE TABLE fenced (a int); ALTER TABLE fenced ENABLE ROW LEVEL SECURITY;
         CREATE POLICY everyone ON fenced FOR SELECT TO anon USING (true);
         CREATE POLICY fence ON fenced AS RESTRICTIVE USING (a > 0);
         CREATE VIEW shown AS SELECT * FROM fenced;
         RESET ROLE; CREATE FOREIGN DATA WRAPPER bare; CREATE SERVER far FOREIGN DATA WRAPPER bare;
         CREATE FOREIGN TABLE remote (a int) SERVER far; CREATE VIEW near AS TABLE remote; GRANT ALL ON remote, near TO anon",
    );
    shop.server.sql("postgres", "ALTER ROLE app SUPERUSER");
    let narrowing = "
        REVOKE SELECT ON orders FROM anon; GRANT SELECT (id) ON orders TO anon; ALTER TABLE fenced RENAME TO walled;
        DROP POLICY everyone ON notes; CREATE POLICY everyone ON notes FOR SELECT USING (true);
        CREATE POLICY both_of ON walled FOR DELETE USING (a = 1 AND (a = 2 OR true OR a = 3));
        CREATE VIEW mine WITH (security_invoker) AS TABLE notes; CREATE VIEW outer_one AS TABLE mine;";
    assert_eq!(findings(&run(&shop, narrowing)), [""; 0]);
    let found = findings(&run(
        &shop,
        "GRANT SELECT ON notes TO anon; DROP POLICY fence ON fenced",
    ));
    assert_eq!(found, ["fenced", "notes"].map(|table| format!("open_policy: policy everyone on public.{table}: it is always true, so anon can read any row that a grant allows")));
}
