//! A running `ams serve`, and a tenant's view of it through curl.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use lab::{Cmd, Lab, Running, Side, wait_for};
use serde_json::{Value, json};

pub const ADDRESS: &str = "127.0.0.1:8080";
pub const ACME_TOKEN: &str = "token-of-acme";
pub const BETA_TOKEN: &str = "token-of-beta";
/// A step that tells that it runs, and waits until [`Client::release`].
pub const HOLD: &str = r#"touch "$AMS_ARTIFACTS/held"
    for i in $(seq 3000); do [ -e "$AMS_ARTIFACTS/go" ] && break; sleep 0.05; done"#;

/// What a test adds to the policy: lines at its top, and keys of the server and of each tenant.
#[derive(Default)]
pub struct Extra<'a> {
    pub top: &'a str,
    pub server: &'a str,
    pub acme: &'a str,
    pub beta: &'a str,
}

/// A lab with two tenants. acme has the repository `shop`, and beta has `blog`.
pub fn lab_with(extra: Extra) -> Lab {
    let lab = Lab::as_user();
    lab.repo();
    lab.mkdir("srv");
    lab.sh("git clone -q --bare . ../srv/blog.git").run().ok();
    let token = lab.write("srv/beta-token", BETA_TOKEN);
    chown(&token, Some(0), Some(0)).unwrap();
    fs::set_permissions(&token, fs::Permissions::from_mode(0o600)).unwrap();
    write_policy(&lab, extra);
    lab
}

pub fn write_policy(lab: &Lab, extra: Extra) {
    let Extra {
        top,
        server,
        acme,
        beta,
    } = extra;
    let root = lab.path("");
    let root = root.display();
    lab.policy(&format!(
        "{top}\nserver: {{user: dev, workspace_root: {root}workspaces, tenants: {{
           acme: {{token_env: ACME_TOKEN, repos: {{shop: {root}work}}, {acme}}},
           beta: {{token_file: {root}srv/beta-token, repos: {{blog: {root}srv/blog.git}}, {beta}}}
           }}, {server}}}\n"
    ));
}

pub fn serve<'a>(lab: &'a Lab, options: &str) -> Cmd<'a> {
    let serve = lab.ams("serve").words(options);
    serve.user(0).env("ACME_TOKEN", ACME_TOKEN)
}

pub fn start(lab: &Lab) -> Running {
    ready(serve(lab, &format!("--listen {ADDRESS}")))
}

/// Starts a server whose log the lab shows if the test fails, and returns acme's view of it.
pub fn served(lab: &Lab) -> Client<'_> {
    lab.keep(start(lab));
    acme(lab)
}

pub fn ready(serve: Cmd) -> Running {
    let server = serve.spawn();
    server.wait_for_stderr("listening");
    server
}

/// A host agent for the user `dev`. It has another network namespace than its callers.
pub fn start_agent(lab: &Lab) -> Running {
    let policy = lab.write("srv/agent.yaml", "server: {socket_group: dev}");
    let serve = lab.daemon(Side::Server, "ams").arg("serve");
    ready(serve.env("AMS_POLICY", policy))
}

#[derive(Clone)]
pub struct Client<'a> {
    pub lab: &'a Lab,
    pub url: String,
    pub token: &'a str,
    pub repo: &'a str,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

pub fn acme(lab: &Lab) -> Client<'_> {
    let (url, token, repo) = (format!("http://{ADDRESS}"), ACME_TOKEN, "shop");
    Client {
        lab,
        url,
        token,
        repo,
    }
}

pub fn beta(lab: &Lab) -> Client<'_> {
    Client {
        token: BETA_TOKEN,
        repo: "blog",
        ..acme(lab)
    }
}

/// The path of an attempt.
pub fn path_of(record: &Value) -> String {
    let (run, id) = (&record["run_id"], &record["attempt_id"]);
    format!("/runs/{run}/attempts/{id}").replace('"', "")
}

impl Client<'_> {
    pub fn curl(&self, method: &str, path: &str) -> Cmd<'_> {
        let authorization = format!("Authorization: Bearer {}", self.token);
        (self
            .lab
            .daemon(Side::Client, "curl")
            .words("-sSiN --path-as-is -H Expect:"))
        .args(["-X", method, "-H", &authorization])
        .arg(format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> Answer {
        Answer::parse(&self.curl("GET", path).run().ok().stdout)
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Answer {
        let post = self.curl("POST", path).words("--data-binary @-");
        Answer::parse(&post.stdin(body.to_string()).run().ok().stdout)
    }

    /// Makes a run with a step for each script, and returns its path.
    pub fn run_of(&self, scripts: &[&str]) -> String {
        let step = |script| json!({"name": "step", "command": ["sh", "-c", script]});
        let chain: Vec<_> = scripts.iter().map(step).collect();
        let made = self.post("/runs", json!({"repo": self.repo, "chain": chain}));
        format!("/runs/{}", made.json(201)["run_id"].as_str().unwrap())
    }

    pub fn execute(&self, run: &str) -> Answer {
        self.post(&format!("{run}/chain/execute"), "")
    }

    /// The final record of a new attempt.
    pub fn complete(&self, run: &str) -> Value {
        let path = format!("{run}/chain/execute?wait=true");
        self.post(&path, "").json(200)
    }

    /// The output of a new attempt, which must succeed.
    pub fn output_of(&self, script: &str) -> String {
        let record = self.complete(&self.run_of(&[script]));
        let output = self.get(&(path_of(&record) + "/output")).body;
        assert_eq!(record["status"], "succeeded", "{output}");
        output
    }

    /// Starts an attempt, and returns its path once it waits between the two scripts.
    pub fn hold_between(&self, before: &str, after: &str) -> String {
        let run = self.run_of(&[before, HOLD, after]);
        let attempt = path_of(&self.execute(&run).json(202));
        wait_for("the attempt to hold", || {
            let held = self.get(&format!("{attempt}/artifacts/held"));
            if held.status != 200 {
                let record = self.get(&attempt).json(200);
                assert!(record["finished_at"].is_null(), "{record}");
            }
            (held.status == 200).then_some(()).ok_or(held.body)
        });
        attempt
    }

    pub fn release(&self, attempt: &str) {
        release_in(&self.lab.state(), attempt);
    }

    pub fn final_record(&self, attempt: &str) -> Value {
        wait_for("the attempt to end", || {
            let answer = self.get(attempt);
            let record: Value = serde_json::from_str(&answer.body).unwrap();
            let has_ended = record["finished_at"].is_string();
            has_ended.then_some(record).ok_or(answer.body)
        })
    }
}

impl Answer {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let (head, body) = text.split_once("\r\n\r\n").expect("an HTTP answer");
        let status = head[9..12].parse().unwrap();
        Self {
            status,
            head: head.to_lowercase(),
            body: body.to_owned(),
        }
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        assert!(!self.body.contains("/ams-lab-"), "a host path: {self:?}");
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) {
        let refusal = self.json(status);
        assert_eq!(refusal["error"], code, "{self:?}");
        assert!(refusal["message"].as_str().unwrap().len() > 10, "{self:?}");
    }
}

/// As [`Client::release`], for a server that has another state directory.
pub fn release_in(state: &Path, attempt: &str) {
    let evidence = attempt
        .replace("/runs/", "artifacts/")
        .replace("/attempts", "");
    fs::write(state.join(evidence).join("files/go"), "").unwrap();
}
