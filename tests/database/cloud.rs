//! Stand-ins for the APIs of Neon and Cloudflare. A branch is a whole copy of the lab's server, so
//! as at Neon its roles have the parent's passwords.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use lab::postgres::{ADDRESS, PASSWORD, Postgres};
use lab::{Listener, Reply, Request};
use serde_json::{Value, json};

use crate::shop::Shop;

pub const NEON_KEY: &str = "napi_secret_51d0";
pub const CLOUDFLARE_TOKEN: &str = "cf_secret_77ab";
pub const PARENT_HOST: &str = "ep-parent.eu.neon.test";
/// How many branches can run at once.
const ENDPOINTS: usize = 3;
/// Smaller than any limit that a client asks for, so that every client must page.
const PAGE: usize = 2;

/// What happens to the next request that creates something.
pub enum Fault {
    Status(u16),
    /// It is carried out, and the answer is lost.
    LostReply,
}

pub struct Branch {
    pub json: Value,
    pub annotation: Value,
    pub password: String,
    /// Its number among the endpoints, and its server.
    compute: Option<(usize, Postgres)>,
}

#[derive(Default)]
pub struct State {
    pub branches: Vec<Branch>,
    pub configs: Vec<Value>,
    pub branch_quota: usize,
    pub config_quota: usize,
    pub branch_faults: VecDeque<Fault>,
    pub config_faults: VecDeque<Fault>,
    /// How long a branch refuses connections after its operations have finished.
    pub boot: Duration,
    /// What operations end as.
    pub outcome: &'static str,
    /// Lists answer 500.
    pub lists_fail: bool,
    pub refuses_expiry: bool,
    /// What the list of endpoints answers in place of 200.
    pub endpoints_status: Option<u16>,
    /// `METHOD path` of every request.
    pub log: Vec<String>,
    made: usize,
}

pub struct Cloud {
    state: Arc<Mutex<State>>,
    _sites: [Listener; 2],
}

impl Cloud {
    /// Starts both, and gives the shop a policy with the provider `neon`.
    pub fn start(shop: &Shop) -> Self {
        shop.name(PARENT_HOST, &[ADDRESS]);
        for number in 0..ENDPOINTS {
            shop.name(&host(number), &[&address(number)]);
        }
        shop.set_env("NEON_KEY", NEON_KEY);
        shop.set_env("CF_TOKEN", CLOUDFLARE_TOKEN);
        let mut state = State {
            branch_quota: 10,
            config_quota: 10,
            outcome: "finished",
            ..State::default()
        };
        state.add_foreign("main", Value::Null);
        state.branches[0].json["default"] = json!(true);
        let state = Arc::new(Mutex::new(state));
        let site = |name, address, serve: fn(&mut State, &Postgres, &Request) -> Reply| {
            let (state, parent) = (state.clone(), shop.server.clone());
            shop.mock(name, &[address], move |request| {
                let mut state = state.lock().unwrap();
                state
                    .log
                    .push(format!("{} {}", request.method, request.path));
                serve(&mut state, &parent, &request)
            })
        };
        let sites = [
            site("branches.test", "203.0.113.40", State::neon),
            site("cloudflare.test", "203.0.113.41", State::cloudflare),
        ];
        Self::configure(shop, "");
        Self {
            state,
            _sites: sites,
        }
    }

    pub fn configure(shop: &Shop, keys: &str) {
        shop.policy(&format!(
            "database: {{provider: neon, project_id: shop-1, api_key_env: NEON_KEY,
                        api_url: 'https://branches.test/api/v2', {keys}}}"
        ));
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn branch_names(&self) -> Vec<String> {
        let name = |branch: &Branch| branch.json["name"].as_str().unwrap().to_owned();
        self.state().branches.iter().map(name).collect()
    }
}

/// Keys for [`Cloud::configure`].
pub const HYPERDRIVE: &str = "hyperdrive: {binding: DB, account_id: acct1, api_token_env: CF_TOKEN,
                                           api_url: 'https://cloudflare.test/client/v4'}";

fn host(number: usize) -> String {
    format!("ep-fork-{number}.eu.neon.test")
}

fn address(number: usize) -> String {
    format!("198.51.100.{}", 100 + number)
}

/// The path's segments behind `prefix`, and the query.
fn split<'a>(request: &'a Request, prefix: &str) -> (Vec<&'a str>, HashMap<&'a str, &'a str>) {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let segments = path
        .strip_prefix(prefix)
        .unwrap_or("/elsewhere")
        .split('/')
        .skip(1);
    (
        segments.collect(),
        query
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .collect(),
    )
}

fn neon_error(status: u16, code: &str, message: &str) -> Reply {
    Reply::json(status, &json!({"code": code, "message": message}))
}

fn cloudflare_error(status: u16, message: &str) -> Reply {
    let errors = json!([{"code": 2000, "message": message}]);
    Reply::json(
        status,
        &json!({"success": false, "errors": errors, "result": null}),
    )
}

fn with_fault(fault: Option<Fault>, create: impl FnOnce() -> Reply) -> Reply {
    match fault {
        None => create(),
        Some(Fault::Status(429)) => neon_error(429, "", "slow down").header("retry-after", "1"),
        Some(Fault::Status(status)) => neon_error(status, "", "injected"),
        Some(Fault::LostReply) => {
            create();
            Reply::hang_up()
        }
    }
}

impl State {
    /// A branch that someone else made.
    pub fn add_foreign(&mut self, name: &str, annotation: Value) {
        self.made += 1;
        self.branches.push(Branch {
            json: json!({"id": format!("br-{}", self.made), "name": name, "default": false, "protected": false}),
            annotation,
            password: PASSWORD.to_owned(),
            compute: None,
        });
    }

    fn neon(&mut self, parent: &Postgres, request: &Request) -> Reply {
        let sent = request.header("authorization").unwrap_or_default();
        if sent != format!("Bearer {NEON_KEY}") {
            return neon_error(
                401,
                "",
                &format!("supplied credentials ({sent}) do not pass authentication"),
            );
        }
        let (path, query) = split(request, "/api/v2/projects/shop-1");
        let id = path.get(1).or(query.get("branch_id")).unwrap_or(&"br-1");
        let at = self
            .branches
            .iter()
            .position(|branch| branch.json["id"] == *id);
        let operation = |status| json!({"id": "op-1", "action": "start_compute", "status": status});
        let body = match (request.method.as_str(), &path[..], at) {
            ("POST", ["branches"], _) => {
                let fault = self.branch_faults.pop_front();
                return with_fault(fault, || self.create_branch(parent, &request.json()));
            }
            ("GET", ["branches"], _) if self.lists_fail => return neon_error(500, "", "injected"),
            ("GET", ["branches"], _) => self.list_branches(&query),
            ("GET", ["endpoints"], _) if self.endpoints_status.is_some() => {
                return neon_error(self.endpoints_status.unwrap(), "", "no endpoints");
            }
            ("GET", ["endpoints"], _) => {
                json!({"endpoints": [{"host": PARENT_HOST, "branch_id": "br-1"}]})
            }
            ("GET", ["operations", _], _) => json!({"operation": operation(self.outcome)}),
            ("POST", ["branches", _, "roles", "app", "reset_password"], Some(at)) => {
                let role = json!({"name": "app", "password": self.reset_password(at)});
                json!({"role": role, "operations": [operation("scheduling")]})
            }
            ("GET", ["connection_uri"], Some(at)) => {
                let Branch {
                    password, compute, ..
                } = &self.branches[at];
                let host = compute
                    .as_ref()
                    .map_or(PARENT_HOST.to_owned(), |(number, _)| host(*number));
                let (role, database) = (query["role_name"], query["database_name"]);
                json!({"uri": format!("postgresql://{role}:{password}@{host}/{database}?sslmode=require&channel_binding=require")})
            }
            ("DELETE", ["branches", _], None) => return Reply::new(204, ""),
            ("DELETE", ["branches", _], Some(at)) => {
                let branch = self.branches.remove(at);
                branch.compute.inspect(|(_, server)| server.destroy());
                json!({"branch": branch.json, "operations": []})
            }
            _ => return neon_error(404, "", "not found"),
        };
        Reply::json(200, &body)
    }

    fn create_branch(&mut self, parent: &Postgres, body: &Value) -> Reply {
        let (wanted, name) = (&body["branch"], body["branch"]["name"].as_str().unwrap());
        if self
            .branches
            .iter()
            .any(|branch| branch.json["name"] == name)
        {
            return neon_error(409, "", "branch already exists");
        }
        if self.branches.len() >= self.branch_quota {
            return neon_error(422, "BRANCHES_LIMIT_EXCEEDED", "branches limit exceeded");
        }
        let in_whole_seconds = wanted["expires_at"]
            .as_str()
            .is_some_and(|time| time.len() == 20);
        if self.refuses_expiry && in_whole_seconds {
            return neon_error(
                400,
                "",
                "branch expiration is not supported with the Data API",
            );
        }
        if !(in_whole_seconds || self.refuses_expiry)
            || body["endpoints"] != json!([{"type": "read_write"}])
        {
            return neon_error(400, "", "bad request");
        }
        let taken: Vec<_> = self
            .branches
            .iter()
            .filter_map(|b| Some(b.compute.as_ref()?.0))
            .collect();
        let number = (0..ENDPOINTS)
            .find(|number| !taken.contains(number))
            .unwrap();
        self.add_foreign(name, body["annotation_value"].clone());
        let server = parent.copy(&format!("branch-{}", self.made));
        server.start(&if self.boot.is_zero() {
            address(number)
        } else {
            String::new()
        });
        let branch = self.branches.last_mut().unwrap();
        branch.compute = Some((number, server));
        for key in ["expires_at", "parent_id"] {
            branch.json[key] = wanted[key].clone();
        }
        let created = json!({
            "branch": branch.json,
            "endpoints": [{"id": format!("ep-fork-{number}"), "host": host(number)}],
            "operations": [{"id": "op-1", "action": "create_branch", "status": "running"}],
            "roles": [{"name": "app"}],
            "databases": [{"name": "shop", "owner_name": "app"}],
        });
        Reply::json(201, &created)
    }

    fn reset_password(&mut self, at: usize) -> String {
        let (branch, boot) = (&mut self.branches[at], self.boot);
        branch.password = format!("rotated-secret-{}", self.made);
        let (number, server) = branch.compute.clone().unwrap();
        server.sql(
            "postgres",
            &format!("ALTER ROLE app PASSWORD '{}'", branch.password),
        );
        if !boot.is_zero() && boot != Duration::MAX {
            std::thread::spawn(move || {
                std::thread::sleep(boot);
                server.stop();
                server.start(&address(number));
            });
        }
        branch.password.clone()
    }

    fn list_branches(&self, query: &HashMap<&str, &str>) -> Value {
        let search = query.get("search").unwrap_or(&"");
        let from = query
            .get("cursor")
            .map_or(0, |cursor| cursor.parse().unwrap());
        let matches = |b: &&Branch| {
            ["id", "name"]
                .iter()
                .any(|k| b.json[k].as_str().unwrap().contains(search))
        };
        let mut page = json!({"branches": [], "annotations": {}, "pagination": {}});
        for branch in self.branches.iter().filter(matches).skip(from).take(PAGE) {
            page["branches"]
                .as_array_mut()
                .unwrap()
                .push(branch.json.clone());
            page["pagination"]["next"] = json!((from + PAGE).to_string());
            if !branch.annotation.is_null() {
                let id = branch.json["id"].as_str().unwrap();
                page["annotations"][id] = json!({"object": {"id": id}, "value": branch.annotation});
            }
        }
        page
    }

    fn cloudflare(&mut self, parent: &Postgres, request: &Request) -> Reply {
        if request.header("authorization") != Some(&format!("Bearer {CLOUDFLARE_TOKEN}")) {
            return cloudflare_error(403, "Authentication error");
        }
        let (path, query) = split(request, "/client/v4/accounts/acct1/hyperdrive");
        match (request.method.as_str(), &path[..]) {
            ("POST", ["configs"]) => {
                let fault = self.config_faults.pop_front();
                with_fault(fault, || self.create_config(parent, request.json()))
            }
            ("GET", ["configs"]) => {
                let page: usize = query.get("page").map_or(1, |page| page.parse().unwrap());
                let result: Vec<_> = self
                    .configs
                    .iter()
                    .skip((page - 1) * PAGE)
                    .take(PAGE)
                    .collect();
                let info = json!({"page": page, "total_count": self.configs.len()});
                Reply::json(
                    200,
                    &json!({"success": true, "result": result, "result_info": info}),
                )
            }
            ("DELETE", ["configs", id])
                if self.configs.iter().any(|config| config["id"] == *id) =>
            {
                self.configs.retain(|config| config["id"] != *id);
                Reply::json(200, &json!({"success": true, "result": null}))
            }
            _ => cloudflare_error(404, "not found"),
        }
    }

    fn create_config(&mut self, parent: &Postgres, mut config: Value) -> Reply {
        let field = |key: &str| config["origin"][key].to_string().replace('"', "");
        if self.configs.len() >= self.config_quota {
            // Cloudflare reports some refusals in the envelope alone.
            return cloudflare_error(
                200,
                &format!("config limit reached (password {})", field("password")),
            );
        }
        // Cloudflare connects to the origin before it accepts a config.
        let [scheme, user, password, host, port, database] =
            ["scheme", "user", "password", "host", "port", "database"].map(field);
        parent.sh(&format!(
            "psql -c 'SELECT 1' {scheme}://{user}:{password}@{host}:{port}/{database}"
        ));
        self.made += 1;
        config["id"] = json!(format!("config{}", self.made));
        self.configs.push(config.clone());
        Reply::json(200, &json!({"success": true, "result": config}))
    }
}
