//! Forking a PostgreSQL database, and querying it through the gate.

use anyhow::Result;
use lab::postgres;

use super::rig::{AMS, BARE, Rig};
use super::table::{Goal, Row, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let server = rig.lab.postgres();
    rig.lab.add_to_path(postgres::programs());
    rig.lab.set_env("PARENT", postgres::url("app", "db.test"));
    rig.sh(&format!("pgbench -iq -s {} $PARENT", rig.size(10, 1)))
        .run()
        .ok();
    server.sql(
        "postgres",
        "CREATE DATABASE original TEMPLATE shop OWNER app",
    );
    let size = server.sql(
        "postgres",
        "SELECT pg_size_pretty(pg_database_size('shop'))",
    );

    let mut rows = Vec::new();
    for (provider, start, rate) in [("local", 1.0, 0.9), ("postgres", 1.2, 0.8)] {
        rig.policy(&format!(
            "database: {{provider: {provider}, url_env: PARENT}}"
        ));
        // The round that warms caches also makes ams's snapshot.
        let copy = "psql -q $PARENT -c 'CREATE DATABASE copy TEMPLATE original'";
        let forks = rig.turns(5, &[copy, &format!("{AMS} echo")], |command| {
            server.sql("postgres", "DROP DATABASE IF EXISTS copy; CHECKPOINT;");
            rig.number(&format!("xtask probe output 1 {command}"))
        });

        // Both sides start each round from a fresh copy, since pgbench slows as its tables age.
        let direct = postgres::url("app", "db.test").replace("/shop", "/copy");
        let load = format!("pgbench -n -T {} \"$DATABASE_URL\"", rig.size(2, 1));
        let rates = rig.turns(9, &[BARE, AMS], |under| {
        if *under == BARE {
            server.sql("postgres", "DROP DATABASE IF EXISTS copy; CREATE DATABASE copy TEMPLATE original STRATEGY FILE_COPY;");
        }
        let url = if *under == BARE { format!("DATABASE_URL={direct}") } else { String::new() };
        rig.number(&format!("{url} {under} sh -c '{load}' | awk '/^tps/ {{print $3}}'"))
    });

        let fork = format!(
            "Start with a warm `{provider}` fork of {size}, against `CREATE DATABASE ... TEMPLATE`"
        );
        rows.push(Row::new(fork, Unit::Seconds, Goal::AtMost(start), forks));
        rows.push(Row::new(
            format!("pgbench transactions on a `{provider}` fork"),
            Unit::PerSecond,
            Goal::AtLeast(rate),
            rates,
        ));
    }
    Ok(rows)
}
