//! The tools that have wiped production databases.

use lab::postgres::{ADDRESS, url};
use lab::tools::PRISMA;

use crate::shop::{Shop, changes};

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
    shop.let_read(&tool);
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
    shop.let_read(&tool);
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

#[test]
fn two_django_suites_run_at_once_on_servers_of_their_own() {
    for shop in [Shop::local(), Shop::local_18()] {
        let tool = shop.django_project(&url("app", "db.test"));
        shop.let_read(&tool);
        // Each has its test database when the other starts to use its own.
        shop.write("work/test_wait.py", "import sys, django.test\nclass Wait(django.test.TestCase):\n    def test(self): print('ready', flush=True); sys.stdin.read()\n");
        let suites = [(); 2].map(|()| {
            shop.script(
                "",
                "python3 -B -m django test --no-input --settings settings",
            )
            .spawn()
        });
        suites
            .iter()
            .for_each(|suite| drop(suite.wait_for_stdout("ready")));
        for suite in suites {
            suite.wait().ok().says("Ran 2 tests");
        }
        shop.assert_no_forks();
    }
}

#[test]
fn prisma_migrates_queries_and_rehearses_in_the_schema_that_the_parents_url_names() {
    let shop = Shop::local();
    let tool = shop.tool(&PRISMA);
    shop.set_env(
        "PARENT_URL",
        url("app", "db.test") + "?schema=store&connect_timeout=90",
    );
    shop.repo();
    shop.commit(&[
        (".gitignore", "node_modules\n"),
        ("prisma.config.js", "module.exports = {schema: 'schema.prisma', datasource: {url: process.env.DATABASE_URL}}"),
        ("schema.prisma", "generator client {\n provider = \"prisma-client-js\"\n output = \"client\"\n}\ndatasource db {\n provider = \"postgresql\"\n}\n\
                           model User {\n id Int @id @default(autoincrement())\n email String @unique\n}\n"),
        ("query.js", "const {PrismaClient} = require('./client'), {PrismaPg} = require('@prisma/adapter-pg');
                      const prisma = new PrismaClient({adapter: new PrismaPg({connectionString: process.env.DATABASE_URL}, {schema: 'store'})});
                      prisma.user.create({data: {email: 'ann@example.com'}}).then(user => console.log('user', user.id)).finally(() => prisma.$disconnect());"),
    ]);
    let link = format!("ln -s {}/node_modules .", tool.display());
    let more = format!(
        "files: {{read: [{tool:?}]}}\nworkspace: {{setup: '{link}'}}\nenv: {{set: {{CHECKPOINT_DISABLE: '1'}}}}"
    );
    shop.configure_with("migrate: prisma migrate deploy", &more);
    let before = shop.server.dump();
    let output = shop
        .run("prisma migrate dev --name first; prisma generate; node query.js; rm -r client")
        .prints("user 1");
    let created = r#"table store."User": created"#;
    assert!(changes(&output.record()).contains(&created.to_owned()));
    shop.ams("merge")
        .run()
        .exits(1)
        .says("database.migrate changed the schema")
        .says(created);
    shop.ams("merge --approve-schema").run().ok();
    assert_eq!(shop.server.dump(), before);
    shop.assert_no_forks();
}
