//! The app's roles, and the row security that depends on them.

use lab::postgres::{ADDRESS, PASSWORD};

use crate::shop::{Shop, changes};

/// What `anon` and two users can do, and who owns what.
const SUITE: &str = r#"
    as() { psql -XAt -U authenticator -c "BEGIN; SET LOCAL ROLE $1; SET LOCAL request.jwt.claims = '{\"sub\": \"$2\"}'" -c "$3" -c ROLLBACK 2>&1; }
    for who in 'anon nobody' 'authenticated ann' 'authenticated bo' 'service_role nobody' 'auth_admin nobody'; do
        echo "$who"
        as $who 'SELECT body FROM posts ORDER BY 1'
        as $who "UPDATE posts SET body = ''"
        as $who "INSERT INTO posts VALUES ('ann', 'new', false)"
        as $who 'TABLE auth.users'
    done
    psql -XAt -U app -c '\dp *.posts' -c '\dt auth.*' -c '\ddp' -c '\drds' -c '\du a[pnu]*' -c '\l shop'"#;

fn supabase(shop: Shop) -> Shop {
    shop.server.sql("shop", include_str!("supabase.sql"));
    shop.server.sql(
        "shop",
        &format!("ALTER ROLE authenticator PASSWORD '{PASSWORD}'"),
    );
    shop
}

#[test]
fn row_security_gives_the_same_results_on_a_local_fork_as_on_its_parent() {
    for shop in [Shop::local(), Shop::local_18()].map(supabase) {
        let on_parent = shop
            .sh(SUITE)
            .env("PGHOST", ADDRESS)
            .env("PGDATABASE", "shop")
            .env("PGPASSWORD", PASSWORD)
            .run()
            .ok();
        let on_parent = on_parent
            .prints("ann private\nann public\n")
            .prints("ann public\nbo private\n")
            .prints("violates row-level security");
        assert_eq!(
            shop.attempt("", SUITE)
                .run()
                .ok()
                .never("the fork lacks")
                .stdout,
            on_parent.stdout
        );

        let script = "q 'CREATE TABLE drafts (body text); CREATE ROLE editor; CREATE POLICY everyone ON posts TO anon USING (true)'
                      q 'CREATE FUNCTION f() RETURNS int SECURITY DEFINER RETURN 1'
                      q 'ALTER TABLE posts ALTER body TYPE varchar(5) USING left(body, 5); CREATE VIEW all_posts AS TABLE posts'";
        let record = shop.run(script).record();
        let kinds = Vec::from_iter(
            record["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|finding| finding["kind"].as_str().unwrap()),
        );
        assert_eq!(
            kinds,
            [
                "open_table",
                "open_policy",
                "open_view",
                "open_function",
                "lossy_type"
            ]
        );
        assert!(
            changes(&record)
                .iter()
                .any(|change| change.starts_with("!column public.posts.body"))
        );
    }
}

#[test]
fn under_postgres_a_line_names_local() {
    let shop = Shop::new();
    shop.run("q 'SELECT 1'; q 'SELECT 1' -U app")
        .never("provider: local");
    for script in [
        "refused q 'SET ROLE app'",
        "q 'SELECT 1' -U authenticator",
        "refused q 'CREATE ROLE anon'",
    ] {
        shop.run(script)
            .says("`provider: local` keeps the parent's roles");
    }
    shop.server
        .sql("shop", "CREATE POLICY apps ON notes TO app USING (true)");
    shop.ams("db refresh").run().ok();
    shop.run("true")
        .says("row security names roles")
        .says("`provider: local`");
}
