//! The provider `sqlite`.

use lab::{Lab, Output, Running, without_namespaces};

use crate::shop::changes;

const SCHEMA: &str = "PRAGMA journal_mode = wal; PRAGMA wal_autocheckpoint = 0;
    CREATE TABLE users (id integer PRIMARY KEY, email text UNIQUE, code text);
    CREATE TABLE orders (user_id REFERENCES users, total int);
    CREATE TABLE log (line);
    CREATE TRIGGER audit AFTER UPDATE ON users BEGIN INSERT INTO log VALUES (old.email); END;
    CREATE VIRTUAL TABLE search USING fts5(email, content = users, content_rowid = id);
    INSERT INTO users VALUES (1, 'annreal', '007'); PRAGMA wal_checkpoint;
    INSERT INTO users VALUES (2, 'boreal', '1'), (3, 'cyreal', '2'); INSERT INTO orders VALUES (1, 5), (2, 6);
    INSERT INTO search (search) VALUES ('rebuild'); INSERT INTO log VALUES ('logreal'); ANALYZE;";
const COUNT: &str = "SELECT count(*) || ' users' FROM users";

/// An app that has the database open, with two of its three users in the log alone.
fn app(lab: &Lab, path: &str) -> Running {
    lab.mkdir(lab.work().join(path).parent().unwrap());
    let mut app = lab.cmd("sqlite3").arg(path).spawn();
    app.send(&format!("{SCHEMA} SELECT 'ready';\n"));
    app.wait_for_stdout("ready");
    configure(lab, path, "");
    app
}

fn configure(lab: &Lab, path: &str, keys: &str) {
    lab.policy(&format!(
        "database: {{provider: sqlite, path: {path:?}, {keys}}}"
    ));
}

fn sqlite(lab: &Lab, command: &str, path: &str, statements: &str) -> Output {
    lab.ams(&format!("{command} -- sqlite3"))
        .args([path, statements])
        .run()
}

#[track_caller]
fn assert_whole(lab: &Lab, path: &str) {
    assert_eq!(
        lab.cmd("sqlite3")
            .args([path, &format!("{COUNT}; SELECT count(*) FROM orders")])
            .run()
            .ok()
            .text(),
        "3 users\n2"
    );
}

fn is_copied_reviewed_and_no_work(lab: &Lab) {
    lab.repo();
    let _app = app(lab, "app.db");
    let statements = format!(
        "{COUNT}; DROP TABLE orders; DELETE FROM users WHERE id = 3; UPDATE users SET email = 'x' WHERE id = 2; ALTER TABLE users ADD age int"
    );
    let record = lab
        .attempt("", r#"sqlite3 app.db "$0""#)
        .arg(statements)
        .run()
        .ok()
        .prints("3 users")
        .says("real rows")
        .record();
    assert_eq!(
        changes(&record),
        ["!table orders: dropped", "column users.age: created: int"]
    );
    assert_eq!(
        record["data_changes"][0],
        serde_json::json!({"table": "users", "inserted": 0, "updated": 1, "deleted": 1})
    );
    assert!(record["branch"].is_null(), "{record}");
    assert_whole(lab, "app.db");
}

#[test]
fn a_database_that_is_open_in_wal_mode_is_copied_whole_and_reviewed() {
    is_copied_reviewed_and_no_work(&Lab::new());
    is_copied_reviewed_and_no_work(&Lab::as_user());
    let lab = Lab::as_user();
    without_namespaces(|| is_copied_reviewed_and_no_work(&lab));
}

#[test]
fn an_attempt_is_reviewed_after_ams_was_upgraded() {
    let lab = Lab::new();
    lab.repo();
    let _app = app(&lab, "app.db");
    let script = "sqlite3 app.db 'CREATE TABLE t (n)'; echo ready; cat";
    let upgrade = r#"ams=$(command -v ams); cp "$ams" "$ams.new"; mv "$ams.new" "$ams""#;
    let attempt = lab.attempt("", script).spawn();
    attempt.wait_for_stdout("ready");
    lab.sh(upgrade).run().ok();
    let record = attempt.wait().ok().record();
    assert!(
        changes(&record).contains(&"table t: created".to_owned()),
        "{record}"
    );
}

#[test]
fn in_place_the_real_file_stays_out_of_reach_while_its_app_closes_and_reopens_it() {
    let lab = Lab::as_user();
    lab.repo();
    lab.commit(&[("data/.gitignore", "app.db*\n")]);
    let first = app(&lab, "data/app.db");
    let script = format!(
        r#"sqlite3 data/app.db "{COUNT}"; echo ready; cat; cat data/app.db-wal; git status --short
                            sqlite3 data/app.db 'DROP TABLE orders'; echo note > data/note; touch made"#
    );
    let attempt = lab.attempt("--here", &script).spawn();
    attempt.wait_for_stdout("ready");
    first.wait().ok();
    let mut second = lab.cmd("sqlite3").arg("data/app.db").spawn();
    second.send("INSERT INTO log VALUES ('laterreal'); SELECT 'ready';\n");
    second.wait_for_stdout("ready");
    let output = attempt
        .wait()
        .ok()
        .never("laterreal")
        .says("it wrote note beside the database");
    assert_eq!(output.text(), "3 users\nready");
    assert_eq!(changes(&output.record()), ["!table orders: dropped"]);
    assert_whole(&lab, "data/app.db");
    assert!(lab.path("work/made").exists());
}

#[test]
fn a_run_is_refused_where_the_real_file_could_not_be_kept_out_of_reach() {
    let lab = Lab::new();
    lab.repo();
    let refused = |options: &str, cause: &str| {
        drop(
            lab.attempt(options, "echo it-ran")
                .run()
                .exits(125)
                .never("it-ran")
                .says(cause),
        )
    };
    let _apps = ["app.db", "deep/data/app.db", "data/app.db"].map(|path| app(&lab, path));
    without_namespaces(|| refused("--here", "mount namespace"));
    refused("--here --no-db", "leave out --no-db");
    refused("--read data/app.db", "take it out of files.read");
    lab.write("work/data/schema.sql", "");
    refused("--here", "a directory of its own");
    refused("--read data", "a directory of its own");
    std::os::unix::fs::symlink(lab.path("work/app.db"), lab.path("work/link.db")).unwrap();
    lab.write(
        "work/text.db",
        "This is a long enough line of text, and no database.",
    );
    for (path, options, cause) in [
        ("app.db", "--here", "a directory of its own"),
        ("deep/data/app.db", "--here", "could rename"),
        ("link.db", "", "through a link"),
        ("none.db", "", "database.path"),
        ("text.db", "", "not a database"),
    ] {
        configure(&lab, path, "");
        refused(options, cause);
    }
    assert_whole(&lab, "app.db");
}

#[test]
fn a_file_outside_the_repository_is_forked_at_its_own_path() {
    let lab = Lab::as_user();
    lab.repo();
    for path in [
        "home/app.db",
        "home/.local/share/shop/app.db",
        "srv/shop/app.db",
    ]
    .map(|path| lab.path(path).display().to_string())
    {
        app(&lab, &path).wait().ok();
        configure(&lab, &path, "variables: {DATABASE_URL: '{url}'}");
        let output = lab
            .attempt(
                "",
                r#"sqlite3 "$DATABASE_URL" 'DROP TABLE orders'; echo "$DATABASE_URL""#,
            )
            .run()
            .ok()
            .prints(&path);
        assert_eq!(changes(&output.record()), ["!table orders: dropped"]);
        assert!(!std::path::Path::new(&format!("{path}-wal")).exists());
        assert_whole(&lab, &path);
    }
}

#[test]
fn it_continues_and_rewinds_and_a_tracked_file_is_never_merged_back() {
    let lab = Lab::new();
    lab.repo();
    app(&lab, "app.db").wait().ok();
    lab.git(["add", "app.db"]);
    lab.commit(&[("file", "")]);
    lab.attempt(
        "--run-id r",
        "sqlite3 app.db 'DELETE FROM users WHERE id = 3'; touch one",
    )
    .run()
    .ok();
    let killed = lab
        .ams("continue -- sqlite3 app.db")
        .arg("DELETE FROM users WHERE id = 2")
        .env("AMS_TEST_DIE_AT", "command-ended");
    killed.run().says("was killed");
    sqlite(&lab, "continue", "app.db", COUNT)
        .ok()
        .prints("1 users");
    sqlite(&lab, "continue r-a1", "app.db", COUNT)
        .ok()
        .prints("2 users");
    lab.ams("merge r-a3").run().exits(1).says("not compared");
    assert_eq!(lab.git(["diff", "--name-only", "HEAD", "ams/r-a3"]), "one");
    lab.ams("merge r-a4").run().ok();
    assert_whole(&lab, "app.db");
    configure(&lab, "app.db", "empty: [log]");
    sqlite(&lab, "run", "app.db", COUNT)
        .exits(125)
        .says("git tracks it");
}

#[test]
fn a_deleted_damaged_or_replaced_file_is_destructive_and_migrations_are_rehearsed() {
    let lab = Lab::as_user();
    lab.repo();
    let _app = app(&lab, "app.db");
    let other = lab.write("home/other.db", "");
    for (script, change) in [
        ("rm app.db".to_owned(), "!database: dropped"),
        (format!("ln -sf {} app.db", other.display()), "!database: dropped"),
        ("head -c 9999 /dev/urandom > app.db".to_owned(), "!database: not compared"),
        ("sqlite3 app.db 'DROP TABLE orders; CREATE TABLE orders (user_id REFERENCES users, total int)'".to_owned(), "!table orders: none of its rows"),
        ("touch -r app.db /tmp/then; sqlite3 app.db 'DROP TABLE orders'; touch -r /tmp/then app.db; chmod 500 .".to_owned(), "!table orders: dropped"),
        ("sqlite3 app.db 'ALTER TABLE users DROP code; ALTER TABLE users ADD code text'".to_owned(), "!column users.code: lost all its values"),
        ("sqlite3 app.db 'ALTER TABLE users DROP code; ALTER TABLE users ADD code int'".to_owned(), "!column users.code: altered: text -> int"),
    ] {
        let found = changes(&lab.attempt("", &script).run().ok().record());
        assert!(found[0].starts_with(change), "{script}: {found:?}");
    }
    configure(
        &lab,
        "app.db",
        "migrate: 'sqlite3 app.db < 1.sql', schema_changes: deny",
    );
    lab.attempt("", "echo 'DROP TABLE orders;' > 1.sql")
        .run()
        .ok();
    lab.ams("merge")
        .run()
        .exits(1)
        .says("table orders: dropped");
    assert_whole(&lab, "app.db");
}

#[test]
fn masks_leave_no_real_value_in_the_file() {
    let lab = Lab::new();
    lab.repo();
    let mut app = app(&lab, "app.db");
    configure(
        &lab,
        "app.db",
        r#"mask: {users.email: "'user' || id"}, empty: [log]"#,
    );
    let script = r#"sqlite3 app.db "SELECT email FROM search WHERE search MATCH 'user2'; PRAGMA journal_mode; INSERT INTO log VALUES (1)"; ! grep -a real app.db*"#;
    assert_eq!(
        lab.attempt("", script).run().ok().never("real rows").text(),
        "user2\nwal"
    );
    lab.cmd("grep")
        .args(["-rlaE", "annreal|boreal|logreal"])
        .arg(lab.state())
        .run()
        .exits(1);
    configure(&lab, "app.db", "empty: ['*']");
    sqlite(&lab, "run", "app.db", COUNT).ok().prints("0 users");

    app.send("CREATE VIRTUAL TABLE copy USING fts5(line); CREATE TRIGGER fill AFTER INSERT ON log BEGIN INSERT INTO copy VALUES (new.line); END; SELECT 'again';\n");
    app.wait_for_stdout("again");
    for (keys, cause) in [
        ("mask: {users.emial: 'NULL'}", "users.emial"),
        ("mask: {users.email: '1'}", "UNIQUE"),
        (
            "mask: {users.email: 'nothing()'}",
            "the masks of users fail",
        ),
        ("empty: [users]", "orders would refer"),
        ("empty: [log]", "search index copy"),
        ("mode: read-only", "cannot be read-only"),
    ] {
        configure(&lab, "app.db", keys);
        sqlite(&lab, "run", "app.db", COUNT)
            .exits(125)
            .says(cause)
            .never("3 users");
    }
}
