//! The provider `neon`, and Hyperdrive.

use std::time::Duration;

use lab::Side;
use lab::postgres::{ADDRESS, PASSWORD};
use serde_json::{Value, json};

use crate::cloud::{CLOUDFLARE_TOKEN, Cloud, Fault, HYPERDRIVE, NEON_KEY, PARENT_HOST};
use crate::shop::{COUNT, Shop, changes};

fn start() -> (Shop, Cloud) {
    let shop = Shop::new();
    let cloud = Cloud::start(&shop);
    (shop, cloud)
}

#[test]
fn a_branch_and_a_config_are_made_used_and_deleted() {
    let (shop, cloud) = start();
    shop.server
        .sql("postgres", "CREATE DATABASE other OWNER app");
    let before = shop.server.dump();
    for name in ["staging-old", "staging-2", "staging"] {
        cloud.state().add_foreign(name, Value::Null);
    }
    Cloud::configure(&shop, &format!("parent_branch: staging, {HYPERDRIVE}"));
    let script = r#"q 'DROP VIEW totals' "$CLOUDFLARE_HYPERDRIVE_LOCAL_CONNECTION_STRING_DB"
                    q 'CREATE DATABASE extra' -d postgres; q 'SELECT 1' -d extra
                    q 'CREATE TABLE t ()' "$SHADOW_DATABASE_URL"; refused q 'SELECT 1' -d other
                    env; echo ready; cat"#;
    let attempt = shop.script("", script).spawn();
    attempt.wait_for_stdout("ready");
    let (password, config) = {
        let state = cloud.state();
        let (branch, config) = (&state.branches[4], &state.configs[0]);
        assert_eq!(branch.json["parent_id"], "br-4");
        assert_eq!(branch.annotation["ams"], branch.json["name"]);
        assert_ne!(branch.password, PASSWORD);
        assert_eq!(config["origin"]["password"], branch.password);
        assert_eq!(config["origin"]["host"], "ep-fork-0.eu.neon.test");
        assert_eq!(config["caching"]["disabled"], true);
        (
            branch.password.clone(),
            config["id"].as_str().unwrap().to_owned(),
        )
    };

    let mut output = attempt
        .wait()
        .ok()
        .prints(&format!("AMS_HYPERDRIVE_ID={config}\n"));
    for secret in [&password, PASSWORD, NEON_KEY, CLOUDFLARE_TOKEN] {
        output = output.never(secret);
        shop.assert_not_kept(secret);
    }
    assert_eq!(changes(&output.record()), ["!view public.totals: dropped"]);
    assert_eq!(cloud.branch_names().len(), 4);
    assert!(cloud.state().configs.is_empty());
    assert_eq!(shop.server.dump(), before);

    Cloud::configure(&shop, "mode: read-only");
    let output = shop.run(&format!("{COUNT}; refused q 'DELETE FROM orders'"));
    output.prints("2 users").prints("permission denied");
}

#[test]
fn a_lost_reply_leaves_no_branch_and_a_full_quota_is_named() {
    let (shop, cloud) = start();
    cloud.state().branch_quota = 3;
    cloud.state().branch_faults.push_back(Fault::LostReply);
    shop.run(COUNT).prints("2 users");
    assert_eq!(cloud.branch_names(), ["main"]);

    // With no way to look for it either, it is left to gc.
    cloud.state().branch_faults.push_back(Fault::LostReply);
    cloud.state().lists_fail = true;
    shop.cannot_start().says("did not answer").says("`ams gc`");
    cloud.state().lists_fail = false;
    // A copy of its name without the annotation is not ams's.
    let lookalike = cloud.branch_names()[1].replace("-a1-", "-a2-");
    cloud.state().add_foreign(&lookalike, Value::Null);

    shop.cannot_start()
        .says("branches limit exceeded")
        .says("BRANCHES_LIMIT_EXCEEDED");
    shop.ams("gc").run().ok();
    assert_eq!(cloud.branch_names(), ["main", &lookalike]);
    shop.run(COUNT).prints("2 users");
}

#[test]
fn gc_pages_through_orphans_and_deletes_only_its_own() {
    let (shop, cloud) = start();
    Cloud::configure(&shop, HYPERDRIVE);
    let live = shop
        .script("", &format!("echo ready; cat; {COUNT}"))
        .spawn();
    live.wait_for_stdout("ready");
    let owner = shop.read(shop.state().join("database-owner"));
    let others = [
        "ams-x-a1-0123456789ab-0123456789ab".to_owned(),
        format!("{owner}-notes"),
    ];
    let orphans = (1..=3).map(|number| format!("ams-lost-a{number}-{owner}-0123456789ab"));
    for (id, name) in others.iter().cloned().chain(orphans).enumerate() {
        cloud.state().add_foreign(&name, json!({"ams": name}));
        cloud
            .state()
            .configs
            .push(json!({"id": format!("old{id}"), "name": name}));
    }
    // One service's refusal does not stop the other's sweep.
    shop.ams("gc")
        .env("CF_TOKEN", "wrong")
        .run()
        .prints("Cloudflare");
    assert_eq!(cloud.branch_names().len(), 4);
    shop.ams("gc").run().ok();
    assert_eq!(
        (cloud.branch_names().len(), cloud.state().configs.len()),
        (4, 3)
    );
    live.wait().ok().prints("2 users");
    assert_eq!(cloud.branch_names()[1..], others);
}

#[test]
fn the_command_waits_for_the_branch_but_not_for_ever() {
    let (shop, cloud) = start();
    cloud
        .state()
        .branch_faults
        .extend([423, 429, 503].map(Fault::Status));
    cloud.state().boot = Duration::from_secs(5);
    shop.run(COUNT).prints("2 users");
    let posts = cloud
        .state()
        .log
        .iter()
        .filter(|line| line.ends_with("/branches"))
        .count();
    assert_eq!(posts, 4);

    cloud.state().boot = Duration::MAX;
    Cloud::configure(&shop, "ready_timeout: 25s");
    shop.cannot_start().says("ready_timeout");
    assert_eq!(cloud.branch_names(), ["main"]);
}

#[test]
fn bad_input_ends_in_125_with_its_cause_and_leaves_nothing() {
    let (shop, cloud) = start();
    let fails_with = |cause: &str| {
        let output = shop
            .cannot_start()
            .says(cause)
            .never("secret_")
            .never("rotated-secret");
        assert_eq!(cloud.branch_names(), ["main"]);
        assert!(cloud.state().configs.is_empty());
        output.never("may be left")
    };
    shop.set_env("NEON_KEY", "napi_secret_wrong");
    fails_with("check the API key");
    shop.set_env("NEON_KEY", NEON_KEY);

    shop.policy("database: {provider: neon, project_id: p, api_key_env: NEON_KEY, api_url: 'https://cache.test'}");
    fails_with("Neon API cannot be reached");
    Cloud::configure(&shop, "parent_branch: mian");
    fails_with("no branch \"mian\"");

    Cloud::configure(&shop, HYPERDRIVE);
    cloud.state().outcome = "failed";
    fails_with("is failed");
    cloud.state().outcome = "finished";
    cloud.state().config_quota = 0;
    fails_with("config limit reached");
    shop.set_env("CF_TOKEN", "cf_secret_wrong");
    fails_with("Cloudflare API refused with 403");

    // The URI says only `require`, and the certificate is checked all the same.
    shop.server.sh(
        r#"cd "$PGDATA"; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
                          -nodes -subj /CN=stranger -keyout tls.key -out tls.crt"#,
    );
    fails_with("certificate");
}

#[test]
fn gc_leaves_no_branch_or_config_wherever_the_supervisor_dies() {
    let (shop, cloud) = start();
    Cloud::configure(&shop, HYPERDRIVE);
    cloud.state().config_faults.push_back(Fault::LostReply);
    let mut steps = shop.steps(COUNT);
    steps.retain(|step| step.starts_with("database-"));
    assert!(steps.len() >= 6, "{steps:?}");
    for step in steps {
        eprintln!("dying at {step}");
        shop.kill_at(&step, COUNT);
        shop.ams("gc").run().ok();
        assert_eq!(cloud.branch_names(), ["main"]);
        assert!(cloud.state().configs.is_empty());
    }
}

#[test]
fn no_fork_is_handed_out_unless_the_parent_can_be_closed() {
    let (shop, cloud) = start();
    cloud.state().endpoints_status = Some(500);
    shop.cannot_start().says("no endpoints");
    assert_eq!(cloud.branch_names(), ["main"]);

    cloud.state().endpoints_status = Some(404);
    let reach = format!("{COUNT}; refused q 'SELECT 1' -h {ADDRESS} -p 5432");
    let output = shop.script("--permissive", &reach).run().ok();
    output.prints("2 users").says("protected database");
}

#[test]
fn the_parent_is_closed_on_neons_http_and_websocket_routes() {
    let (shop, _cloud) = start();
    shop.web();
    let routes = [
        (PARENT_HOST, ADDRESS),
        ("ep-parent-pooler.eu.neon.test", "198.51.100.41"),
        ("api.eu.neon.test", "198.51.100.42"),
        ("ep-stranger.eu.neon.test", "198.51.100.43"),
    ];
    let proxies = routes.map(|(name, address)| {
        shop.name(name, &[address]);
        shop.tcp(Side::Server, &format!("{address}:443"))
    });
    let by_name =
        routes.map(|(name, _)| format!("refused curl -sS https://{name}/sql https://{name}/v2\n"));
    let script = format!(
        "{} refused curl -sS --resolve api.test:443:198.51.100.42 https://api.test/sql
         refused q 'SELECT 1' -h {PARENT_HOST} -p 5432; curl -sS https://api.test",
        by_name.concat()
    );
    for options in [
        "--allow *.neon.test:* --allow api.test",
        "--permissive --no-db",
    ] {
        let output = shop
            .script(options, &script)
            .run()
            .ok()
            .prints("\napi.test\n");
        routes
            .iter()
            .fold(output.says("protected database"), |output, (name, _)| {
                output.denied(name)
            });
    }
    assert_eq!(proxies.each_ref().map(|proxy| proxy.arrivals()), [0; 4]);
}

#[test]
fn a_project_that_refuses_an_expiry_is_forked_without_one() {
    let (shop, cloud) = start();
    cloud.state().refuses_expiry = true;
    shop.run(COUNT).prints("2 users").says("refuses an expiry");
    assert_eq!(cloud.branch_names().len(), 1);
}

#[test]
fn the_apis_are_reached_through_the_policys_proxy_whose_password_is_not_stored() {
    let (shop, cloud) = start();
    for name in ["branches.test", "cloudflare.test"] {
        shop.name(name, &[]);
    }
    let hosts = shop.write(
        "srv/squid.hosts",
        "203.0.113.40 branches.test\n203.0.113.41 cloudflare.test\n",
    );
    let config = format!(
        "http_port 198.51.100.90:3128\nhosts_file {}\nvisible_hostname proxy.test\npid_filename none\npinger_enable off\n\
                          cache_mem 0\ncache_log /dev/null\naccess_log none\nhttp_access allow all\n",
        hosts.display()
    );
    shop.daemon(Side::Server, "squid")
        .words("-N -f")
        .arg(shop.write("srv/squid.conf", config))
        .serve("198.51.100.90:3128");
    Cloud::configure(&shop, &format!("keep_until_merge: true, {HYPERDRIVE}"));
    shop.cannot_start().says("cannot be reached");
    let policy = shop.read("home/.config/ams/policy.yaml");
    shop.policy(&format!(
        "{policy}\nnetwork: {{proxy: 'http://me:proxy-secret@198.51.100.90:3128'}}"
    ));
    shop.run(COUNT).prints("2 users");
    shop.assert_not_kept("proxy-secret");
    shop.ams("discard").run().ok();
    assert_eq!(cloud.branch_names(), ["main"]);
    assert!(cloud.state().configs.is_empty());
}
