//! `git.test`: real git servers, over HTTPS and over ssh on ports 22 and 2222.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use crate::hosts::{GIT, GIT6};
use crate::{Lab, Side, wait_until};

const CGI_SOCKET: &str = "/run/fcgiwrap.sock";

impl Lab {
    /// Serves the commits of [`Lab::repo`] as `name`, such as `acme/shop.git`, for fetching and
    /// pushing, and returns the bare repository. The caller's ssh key is `~/.ssh/id_ed25519`, and
    /// its `known_hosts` lists the server.
    pub fn forge(&self, name: &str) -> PathBuf {
        self.forge.get_or_init(|| {
            self.web();
            self.start_cgi();
            self.start_sshd();
        });
        let bare = self.mkdir("srv/git").join(name);
        let clone = self
            .cmd("git")
            .words("clone -q --bare -c http.receivepack=true");
        clone.arg(self.repo()).arg(&bare).run().ok();
        // The servers run as root, and git trusts no repository of another owner.
        self.daemon(Side::Server, "chown")
            .words("-R 0:0")
            .arg(&bare)
            .run()
            .ok();
        bare
    }

    /// What makes a site of nginx the forge.
    pub fn forge_locations(&self) -> String {
        format!(
            r"location ~ \.git/ {{
                include /etc/nginx/fastcgi_params;
                fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
                fastcgi_param GIT_HTTP_EXPORT_ALL 1;
                fastcgi_param GIT_PROJECT_ROOT {};
                fastcgi_param GIT_PROTOCOL $http_git_protocol;
                fastcgi_param PATH_INFO $uri;
                fastcgi_pass unix:{CGI_SOCKET};
            }}",
            self.path("srv/git").display()
        )
    }

    fn start_cgi(&self) {
        let server = self
            .daemon(Side::Server, "fcgiwrap")
            .arg(format!("-sunix:{CGI_SOCKET}"));
        self.keep(server.spawn());
        self.on(Side::Server, || {
            wait_until("fcgiwrap", || UnixStream::connect(CGI_SOCKET).is_ok())
        });
    }

    fn start_sshd(&self) {
        let (host_key, user_key) = (
            self.path("srv/ssh_key"),
            self.mkdir("home/.ssh").join("id_ed25519"),
        );
        let generate = "-q -t ed25519 -N '' -C lab -f";
        self.daemon(Side::Server, "ssh-keygen")
            .words(generate)
            .arg(&host_key)
            .run()
            .ok();
        self.cmd("ssh-keygen")
            .words(generate)
            .arg(&user_key)
            .run()
            .ok();
        let public = self.read("srv/ssh_key.pub");
        self.write(
            "home/.ssh/known_hosts",
            format!("git.test,[git.test]:2222 {public}"),
        );
        // As on a forge, a path means the same with and without its leading slash.
        let config = format!(
            r#"HostKey {host_key}
            AuthorizedKeysFile {user_key}.pub
            Port 22
            Port 2222
            ListenAddress {GIT}
            ListenAddress {GIT6}
            PidFile none
            UsePAM no
            StrictModes no
            PasswordAuthentication no
            KexAlgorithms curve25519-sha256
            AcceptEnv GIT_PROTOCOL
            ForceCommand git-shell -c "$(echo "$SSH_ORIGINAL_COMMAND" | sed "s,'/,',")"
            "#,
            host_key = host_key.display(),
            user_key = user_key.display(),
        );
        let config = self.write("srv/sshd_config", config);
        let server = self
            .daemon(Side::Server, "/usr/sbin/sshd")
            .words("-D -e -f")
            .arg(config)
            .spawn();
        for (address, port) in [(GIT, 22), (GIT, 2222), (GIT6, 22), (GIT6, 2222)] {
            server.wait_for_stderr(&format!("listening on {address} port {port}."));
        }
        self.keep(server);
    }
}
