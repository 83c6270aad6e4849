//! Forks along a chain of attempts.

use crate::cloud::{Cloud, HYPERDRIVE};
use crate::shop::{Shop, changes};

fn schema_of(shop: &Shop, id: &str) -> Vec<String> {
    changes(&shop.ams(&format!("show --json {id}")).run().ok().json())
}

const FIRST: &str = "touch one; q 'DROP VIEW totals; CREATE TABLE answers AS SELECT 42 AS n'";

#[test]
fn a_kept_fork_goes_to_the_first_continuation_and_outlives_its_maker() {
    let shop = Shop::new();
    shop.repo();
    shop.configure("keep_until_merge: true");
    shop.script("--run-id r", FIRST).run().ok();
    shop.go_on("", "SELECT n FROM answers")
        .ok()
        .prints("42")
        .says("going on with");
    shop.go_on("r-a1", "SELECT n FROM answers")
        .fails()
        .says("this is a fresh fork");
    for line in ["discard r-a1", "discard r-a3", "gc"] {
        shop.ams(line).run().ok();
    }
    let unreachable = shop.ams("continue r-a2 -- true").env_remove("PARENT_URL");
    unreachable.run().exits(125).says("which stays");
    shop.go_on("", "DROP TABLE answers").ok();
    assert_eq!(
        schema_of(&shop, "r-a5"),
        [
            "!view public.totals: dropped",
            "column public.answers.n: created: integer",
            "table public.answers: created",
            "!table public.answers: dropped"
        ]
    );
    shop.ams("merge --approve-schema").run().ok();
    shop.assert_no_forks();
}

#[test]
fn a_merge_judges_the_schema_of_the_whole_chain_also_after_a_fresh_fork() {
    let shop = Shop::new();
    shop.repo();
    shop.script("--run-id r", FIRST).run().ok();
    shop.go_on("", "SELECT count(*) FROM totals")
        .ok()
        .says("`database.keep_until_merge: true`");
    shop.go_on("--no-db", "").fails();
    shop.ams("merge")
        .run()
        .exits(1)
        .says("public.totals: dropped");
    shop.assert_no_forks();
}

#[test]
fn a_kept_fork_that_is_gone_gives_way_to_a_fresh_one() {
    let shop = Shop::new();
    shop.repo();
    shop.configure("keep_until_merge: true");
    let name = shop.run("q 'SELECT current_database()'").text();
    shop.server
        .sql("postgres", &format!("DROP DATABASE {name}"));
    shop.go_on("", "SELECT count(*) FROM users")
        .ok()
        .says("is gone");
    shop.ams("discard").run().ok();
    shop.assert_no_forks();
}

#[test]
fn a_kept_neon_branch_is_taken_over_with_a_new_config_and_no_other_database() {
    let shop = Shop::new();
    shop.repo();
    shop.server
        .sql("postgres", "CREATE DATABASE other OWNER app");
    let cloud = Cloud::start(&shop);
    Cloud::configure(&shop, &format!("keep_until_merge: true, {HYPERDRIVE}"));
    shop.run(&format!("{FIRST}; q 'CREATE DATABASE extra' -d postgres"));
    shop.go_on("", "SELECT n FROM answers").ok().prints("42");
    shop.ams("continue -- psql -d extra -c SELECT").run().ok();
    shop.ams("continue -- psql -d other -c SELECT")
        .run()
        .fails();
    assert_eq!(cloud.branch_names().len(), 2);
    assert_eq!(cloud.state().configs.len(), 1);
    shop.ams("merge --approve-schema").run().ok();
    assert_eq!(cloud.branch_names().len(), 1);
    assert_eq!(cloud.state().configs.len(), 0);
}
