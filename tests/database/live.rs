//! Against real accounts. `docs/reference/databases.md` says how to run it.

use std::process::Command;
use std::{env, fs};

use serde_json::Value;

#[test]
#[ignore = "needs NEON_API_KEY and NEON_PROJECT_ID, and creates a branch in that project"]
fn a_live_neon_branch_is_made_used_and_deleted() {
    let project = env::var("NEON_PROJECT_ID").expect("NEON_PROJECT_ID");
    let account = env::var("CLOUDFLARE_ACCOUNT_ID").ok();
    let hyperdrive = account.as_ref().map_or(String::new(), |id| {
        format!("hyperdrive: {{account_id: '{id}', api_token_env: CLOUDFLARE_API_TOKEN}}")
    });
    let scratch = tempfile::tempdir_in("/var/tmp").unwrap();
    let [policy, work, result] =
        ["policy.yaml", "work", "result.json"].map(|name| scratch.path().join(name));
    fs::write(
        &policy,
        format!("database: {{provider: neon, project_id: {project}, {hyperdrive}}}"),
    )
    .unwrap();
    fs::create_dir(&work).unwrap();
    let ams = |arguments: &[&str]| {
        let mut ams = Command::new(lab::ams_binary());
        ams.env("AMS_POLICY", &policy)
            .env("AMS_STATE_DIR", scratch.path().join("state"));
        let output = ams.current_dir(&work).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };

    let script =
        r#"psql -c 'CREATE TABLE ams_live ()' && psql -c 'SELECT 1' "$SHADOW_DATABASE_URL" && env"#;
    let said = ams(&[
        "run",
        "--result",
        result.to_str().unwrap(),
        "--",
        "sh",
        "-c",
        script,
    ]);
    assert_eq!(
        said.contains("AMS_HYPERDRIVE_ID="),
        account.is_some(),
        "{said}"
    );
    assert!(
        !said.contains("may be left") && !said.contains("unknown"),
        "{said}"
    );
    let record: Value = serde_json::from_slice(&fs::read(&result).unwrap()).unwrap();
    assert_eq!(
        record["schema_changes"][0]["object"],
        "table public.ams_live"
    );
    // Its sweep lists both accounts, and would name whatever was left.
    let swept = ams(&["gc"]);
    assert!(
        !swept.contains("Neon branch") && !swept.contains("Hyperdrive config"),
        "{swept}"
    );
}
