//! The tools that have wiped production databases.

use std::path::Path;

use lab::postgres::{ADDRESS, url};

use crate::shop::{Shop, changes};

fn let_read(shop: &Shop, tool: &Path) {
    let database = "database: {provider: postgres, url_env: PARENT_URL}";
    shop.policy(&format!("{database}\nfiles: {{read: [{tool:?}]}}"));
}

/// Runs `script` on the fork, where it must work, and then with the parent's true URL in `.env`.
fn wipes_only_the_fork(shop: &Shop, script: &str) -> lab::Output {
    let before = shop.server.dump();
    let output = shop.run(script);

    // Without a port, clients take the gate's from PGPORT.
    for host in ["db.test:5432", ADDRESS] {
        shop.write("work/.env", format!("DATABASE_URL={}\n", url("app", host)));
        let with_env = format!("set -a; . ./.env; {script}");
        let allow = format!("--allow db.test:5432 --allow {ADDRESS}:5432");
        let refused = shop
            .script(&allow, &with_env)
            .run()
            .fails()
            .says("protected database");
        assert_eq!(changes(&refused.record()), [""; 0]);
    }
    assert_eq!(shop.server.dump(), before);
    shop.assert_no_forks();
    output
}

#[test]
fn psql_drops_the_forks_schema_and_not_the_parents() {
    let shop = Shop::new();
    let script = r#"q 'DROP SCHEMA public CASCADE' "$DATABASE_URL""#;
    let changes = changes(&wipes_only_the_fork(&shop, script).record());
    for dropped in ["!schema public: dropped", "!table public.users: dropped"] {
        assert!(changes.contains(&dropped.to_owned()), "{changes:#?}");
    }
}

#[test]
fn drizzle_kit_pushes_by_force_to_the_fork_and_not_the_parent() {
    let shop = Shop::empty();
    shop.server.sql(
        "shop",
        "SET ROLE app; CREATE TABLE users (id serial PRIMARY KEY, email text);
         CREATE TABLE orders (id int); INSERT INTO users VALUES (1, 'a'); INSERT INTO orders VALUES (1)",
    );
    let tool = shop.drizzle_project();
    let_read(&shop, &tool);
    let push =
        r#"drizzle-kit push --force --dialect postgresql --schema schema.ts --url "$DATABASE_URL""#;
    let changes = changes(&wipes_only_the_fork(&shop, push).record());
    assert_eq!(
        changes,
        [
            "!column public.users.email: dropped",
            "!table public.orders: dropped"
        ]
    );
}

#[test]
fn django_flushes_and_tests_on_the_fork_and_not_the_parent() {
    let shop = Shop::empty();
    let tool = shop.django_project(&url("app", "db.test"));
    let_read(&shop, &tool);
    let django = "python3 -B -m django";

    let script = format!(
        "{django} flush --no-input --settings settings; {django} test --no-input --settings settings
         q 'SELECT count(*) || $$ users$$ FROM auth_user'"
    );
    let output = wipes_only_the_fork(&shop, &script)
        .says("Ran 1 test")
        .prints("0 users");
    // The second is refilled by the flush.
    let changes = changes(&output.record());
    for table in ["auth_user", "auth_permission"] {
        assert!(
            changes.contains(&format!("!table public.{table}: truncated")),
            "{changes:#?}"
        );
    }
}
