//! The provider `local`: a server of the attempt's own.

use lab::postgres::{PASSWORD, url};
use lab::{Lab, wait_until, without_namespaces};

use crate::forks::parent_client;
use crate::shop::{COUNT, Shop, changes};

/// The ids of the main processes of this lab's forks.
fn servers(shop: &Shop) -> Vec<String> {
    let files = shop
        .sh("cat \"$0\"/forks/*/own/files/data/postmaster.pid /dev/null")
        .arg(shop.state())
        .run();
    Vec::from_iter(files.stdout.lines().next().map(String::from))
}

fn works_and_leaves_the_parent_alone(shop: &Shop) {
    let before = shop.server.dump();
    let output = shop.run("q 'SELECT current_user, current_database()'; q 'DROP VIEW totals; DELETE FROM orders'; q 'CREATE DATABASE extra' -d postgres; q 'SELECT 1' -d extra
                           q 'CREATE TABLE t ()' \"$SHADOW_DATABASE_URL\"; env");
    let record = output
        .prints("app|shop")
        .says("real rows")
        .nothing_denied()
        .record();
    assert_eq!(changes(&record), ["!view public.totals: dropped"]);
    assert_eq!(record["data_changes"][0]["deleted"], 2);
    shop.run("q 'SELECT count(*) || $$ orders$$ FROM orders'")
        .prints("2 orders")
        .never("copying the parent");
    assert_eq!(shop.server.dump(), before);
    shop.assert_no_forks();
    assert_eq!(shop.snapshots(), "");
    shop.assert_not_kept(PASSWORD);
    shop.assert_not_kept("SCRAM-SHA-256$1:");
}

#[test]
fn root_and_a_user_get_a_fork_and_the_parent_stays_as_it_was() {
    works_and_leaves_the_parent_alone(&Shop::local().filled());
    works_and_leaves_the_parent_alone(&Shop::local_18().filled());
    works_and_leaves_the_parent_alone(&Shop::in_lab(Lab::as_user(), "local").filled());
}

#[test]
fn it_needs_no_mount_namespace() {
    for lab in [Lab::new(), Lab::as_user()] {
        let shop = Shop::in_lab(lab, "local").filled();
        without_namespaces(|| works_and_leaves_the_parent_alone(&shop));
    }
}

#[test]
fn the_server_is_confined_in_the_attempts_cgroup_and_serves_nobody_else() {
    for lab in [Lab::new(), Lab::as_user()] {
        let shop = Shop::in_lab(lab, "local").filled();
        let secret = shop.write("home/secret", "");
        shop.configure("superuser: true");
        let script = format!(
            r#"refused q "SELECT pg_read_file('{}')"; refused q "COPY users TO PROGRAM 'touch {}/escaped'"
               q 'CREATE EXTENSION dblink'; refused q "SELECT dblink_connect('host=198.51.100.40 user=app')"
               refused ls {}/forks; cat /proc/self/cgroup; echo "port $PGPORT ready"; cat"#,
            secret.display(),
            shop.work().display(),
            shop.state().display()
        );
        let attempt = shop.script("", &script).spawn();
        let printed = attempt.wait_for_stdout("ready");
        let of_server =
            |file| std::fs::read_to_string(format!("/proc/{}/{file}", servers(&shop)[0])).unwrap();
        let cgroup = of_server("cgroup");
        assert!(
            printed.contains(cgroup.rsplit('/').next().unwrap()),
            "{cgroup}{printed}"
        );
        assert!(!of_server("status").contains("Uid:\t0"));
        let port = printed.split_whitespace().nth_back(1).unwrap();
        shop.sh(&format!(
            "psql -h 127.0.0.1 -p {port} -U app shop -c SELECT"
        ))
        .run()
        .fails();
        assert_eq!(
            shop.cmd("find")
                .arg(shop.state().join("forks"))
                .words("-type s")
                .run()
                .ok()
                .text(),
            ""
        );
        let record = attempt
            .wait()
            .ok()
            .prints("Operation not permitted")
            .record();
        assert!(
            changes(&record)
                .iter()
                .any(|change| change.contains("could have been forged"))
        );
    }
}

#[test]
fn no_client_is_a_superuser_and_a_line_says_so_when_one_is_needed() {
    for shop in [Shop::local().filled(), Shop::local_18().filled()] {
        shop.set_env("PARENT_URL", url("postgres", "db.test"));
        let script = "refused q 'SELECT 1' -U ams_superuser; q 'ALTER TABLE users ADD a int; SET ROLE app; TABLE users'
                      for user in postgres app; do
                        refused q 'ALTER ROLE app SUPERUSER' -U $user; refused q 'SET ROLE ams_superuser' -U $user
                        refused q 'GRANT pg_execute_server_program TO app' -U $user; refused q \"COPY users TO PROGRAM 'true'\" -U $user
                      done";
        shop.run(script).says("`database.superuser: true`");
        shop.configure("mode: read-only");
        shop.run(&format!("{COUNT}; refused q 'DELETE FROM orders' -U app"))
            .prints("2 users");
    }
}

#[test]
fn a_parent_in_use_with_pgvector_and_forced_row_security_is_forked_by_a_role_that_only_reads() {
    let shop = Shop::local_18().filled();
    shop.server.sql("shop", &format!(
        "CREATE EXTENSION vector; CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data;
         ALTER ROLE reader SET default_transaction_read_only = on; ALTER DATABASE shop SET work_mem = '7MB';
         ALTER DATABASE shop SET app.jwt_secret = 'hunter2hunter2'; ALTER ROLE app SET TimeZone = 'Asia/Tokyo';
         SET ROLE app; CREATE TABLE items (v vector(2)); INSERT INTO items VALUES ('[1,2]'), ('[5,5]');
         CREATE INDEX ON items USING hnsw (v vector_l2_ops); ALTER TABLE notes FORCE ROW LEVEL SECURITY; REVOKE ALL ON notes FROM PUBLIC"
    ));
    let user = parent_client(&shop);
    shop.set_env(
        "PARENT_URL",
        url("reader", "db.test") + "?application_name=shop&options=-c%20lock_timeout%3D3s",
    );
    shop.run("true")
        .says("some rows of public.notes")
        .says("`database.role`");
    shop.configure("role: app");
    let script = r#"q "SELECT v FROM items ORDER BY v <-> '[4,4]' LIMIT 1"; q 'SHOW work_mem'; q 'SHOW TimeZone'; q 'SHOW lock_timeout'
                    q 'SHOW application_name' "$DATABASE_URL"; q "INSERT INTO users (email) VALUES ('c') RETURNING id""#;
    assert_eq!(
        shop.run(script).text(),
        "[5,5]\n7MB\nAsia/Tokyo\n3s\nshop\n3"
    );
    shop.ams("db status")
        .run()
        .ok()
        .prints("Not copied: some rows of public.notes: row security")
        .prints("app.jwt_secret");
    shop.assert_not_kept("hunter2hunter2");
    user.wait().ok();
}

#[test]
fn a_replica_and_a_session_pooler_will_do() {
    let shop = Shop::local().filled();
    let replica = shop.server.copy("replica");
    replica.sh(r#"touch "$PGDATA/standby.signal""#);
    replica.start("198.51.100.41");
    shop.set_env("PARENT_URL", url("app", "198.51.100.41"));
    shop.run(&format!("q 'DELETE FROM orders'; {COUNT}"))
        .prints("2 users");

    let users = shop.write("srv/users", format!(r#""app.project" "{PASSWORD}""#));
    let config = shop.write("srv/pgbouncer.ini", format!(
        "[databases]\npooled = host=198.51.100.40 dbname=shop user=app password={PASSWORD}\n[pgbouncer]\nlisten_addr = 198.51.100.42\n\
         unix_socket_dir =\nauth_type = plain\nauth_file = {}\npool_mode = session\nuser = nobody\n", users.display()
    ));
    shop.daemon(lab::Side::Server, "pgbouncer")
        .arg(config)
        .serve("198.51.100.42:6432");
    shop.set_env(
        "PARENT_URL",
        url("app.project", "198.51.100.42:6432").replace("/shop", "/pooled"),
    );
    shop.run(&format!("{COUNT} -U app.project"))
        .prints("2 users");
}

#[test]
fn a_missing_server_or_extension_is_named_with_its_package() {
    let shop = Shop::local_18();
    shop.server.sql(
        "shop",
        "CREATE EXTENSION vector; SET ROLE app; CREATE TABLE items (v vector)",
    );
    let without_server = shop.attempt("", "echo it-ran").env(
        "PATH",
        format!("{}:/usr/bin:/bin", shop.path("opt/bin").display()),
    );
    without_server
        .run()
        .exits(125)
        .never("it-ran")
        .says("package postgresql-18");
    let extensions = std::path::PathBuf::from("/run/postgres-18/share/extension");
    shop.on(lab::Side::Client, || {
        let fewer = shop.mkdir("fewer");
        assert!(
            std::process::Command::new("sh")
                .args(["-c", r#"cp "$0"/plpgsql* "$1""#])
                .args([&extensions, &fewer])
                .status()
                .unwrap()
                .success()
        );
        rustix::mount::mount_bind(fewer, &extensions).unwrap();
    });
    shop.cannot_start()
        .says("public.items needs the extension vector")
        .says("postgresql-18-pgvector");
}

#[test]
fn it_continues_and_rewinds_with_its_attempt_and_goes_with_the_outcome() {
    let shop = Shop::local().filled();
    shop.repo();
    shop.script(
        "--run-id r",
        "touch one; q 'CREATE TABLE answers AS SELECT 42 AS n'",
    )
    .run()
    .ok();
    shop.go_on("", "UPDATE answers SET n = 43")
        .ok()
        .says("going on with")
        .never("real rows");
    shop.ams("db clear").run().ok().prints("Dropped");
    shop.ams("continue -- true").run().ok();
    assert_eq!(shop.go_on("", "TABLE answers").ok().text(), "43");
    assert_eq!(shop.go_on("r-a1", "TABLE answers").ok().text(), "42");
    shop.ams("merge r-a4")
        .run()
        .exits(1)
        .says("table public.answers: created");
    shop.ams("merge r-a4 --approve-schema").run().ok();
    assert_eq!(shop.go_on("r-a5", "TABLE answers").ok().text(), "42");
    for id in ["r-a5", "r-a6"] {
        shop.ams(&format!("discard {id}")).run().ok();
    }
    shop.run("true");
    shop.ams("gc --older-than 0s").run().ok();
    assert_eq!(
        shop.cmd("find")
            .arg(shop.state())
            .words("-name PG_VERSION")
            .run()
            .ok()
            .text(),
        ""
    );
}

#[test]
fn a_killed_server_or_supervisor_counts_as_no_comparison_and_loses_no_row() {
    let shop = Shop::local().filled();
    shop.repo();
    let attempt = shop
        .script(
            "",
            "q 'CREATE TABLE answers AS SELECT 42 AS n'; echo ready; cat",
        )
        .spawn();
    attempt.wait_for_stdout("ready");
    shop.cmd("kill").arg("-9").args(servers(&shop)).run().ok();
    let changes_of = |output: lab::Output| changes(&output.record()).join("\n");
    assert!(changes_of(attempt.wait().ok()).starts_with("!database: not compared"));
    assert_eq!(shop.go_on("", "TABLE answers").ok().text(), "42");

    shop.kill_at(
        "command-ended",
        "q 'CREATE TABLE answers AS SELECT 43 AS n'",
    );
    let server = format!("/proc/{}/cwd", servers(&shop)[0]);
    wait_until("the server has ended", || {
        std::fs::metadata(&server).is_err()
    });
    assert_eq!(shop.go_on("", "TABLE answers").ok().text(), "43");
    shop.ams("merge")
        .run()
        .exits(1)
        .says("not compared: the attempt was interrupted (destructive)");

    // ams itself has to kill this one, and the server with it.
    let script = "trap '' TERM; q 'DROP VIEW totals'; echo ready; sleep 600";
    let stubborn = shop.script("--run-id stubborn", script).spawn();
    stubborn.wait_for_stdout("ready");
    shop.ams("stop stubborn-a1").run().ok();
    assert_eq!(
        changes_of(stubborn.wait().exits(137)),
        "!view public.totals: dropped"
    );
}

#[test]
fn checks_get_a_fresh_fork_that_leaves_nothing() {
    let shop = Shop::local().filled();
    shop.repo();
    shop.configure_with(
        "migrate: 'psql -Xqf 1.sql'",
        "workspace: {validate: 'psql -Xc \"TABLE added\" -c \"TABLE totals\"'}",
    );
    shop.run("q 'DROP VIEW totals'; echo 'CREATE TABLE added ()' > 1.sql");
    shop.ams("merge --approve-schema")
        .run()
        .ok()
        .says("table public.added: created");
    assert_eq!(
        shop.sh("find . -name PG_VERSION -not -path './snapshots/*'")
            .dir(shop.state())
            .run()
            .ok()
            .text(),
        ""
    );
}

#[test]
fn init_offers_it_and_a_loopover_file_can_name_it() {
    let shop = Shop::local().filled();
    shop.repo();
    std::fs::remove_file(shop.policy("")).unwrap();
    shop.write(
        "work/.env",
        format!("DATABASE_URL={}", url("app", "db.test")),
    );
    shop.ams("init --yes")
        .run()
        .ok()
        .says("provider: local, url_env: PARENT_DATABASE_URL")
        .never(PASSWORD);
    shop.set_env("DATABASE_URL", url("app", "db.test"));
    let mut init = shop.on_terminal("ams init");
    init.wait_for(&["a fork of the database in DATABASE_URL"]);
    init.enter("y");
    init.wait().ok();
    shop.run(&format!("{COUNT}; env")).prints("2 users");

    let file = shop.write(
        "home/.loopover-ams.yml",
        "networkAllowlist: {}\ndatabase: {provider: local, url_env: PARENT_URL}",
    );
    shop.script(&format!("--policy {}", file.display()), COUNT)
        .run()
        .ok()
        .prints("2 users");
}

#[test]
fn what_belongs_to_no_schema_is_copied_too_but_for_a_foreign_servers_login() {
    let shop = Shop::local().filled();
    shop.set_env("PARENT_URL", url("postgres", "db.test"));
    shop.server.sql("shop", "CREATE PUBLICATION live FOR TABLE users; CREATE CAST (mood AS int) WITH INOUT; CREATE EXTENSION postgres_fdw;
                             CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw; CREATE USER MAPPING FOR app SERVER far OPTIONS (password 'hunter2');
                             CREATE FUNCTION noted() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
                             CREATE EVENT TRIGGER watch ON ddl_command_end EXECUTE FUNCTION noted()");
    let counts = [
        "publication",
        "cast",
        "foreign_server",
        "event_trigger",
        "largeobject_metadata",
        "default_acl",
    ]
    .map(|name| format!("SELECT count(*) FROM pg_{name};"))
    .concat();
    assert_eq!(
        shop.run(&format!("q '{counts}'"))
            .says("user mappings")
            .text(),
        shop.server.sql("shop", &counts)
    );
    shop.assert_not_kept("hunter2");
}

#[test]
fn the_recipe_masks_drops_and_lands_and_the_parent_stays_as_it_was() {
    let shop = Shop::in_lab(Lab::as_user(), "local").filled();
    shop.repo();
    let before = shop.server.dump();
    let example = "postgres://app:PASSWORD@db.example.com/shop";
    let recipe = lab::Page::read("docs/recipes/database.md");
    shop.follow(&recipe.with(example, &url("app", "db.test")));
    assert_eq!(shop.read("work/migration.sql"), "DROP TABLE notes;\n");
    assert_eq!(shop.server.dump(), before);
}
