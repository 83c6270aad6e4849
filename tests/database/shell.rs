//! `ams db shell`.

use lab::Lab;
use lab::postgres::PASSWORD;

use crate::shop::Shop;

fn opens_a_running_fork_and_then_the_kept_one(shop: &Shop) {
    shop.repo();
    shop.configure("keep_until_merge: true");
    let before = shop.server.dump();
    let query = |statement: &str| {
        shop.ams("db shell -- -XAtc")
            .arg(statement)
            .run()
            .never(PASSWORD)
    };
    let run = shop
        .script(
            "--run-id x",
            "q 'CREATE TABLE t AS SELECT 41 AS n'; touch work; echo ready; cat",
        )
        .spawn();
    run.wait_for_stdout("ready");
    query("UPDATE t SET n = n + 1").ok();
    run.wait().ok();
    assert_eq!(query("TABLE t").ok().text(), "42");
    query(r"\! env; curl -s http://db.test:5432; echo code $?")
        .ok()
        .prints("code 6")
        .says("protected database");
    let mut terminal = shop.on_terminal("ams db shell x");
    terminal.wait_for(&["=>"]);
    terminal.enter("SELECT 'next ' || (n + 1) FROM t;");
    terminal.wait_for(&["next 43"]);
    terminal.enter(r"\q");
    terminal.wait().ok();

    shop.go_on("x", "TABLE t").ok().prints("42");
    shop.ams("discard --run-id x").run().ok();
    query("TABLE t").fails().says("no fork to open");
    assert_eq!(shop.server.dump(), before);
    shop.assert_no_forks();
    shop.assert_clean();
}

#[test]
fn psql_opens_a_fork_on_the_parents_server() {
    opens_a_running_fork_and_then_the_kept_one(&Shop::new());
}

#[test]
fn psql_opens_a_local_fork() {
    opens_a_running_fork_and_then_the_kept_one(&Shop::in_lab(Lab::as_user(), "local").filled());
}

#[test]
fn sqlite3_opens_the_copy_and_never_the_real_file() {
    let lab = Lab::as_user();
    lab.repo();
    lab.sh("sqlite3 app.db 'CREATE TABLE t AS SELECT 1 AS n'")
        .run()
        .ok();
    lab.policy("database: {provider: sqlite, path: app.db}");
    let query = |statement: &str| lab.ams("db shell --").arg(statement).run().ok().text();
    let run = lab.attempt("", "echo ready; cat").spawn();
    run.wait_for_stdout("ready");
    query("UPDATE t SET n = 2");
    run.wait().ok();
    assert_eq!(query("UPDATE t SET n = n + 1; SELECT n FROM t"), "3");
    assert_eq!(query("SELECT n FROM t"), "2");
    assert_eq!(
        lab.sh("sqlite3 app.db 'SELECT n FROM t'").run().ok().text(),
        "1"
    );
}
