//! Bad input, and supervisors that die, with the provider `postgres`.

use lab::postgres::{PASSWORD, url};
use lab::{Side, wait_until};

use crate::shop::{Shop, changes};

#[test]
fn bad_input_ends_in_125_with_its_cause() {
    let shop = Shop::empty();
    let _mute = shop.tcp_with(Side::Server, "198.51.100.42:5432", |mut client| {
        std::io::copy(&mut client, &mut std::io::sink()).ok();
    });
    shop.server.sql(
        "postgres",
        &format!("CREATE ROLE weak LOGIN PASSWORD '{PASSWORD}'"),
    );
    let good = url("app", "db.test");
    for (url, cause) in [
        (String::new(), "PARENT_URL, which is not set"),
        (
            good.replace("postgres:", "mysql:"),
            "does not start with postgres://",
        ),
        (
            good.replace(PASSWORD, &format!("{PASSWORD}x")),
            "password authentication failed",
        ),
        (good.replace("/shop", "/shpo"), "shpo does not exist"),
        (url("weak", "db.test"), "CREATEDB CREATEROLE"),
        (url("app", "db.test:5999"), "db.test:5999 cannot be reached"),
        (
            url("app", "nowhere.test"),
            "nowhere.test:5432 cannot be reached",
        ),
        (
            url("app", "198.51.100.42") + "?connect_timeout=1",
            "no answer in 1 s",
        ),
    ] {
        shop.set_env("PARENT_URL", url);
        shop.cannot_start().says(cause);
    }
    shop.server.sql("postgres", "DROP ROLE weak");
    shop.assert_no_forks();
    shop.set_env("PARENT_URL", good);
    shop.ams("gc").run().ok();
}

#[test]
fn a_fork_that_its_role_cannot_enter_is_removed() {
    let shop = Shop::empty();
    shop.server
        .sh(r#"sed -i 's/host all all/host all app/' "$PGDATA/pg_hba.conf"; pg_ctl reload"#);
    shop.cannot_start().says("pg_hba.conf");
    shop.assert_no_forks();
}

#[test]
fn gc_leaves_no_database_or_role_wherever_the_supervisor_dies() {
    let shop = Shop::new();
    shop.repo();
    let script = r#"q 'DROP VIEW totals' -c 'CREATE DATABASE extra'; q 'SELECT 1' "$SHADOW_DATABASE_URL"; echo > f"#;
    let steps = shop.steps(script);
    assert!(
        steps
            .iter()
            .filter(|step| step.starts_with("database-"))
            .count()
            >= 7,
        "{steps:?}"
    );
    for step in steps {
        eprintln!("dying at {step}");
        if step == "database-copied" {
            shop.ams("db clear").run().ok();
        }
        shop.kill_at(&step, script);
        shop.ams("gc").run().ok();
        shop.assert_no_forks();
        assert!(["", "f"].contains(&shop.snapshots().as_str()));
    }
}

#[test]
fn gc_compares_the_schema_of_an_interrupted_attempt_and_spares_a_live_one() {
    let shop = Shop::new();
    let doomed = shop
        .script(
            "--run-id doomed",
            "q 'DROP VIEW totals'; echo ready; sleep 80",
        )
        .spawn();
    doomed.wait_for_stdout("ready");
    let its_own = shop
        .processes()
        .into_iter()
        .filter(|(_, name)| name.starts_with("ams"));
    let its_own: Vec<_> = its_own.map(|(pid, _)| pid).collect();
    let mut live = shop
        .script("", "echo ready; read -r _; q 'SELECT count(*) FROM totals'")
        .spawn();
    live.wait_for_stdout("ready");
    lab::kill_together(&its_own);
    wait_until("gc to finish the attempt", || {
        shop.ams("gc").run().ok();
        shop.ams("show doomed-a1 --json").run().json()["status"] == "interrupted"
    });
    let record = shop.ams("show doomed-a1 --json").run().json();
    assert_eq!(changes(&record), ["!view public.totals: dropped"]);
    live.send("\n");
    live.wait().ok().prints("ready\n2");
    shop.assert_no_forks();
}

#[test]
fn a_server_that_is_down_at_the_end_is_cleaned_by_gc_later() {
    let shop = Shop::new();
    let attempt = shop.script("", "q 'SELECT 1'; echo ready; cat").spawn();
    attempt.wait_for_stdout("ready");
    shop.server.stop();
    let output = attempt.wait().ok().says("`ams gc`");
    assert!(changes(&output.record())[0].starts_with("!database: not compared"));
    shop.server.start(lab::postgres::ADDRESS);
    shop.ams("gc").run().ok();
    shop.assert_no_forks();
}
