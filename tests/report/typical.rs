//! An attempt that has something for every section. The README's screenshot shows this one.

use lab::{Lab, postgres};
use serde_json::json;

use crate::browser::Page;

const TOTAL: &str = r#"import { Cart } from "./cart";

export function total(cart: Cart): number {
  const sum = cart.items.reduce((sum, item) => sum + item.cents, 0);
  return sum - cart.discount;
}
"#;

#[test]
fn the_page_tells_what_the_attempt_did_and_its_commands_work() {
    let lab = Lab::new();
    lab.web();
    let table = "SET ROLE app; CREATE TABLE orders (id int, discount int)";
    lab.postgres().sql("shop", table);
    lab.set_env("PARENT_URL", postgres::url("app", "db.test"));
    lab.policy(
        "network: {allow: [npm.test, '*.cdn.test', GET api.test /v1/**]}\n\
         database: {provider: postgres, url_env: PARENT_URL}",
    );
    lab.repo();
    let base = lab.commit(&[("src/total.ts", TOTAL), ("agent", include_str!("agent.sh"))]);
    lab.ams("run --run-id coupons -- ./agent").run().ok();

    let page = Page::open(&lab, "coupons-a1", "typical");
    page.shows(
        "verdict",
        &[
            "Succeeded, with 3 things to check 1 destructive schema change",
            "1 destination refused: telemetry.test",
            "Data could have left through *.cdn.test",
            "2 files +8 −2",
        ],
    );
    page.shows(
        "destinations",
        &[
            "refused telemetry.test no rule allows this name To permit it: --allow telemetry.test",
            "allowed assets.cdn.test:443 *.cdn.test broad opens many hosts at once 2",
            "allowed npm.test:443 npm.test unknown",
            "GET api.test /v1/** signal",
        ],
    );
    page.shows(
        "timeline",
        &["allowed api.test:443 GET /v1/docs/coupons curl"],
    );
    page.shows(
        "schema",
        &["orders.discount dropped destructive", "orders.coupon"],
    );
    page.shows(
        "changes",
        &[
            "src/coupon.ts",
            "new file",
            "- return sum - cart.discount; + return sum - discount",
        ],
    );
    page.shows("output", &["ALTER TABLE ✓ 14 tests passed"]);
    let refused = &lab.ams("show coupons-a1 --json").run().json()["denied"][0]["count"];
    assert_eq!(*refused, page.charted("refused"));
    assert!(page.charted("allowed") >= 15);

    let html = lab.read("typical.html");
    assert!(html.contains(&base));
    assert!(!html.contains(postgres::PASSWORD) && !html.contains(lab.path("").to_str().unwrap()));
    let merge = "ams merge coupons-a1 --approve-schema";
    let commands = [
        merge,
        "ams discard coupons-a1",
        "ams run --allow telemetry.test -- COMMAND",
        "ams policy suggest coupons-a1",
    ];
    assert_eq!(page.0["commands"], json!(commands));
    lab.sh(commands[3]).run().ok().prints("telemetry.test");
    lab.sh(merge).run().ok();
    lab.ams("report coupons")
        .run()
        .ok()
        .prints("Succeeded, and was merged")
        .never("ams discard");
}

#[test]
fn a_continued_attempt_shows_its_chain_and_artifacts() {
    let lab = Lab::new();
    lab.repo();
    lab.attempt("--run-id x --title 'Add coupons'", "echo one > a; exit 1")
        .run()
        .exits(1);
    lab.ams("continue -- sh -c 'echo two > a; seq 99 > $AMS_ARTIFACTS/coverage.txt'")
        .run()
        .ok();
    let page = Page::open(&lab, "x-a2", "continued");
    page.shows("chain", &["x-a1", "failed", "Add coupons"]);
    page.shows("artifacts", &["coverage.txt"]);
}
