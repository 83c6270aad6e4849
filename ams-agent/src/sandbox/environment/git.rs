//! Makes git inside behave as it does outside, less credentials and signing.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::builder::Builder;
use super::home::OWN;
use super::layout::caller_home;
use crate::policy::Remote;
use crate::profiles::is_key;
use crate::rules::Host;
use crate::sandbox::confine::access::Right;
use crate::util::fs::resolved;
use crate::workspace::settings::{self, SIGNING, Setting};
use crate::workspace::{Repository, is_hook};

const HOOKS: &str = "core.hookspath";
/// These name a file or a directory, of which the attempt gets a copy.
const PATHS: [&str; 7] = [
    HOOKS,
    "blame.ignorerevsfile",
    "diff.orderfile",
    "core.excludesfile",
    "core.attributesfile",
    "commit.template",
    "mailmap.file",
];

impl Builder<'_> {
    pub fn add_git(&mut self) -> Result<()> {
        let repository = self.dirs.repository.as_ref();
        let all = repository.map_or_else(settings::global, |found| Ok(found.config.clone()))?;
        let is_personal = self.policy.tenant.is_none();
        let is_given = |setting: &Setting| {
            !setting.is_local && (is_personal || setting.is_among(&["user.name", "user.email"]))
        };
        let mut global = settings::shared(&all, is_given);
        // What the repository's own file says can be overruled only by variables.
        let mut overrides = Vec::new();
        for key in PATHS.into_iter().chain(SIGNING) {
            let Some(setting) = all.iter().rfind(|setting| setting.name == key) else {
                continue;
            };
            let value = match SIGNING.contains(&key) {
                true if setting.is_local && self.dirs.copy.is_some() => None,
                true => Some("false".to_owned()),
                false if is_personal => self.copy_named(setting),
                false => None,
            };
            let list = if setting.is_local {
                &mut overrides
            } else {
                &mut global
            };
            list.extend(value.map(|value| Setting::new(key, value)));
        }
        if let Some(origin) = &self.policy.origin {
            self.add_origin(origin, &mut global);
        }
        self.home.write(".gitconfig", settings::render(&global));
        self.set_overrides(&overrides);
        // Git gives up on a file that it may not read.
        if self.access.right_to(&resolved("/etc/gitconfig".as_ref())) == Right::Hidden {
            self.variables
                .insert("GIT_CONFIG_NOSYSTEM".into(), "1".into());
        }
        if let Some(repository) = repository.filter(|_| self.dirs.copy.is_none()) {
            self.add_real_git_dir(repository)?;
        }
        Ok(())
    }

    /// Returns the copy's path inside. A path in the checkout needs none.
    fn copy_named(&mut self, setting: &Setting) -> Option<String> {
        let path = match setting.value.strip_prefix("~/") {
            Some(rest) => caller_home()?.join(rest),
            None => Some(PathBuf::from(&setting.value)).filter(|path| path.is_absolute())?,
        };
        let real = resolved(&path);
        if self.guard.is_untrusted(&path)
            || !path.exists()
            || self.access.right_to(&real) >= Right::Read && self.layout.home_at.is_some()
        {
            return None;
        }
        // Hooks aside, the repository's own file could name anything that the caller can read.
        let are_hooks =
            setting.name == HOOKS && real.is_dir() && real.iter().all(|part| part != ".git");
        if setting.is_local && !are_hooks || self.guard.holds_home(&path) || is_key(&real) {
            let (name, path) = (&setting.name, path.display());
            self.notices.push(format!(
                "git inside goes without {path}, which {name} names: `files.read` can list it"
            ));
            // Git gives up on some that are missing.
            return Some("/dev/null".into());
        }
        let name = Path::new(OWN).join("git").join(&setting.name);
        let is_wanted = |path: &Path| {
            !path.ends_with(".git") && !is_key(path) && (!setting.is_local || is_hook(path))
        };
        self.copy(&path, &name, is_wanted);
        Some(self.layout.home.join(name).to_str()?.to_owned())
    }

    fn add_origin(&mut self, origin: &Remote, global: &mut Vec<Setting>) {
        let is_listed = caller_home().is_some_and(|home| self.is_listed(&home.join(".ssh/config")));
        if let Some(alias) = self.policy.ssh_alias.as_ref().filter(|_| !is_listed) {
            self.home.write(".ssh/config", alias.config());
        }
        let host = self
            .policy
            .ssh_alias
            .as_ref()
            .map_or(origin.host(), |alias| &alias.host);
        let port = if origin.scheme() == "https" {
            origin.port()
        } else {
            443
        };
        let mut secrets = self.policy.secrets.iter();
        let Some(secret) =
            secrets.find(|secret| matches!(host, Host::Name(name) if secret.is_for(name, port)))
        else {
            return;
        };
        let site = if port == 443 {
            format!("https://{host}")
        } else {
            format!("https://{host}:{port}")
        };
        // Forges take any name with a personal token, and one of these with their other kinds.
        let user = match site.as_str() {
            site if site.contains("bitbucket") => "x-token-auth",
            site if site.contains("gitlab") => "oauth2",
            _ => "x-access-token",
        };
        let name = &secret.name;
        let helper = format!(
            r#"!f() {{ [ -z "${name}" ] || printf 'username={user}\npassword=%s\n' "${name}"; }}; f"#
        );
        global.push(Setting::new(format!("credential.{site}.helper"), helper));
        let key = format!("url.{site}/.insteadof");
        let is_origins = |url: &str| {
            Remote::parse(url)
                .is_some_and(|url| url.scheme() == "ssh" && url.host() == origin.host())
        };
        // The attempt has no key for ssh, unless the policy gives it the agent or the file.
        let files = &self.policy.files;
        if origin.scheme() == "ssh"
            && files.unix_sockets.is_empty()
            && !files.read.iter().any(|path| is_key(path))
        {
            global.retain(|setting| !setting.name.strip_prefix("url.").is_some_and(is_origins));
            let url = self
                .dirs
                .repository
                .as_ref()
                .and_then(Repository::origin_url)
                .filter(|url| is_origins(url));
            global.extend(
                url.and_then(Remote::start_of)
                    .map(|start| Setting::new(key, start)),
            );
        }
    }

    fn set_overrides(&mut self, overrides: &[Setting]) {
        let count = self.variables.get(std::ffi::OsStr::new("GIT_CONFIG_COUNT"));
        let first = count
            .and_then(|count| count.to_str()?.parse().ok())
            .unwrap_or(0_u32);
        for (number, Setting { name, value, .. }) in (u64::from(first)..).zip(overrides) {
            self.variables.extend([
                (format!("GIT_CONFIG_KEY_{number}").into(), name.into()),
                (format!("GIT_CONFIG_VALUE_{number}").into(), value.into()),
                ("GIT_CONFIG_COUNT".into(), (number + 1).to_string().into()),
            ]);
        }
    }
}
