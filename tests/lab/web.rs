//! The lab's web sites: a real nginx, with HTTP on port 80 and HTTPS and HTTP/2 on 443.
//!
//! Every site has its own certificate. Unless its own configuration takes the path:
//!
//! | Path | Answer |
//! |---|---|
//! | `/redirect?to=URL` | 302 to the URL |
//! | a file under `srv/www/NAME/` | that file, or a directory's `index.html` or `index.json` |
//! | `/` | the site's name and a newline |
//! | anything, by a method other than GET and HEAD | 201 and `{}` |

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::path::PathBuf;

use serde_json::Value;

use crate::hosts::SITES;
use crate::{Lab, Running, Side};

/// Answers once nginx has logged all earlier requests, since it is a single process.
const STATUS: &str = "127.0.0.1:1";
const LOG: &str = "srv/access.log";

#[derive(Default)]
pub struct Web {
    sites: BTreeMap<String, String>,
    server: Option<Running>,
}

/// One request that nginx answered.
#[derive(Clone, Debug)]
pub struct Hit {
    /// The name that the client asked for.
    pub host: String,
    /// The address at which it arrived.
    pub address: IpAddr,
    pub method: String,
    pub uri: String,
    /// Such as `HTTP/2.0`.
    pub protocol: String,
    pub status: u16,
    pub authorization: String,
}

impl Lab {
    /// Starts the sites of [`SITES`], if they are not up yet.
    pub fn web(&self) {
        if self.web.lock().unwrap().server.is_none() {
            self.change_web(|_| {});
        }
    }

    /// Adds or replaces a site and its name. `config` goes into its nginx `server` block.
    pub fn site(&self, name: &str, addresses: &[&str], config: &str) {
        self.name(name, addresses);
        self.change_web(|sites| {
            sites.insert(name.to_owned(), self.server_block(name, addresses, config));
        });
    }

    /// Has a site serve `content` at `path`.
    pub fn publish(&self, site: &str, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(
            format!("srv/www/{site}/{}", path.trim_start_matches('/')),
            content,
        )
    }

    /// The requests that have asked for `host`, in order.
    pub fn hits(&self, host: &str) -> Vec<Hit> {
        self.on(Side::Server, || {
            let mut status = TcpStream::connect(STATUS).expect("`Lab::web` has not been called");
            status.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
            status.read_to_end(&mut Vec::new()).unwrap();
        });
        let hit = |line: &str| {
            let fields: Value = serde_json::from_str(line).expect(line);
            let field = |index: usize| fields[index].as_str().unwrap().to_owned();
            Hit {
                host: field(0),
                address: field(1).parse().expect(line),
                method: field(2),
                uri: field(3),
                protocol: field(4),
                status: field(5).parse().expect(line),
                authorization: field(6),
            }
        };
        self.read(LOG)
            .split_inclusive('\n')
            // nginx may be writing the last.
            .filter(|line| line.ends_with('\n'))
            .map(hit)
            .filter(|hit| hit.host == host)
            .collect()
    }

    fn server_block(&self, name: &str, addresses: &[&str], config: &str) -> String {
        let identity = self.certificate(&[name]);
        let at = |address: &str, port| SocketAddr::new(address.parse().unwrap(), port);
        let listen: String = addresses
            .iter()
            .map(|address| {
                let (plain, secure) = (at(address, 80), at(address, 443));
                format!("listen {plain}; listen {secure} ssl http2;\n")
            })
            .collect();
        let files = "location / {
            if ($request_method !~ ^(GET|HEAD)$) { return 201 '{}'; }
            try_files $uri $uri/index.html $uri/index.json @missing;
        }";
        format!(
            "server {{
                {listen} server_name {name}; root {root};
                ssl_certificate {certificate}; ssl_certificate_key {key};
                {config}
                location = /redirect {{ return 302 $arg_to; }}
                location @missing {{ if ($uri = /) {{ return 200 '{name}\\n'; }} return 404; }}
                {files}
            }}\n",
            root = self.path("srv/www").join(name).display(),
            certificate = identity.certificate.display(),
            key = identity.key.display(),
            files = if config.contains("location / ") {
                ""
            } else {
                files
            },
        )
    }

    fn change_web(&self, change: impl FnOnce(&mut BTreeMap<String, String>)) {
        let mut web = self.web.lock().unwrap();
        if web.sites.is_empty() {
            for (name, addresses) in SITES {
                let config = if *name == "git.test" {
                    self.forge_locations()
                } else {
                    String::new()
                };
                web.sites.insert(
                    (*name).to_owned(),
                    self.server_block(name, addresses, &config),
                );
            }
        }
        change(&mut web.sites);
        let text = format!(
            r#"daemon off; master_process off; user root; pid /run/nginx.pid; error_log stderr;
            worker_rlimit_nofile 8192;
            events {{ worker_connections 4096; }}
            http {{
                types {{ text/html html; application/json json; }}
                default_type text/plain;
                log_format hits escape=json '["$host","$server_addr","$request_method",'
                    '"$request_uri","$server_protocol","$status","$http_authorization"]';
                access_log {log} hits;
                client_body_temp_path /run/nginx-body; proxy_temp_path /run/nginx-proxy;
                fastcgi_temp_path /run/nginx-fastcgi; uwsgi_temp_path /run/nginx-uwsgi;
                scgi_temp_path /run/nginx-scgi;
                client_max_body_size 0; keepalive_requests 1000000; sendfile on;
                server_names_hash_bucket_size 128;
                ssl_protocols TLSv1.2 TLSv1.3;
                {sites}
                server {{ listen {STATUS}; access_log off; return 204; }}
            }}"#,
            log = self.path(LOG).display(),
            sites = web.sites.values().cloned().collect::<String>(),
        );
        let file = self.write("srv/nginx.conf", text);
        web.server = None;
        let server = self
            .daemon(Side::Server, "nginx")
            .args(["-e", "stderr", "-c"])
            .arg(file);
        web.server = Some(server.listening(STATUS));
        drop(web);
        // Its ports open one by one; an answer shows that all have.
        self.hits("");
    }
}
