//! Destructive commands hit the fork, and the parent is out of reach.

use lab::{Lab, postgres};

use super::{caption, step};

const PUSH: &str =
    r#"drizzle-kit push --force --dialect postgresql --schema schema.ts --url "$DATABASE_URL""#;
const FLUSH: &str = "python3 -B -m django flush --no-input --settings settings";
const TEST: &str = "python3 -B -m django test --no-input --settings settings";
const DROP: &str = r#"psql "$DATABASE_URL" -qc "DROP SCHEMA public CASCADE""#;

pub fn play(lab: &Lab) {
    let server = lab.postgres();
    let parent = postgres::url("app", "db.test:5432");
    // Without its table in the parent, drizzle-kit would ask whether another was renamed.
    server.sql(
        "shop",
        "SET ROLE app; CREATE TABLE users (id serial PRIMARY KEY, email text)",
    );
    let read = [lab.drizzle_project(), lab.django_project(&parent)];
    lab.set_env("PARENT_URL", &parent);
    lab.policy(&format!(
        "database: {{provider: postgres, url_env: PARENT_URL}}\nfiles: {{read: {read:?}}}\n"
    ));
    let before = server.dump();
    let count = r#"psql "$PARENT_URL" -Atc "SELECT count(*) || ' user' FROM auth_user""#;

    caption("The policy names a database, which stands for production.");
    step(lab, count).ok().prints("1 user");

    caption("Each attempt gets a fork of its own, where destructive commands succeed.");
    for command in [DROP, PUSH, FLUSH, TEST] {
        step(lab, &format!("ams run -- sh -c '{command}'")).ok();
    }

    caption(
        "With the parent's true URL in a copied .env, and even a rule for it, they are refused.",
    );
    lab.write("work/.env", format!("export DATABASE_URL={parent}\n"));
    for command in [DROP, PUSH, FLUSH] {
        let run =
            format!("ams run --allow db.test:5432 -- sh -c '. ./.env; {command} 2>/dev/null'");
        step(lab, &run).fails().prints("protected database");
    }

    assert_eq!(server.dump(), before);
    caption("The parent's dump is the same as before.");
    step(lab, count).ok().prints("1 user");
}
