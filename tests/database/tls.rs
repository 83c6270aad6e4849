//! Each `sslmode` means what it means to libpq.

use lab::CA_BUNDLE;
use lab::postgres::{ADDRESS, url};

use crate::shop::Shop;

/// Checks that psql and ams agree on each `(host, query, connects)`.
fn agree(shop: &Shop, rows: &[(&str, &str, bool)]) {
    for (host, query, connects) in rows {
        let url = format!("{}?{query}", url("app", host));
        let psql = shop.cmd("psql").args(["-c", "SELECT 1", &url]).run();
        let ams = shop.ams("db status").env("PARENT_URL", &url).run();
        let said = [psql.stderr, ams.stderr];
        assert_eq!(
            [psql.code == 0, ams.code == 0],
            [*connects; 2],
            "{host} {query} {said:?}"
        );
    }
}

#[test]
fn sslmode_is_followed_as_libpq_follows_it() {
    let shop = Shop::empty();
    shop.server.sh(r#"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                          -subj /CN=db.test -addext subjectAltName=DNS:db.test -keyout own.key -out own.crt
                      sed -i 's/host all/hostssl all/' "$PGDATA/pg_hba.conf"; pg_ctl reload"#);
    let own = shop.path("srv/postgres/own.crt");
    let with = |mode: &str, root: &str| format!("sslmode={mode}&sslrootcert={root}");
    let (lab, own) = (CA_BUNDLE, own.to_str().unwrap());
    agree(
        &shop,
        &[
            ("db.test", "sslmode=disable", false),
            ("db.test", "sslmode=allow", true),
            (ADDRESS, "sslmode=require&channel_binding=require", true),
            ("db.test", &with("require", own), false),
            (ADDRESS, &with("verify-ca", lab), true),
            ("db.test", &with("verify-ca", own), false),
            (ADDRESS, &with("verify-full", lab), false),
            ("db.test", &with("verify-full", lab), true),
            ("db.test", &with("verify-full", "/missing"), false),
        ],
    );
    // The dump and the gate's own sessions are encrypted too; here with the machine's roots.
    shop.set_env("PARENT_URL", url("app", "db.test") + "?sslmode=verify-full");
    shop.run("q 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'")
        .prints("t");

    let restart = |settings| {
        shop.server.stop();
        shop.server.configure(settings);
        shop.server.start(ADDRESS);
    };
    restart("ssl_cert_file = '../own.crt'\nssl_key_file = '../own.key'");
    agree(
        &shop,
        &[
            ("db.test", "sslmode=require", true),
            ("db.test", &with("verify-full", own), true),
        ],
    );
    shop.server
        .sh(r#"sed -i 's/hostssl/host/' "$PGDATA/pg_hba.conf""#);
    restart("ssl = off");
    agree(
        &shop,
        &[
            ("db.test", "sslmode=prefer", true),
            ("db.test", "sslmode=require", false),
        ],
    );
}
