//! A lab with a parent database, and a policy that forks it.

use std::ops::Deref;
use std::path::Path;

use lab::postgres::{self, PASSWORD, Postgres};
use lab::{Cmd, Lab, Output};

/// For an attempt's script: `q STATEMENTS [PSQL ARGUMENTS]` prints bare rows, and `refused` runs a
/// command that must fail. The script stops at the first fault.
const PRELUDE: &str = r#"set -e
    q() { statements=$1; shift; psql -XqAt -v ON_ERROR_STOP=1 -c "$statements" "$@"; }
    refused() { if "$@" 2>&1; then echo "not refused: $*" >&2; exit 99; fi; }
"#;

/// [`PASSWORD`] with one round of stretching, since a debug build takes long over 4096.
const VERIFIER: &str = "SCRAM-SHA-256$1:bGFi$508OCU+Ry/I1qhRIUEFKV22XTWXwDxvmRlyhA3Woh5Y=:LOhvmPEI/n1Xl1/ZT+VOwC02lm5F/wH96B5JlhZuVvs=";

pub const COUNT: &str = "q 'SELECT count(*) || $$ users$$ FROM users'";

pub struct Shop {
    pub lab: Lab,
    pub server: Postgres,
    inventory: String,
    provider: &'static str,
}

impl Deref for Shop {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Shop {
    pub fn new() -> Self {
        Self::empty().filled()
    }

    pub fn empty() -> Self {
        Self::in_lab(Lab::new(), "postgres")
    }

    /// An empty one with the provider `local`.
    pub fn local() -> Self {
        Self::in_lab(Lab::new(), "local")
    }

    /// The same, on PostgreSQL 18.
    pub fn local_18() -> Self {
        let lab = Lab::new();
        Self::with(lab.postgres_18(), lab, "local")
    }

    pub fn in_lab(lab: Lab, provider: &'static str) -> Self {
        // Debian's psql is a Perl script that starts slowly.
        lab.add_to_path(postgres::programs());
        Self::with(lab.postgres(), lab, provider)
    }

    pub fn filled(self) -> Self {
        self.server.sql("shop", include_str!("shop.sql"));
        self
    }

    fn with(server: Postgres, lab: Lab, provider: &'static str) -> Self {
        server.sql("postgres", &format!("ALTER ROLE app PASSWORD '{VERIFIER}'"));
        lab.set_env("PARENT_URL", postgres::url("app", "db.test"));
        let inventory = server.inventory();
        let shop = Self {
            lab,
            server,
            inventory,
            provider,
        };
        shop.configure("");
        shop
    }

    /// Writes the policy, with `keys` added to its `database` section.
    pub fn configure(&self, keys: &str) {
        self.configure_with(keys, "");
    }

    /// Likewise, with `more` lines of the policy.
    pub fn configure_with(&self, keys: &str, more: &str) {
        self.policy(&format!(
            "database: {{provider: {}, url_env: PARENT_URL, {keys}}}\n{more}",
            self.provider
        ));
    }

    /// Lets attempts read the directory of a tool.
    pub fn let_read(&self, tool: &Path) {
        self.configure_with("", &format!("files: {{read: [{tool:?}]}}"));
    }

    /// Continues an attempt with one statement.
    pub fn go_on(&self, options: &str, statement: &str) -> Output {
        let script = format!("touch $AMS_ATTEMPT_ID; psql -XAtc '{statement}'");
        self.ams(&format!("continue {options} -- sh -c"))
            .arg(script)
            .run()
    }

    pub fn script(&self, options: &str, script: &str) -> Cmd<'_> {
        self.attempt(options, &format!("{PRELUDE}{script}"))
    }

    /// Runs an attempt that must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        self.script("", script).run().ok().never(PASSWORD)
    }

    /// Runs an attempt that must not start, and checks that it left nothing.
    #[track_caller]
    pub fn cannot_start(&self) -> Output {
        let output = self.attempt("", "echo it-ran").run();
        let output = output.exits(125).never("it-ran").never(PASSWORD);
        self.assert_not_kept(PASSWORD);
        output
    }

    #[track_caller]
    pub fn assert_no_forks(&self) {
        assert_eq!(self.server.inventory(), self.inventory);
    }

    /// Whether each snapshot accepts connections.
    pub fn snapshots(&self) -> String {
        let query = "SELECT datallowconn FROM pg_database WHERE datname LIKE 'ams_snapshot%'";
        self.server.sql("postgres", query)
    }

    /// The named steps that an attempt passes.
    pub fn steps(&self, script: &str) -> Vec<String> {
        let file = self.write("steps", "");
        self.script("", script)
            .env("AMS_TEST_STEPS", file)
            .run()
            .ok();
        let mut steps: Vec<_> = self.read("steps").lines().map(String::from).collect();
        steps.sort();
        steps.dedup();
        steps
    }

    /// Runs an attempt whose supervisor is killed at `step`.
    #[track_caller]
    pub fn kill_at(&self, step: &str, script: &str) {
        self.script("", script)
            .env("AMS_TEST_DIE_AT", step)
            .run()
            .says("the supervisor was killed");
    }
}

/// The record's schema changes as `object: change`, behind `!` if destructive.
pub fn changes(record: &serde_json::Value) -> Vec<String> {
    let describe = |change: &serde_json::Value| {
        let mark = if change["destructive"] == true {
            "!"
        } else {
            ""
        };
        let [object, what] = ["object", "change"].map(|key| change[key].as_str().unwrap());
        format!("{mark}{object}: {what}")
    };
    record["schema_changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}
