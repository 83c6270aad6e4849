//! A manifest that cannot be read is an error. It never reads as "no changes".

use std::fs;

use serde_json::json;

use super::*;

/// Each kind of damage to `whole`, and what the error must say. `None` is a file that is gone.
fn damages(whole: &str) -> Vec<(Option<String>, &'static str)> {
    let edited = |edit: &dyn Fn(&mut Value)| {
        let mut manifest: Value = serde_json::from_str(whole).unwrap();
        edit(&mut manifest);
        Some(manifest.to_string())
    };
    let without =
        |key: &'static str| edited(&|manifest| drop(manifest.as_object_mut().unwrap().remove(key)));
    vec![
        (None, "it is missing"),
        (Some(String::new()), "is damaged"),
        (Some("\0".repeat(whole.len())), "is damaged"),
        (Some(whole[..whole.len() / 2].to_owned()), "is damaged"),
        (without("fork"), "missing field `fork`"),
        (without("repository"), "missing field `repository`"),
        (
            edited(&|manifest| manifest["fork"]["changes"] = json!(7)),
            "is damaged",
        ),
        (
            edited(&|manifest| manifest["fork"]["novelty"] = json!(1)),
            "unknown field",
        ),
        (
            edited(&|manifest| manifest["version"] = json!(999)),
            "from a newer ams",
        ),
    ]
}

#[test]
fn a_damaged_or_newer_manifest_is_named_and_its_workspace_and_fork_are_kept() {
    let lab = lab_with_repo();
    let server = lab.postgres();
    server.sql(
        "shop",
        "CREATE TABLE orders (id int); ALTER TABLE orders OWNER TO app",
    );
    lab.set_env("PARENT", lab::postgres::url("app", "db.test"));
    lab.policy("database: {provider: postgres, url_env: PARENT, keep_until_merge: true}");
    let script = format!("{EDIT}; psql -qc 'DROP TABLE orders'");
    work(&lab, "ended", &script);
    lab.attempt("--run-id killed", &script)
        .env("AMS_TEST_DIE_AT", "command-ended")
        .run()
        .exits(125);
    lab.assert_clean();
    let everything = || {
        let forks = server.sql("postgres", "SELECT datname FROM pg_database ORDER BY 1");
        (
            forks,
            sh(
                &lab,
                "git for-each-ref; ams list --json; cat $AMS_STATE_DIR/workspaces/*/work/new.txt",
            ),
        )
    };
    let before = everything();

    let ids = ["ended-a1", "killed-a1"];
    let files = ids.map(|id| lab.state().join(format!("attempts/{id}/manifest.json")));
    let wholes = files.each_ref().map(|file| lab.read(file));
    for ((first, reason), (second, _)) in damages(&wholes[0]).into_iter().zip(damages(&wholes[1])) {
        for (file, damaged) in files.iter().zip([first, second]) {
            damaged
                .map_or_else(|| fs::remove_file(file), |text| fs::write(file, text))
                .unwrap();
        }
        for id in ids {
            for verb in ["merge --approve-schema", "discard", "show", "report"] {
                lab.ams(verb)
                    .arg(id)
                    .run()
                    .exits(2)
                    .says(&format!("the manifest of {id}"))
                    .says(reason);
            }
        }
        lab.ams("gc --older-than 0s")
            .run()
            .exits(1)
            .prints("manifest of ended-a1")
            .prints("manifest of killed-a1");
        assert_eq!(everything(), before, "{reason}");
    }

    for (file, whole) in files.iter().zip(wholes) {
        fs::write(file, whole).unwrap();
    }
    lab.ams("gc").run().ok();
    for id in ids {
        assert_edit_saved(&lab, id);
        lab.ams("merge").arg(id).run().exits(1).says("orders");
    }
}

#[test]
fn a_manifest_holds_no_argument_and_no_variables_value() {
    let lab = lab_with_repo();
    lab.attempt("--run-id x --env TOKEN=hunter2", ": private-prompt")
        .run()
        .ok();
    let manifest = lab.read(lab.state().join("attempts/x-a1/manifest.json"));
    assert!(
        manifest.contains("x-a1")
            && !manifest.contains("hunter2")
            && !manifest.contains("private-prompt")
    );
}

#[test]
fn an_outcome_that_never_reached_the_ledger_is_filed_by_the_next_try() {
    let lab = lab_with_repo();
    work(&lab, "x", EDIT);
    let ledger = rusqlite::Connection::open(lab.state().join("ledger.sqlite")).unwrap();
    let refuse = "CREATE TRIGGER refuse BEFORE UPDATE ON run_attempts BEGIN SELECT RAISE(FAIL, 'not now'); END";
    ledger.execute_batch(refuse).unwrap();
    lab.ams("merge").run().exits(2).says("not now");
    ledger.execute_batch("DROP TRIGGER refuse").unwrap();
    assert_eq!(record(&lab, "x")["outcome"], Value::Null);
    lab.ams("merge").run().ok().says("already merged");
    assert_eq!(record(&lab, "x")["outcome"], "merged");
}
