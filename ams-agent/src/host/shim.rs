//! Writing wrappers.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shell_words::{join, quote};

use super::wrapper::{MARK, first_on_path, is_wrapper};
use crate::policy::Presets;
use crate::util::fs::replace;

/// They say where things are, and a caller such as loopover passes none of them on.
const PLACES: [&str; 7] = [
    "AMS_POLICY",
    "AMS_SOCKET",
    "AMS_STATE_DIR",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "LOOPOVER_MINER_AMS_POLICY_PATH",
    "LOOPOVER_MINER_CONFIG_DIR",
];

pub struct Wrappers {
    pub directory: PathBuf,
    /// For `ams run`.
    pub options: Vec<String>,
    /// With these, an agent gets the preset of its name.
    pub presets: Option<Presets>,
}

impl Wrappers {
    pub fn install(&self, names: &[String]) -> Result<()> {
        for path in names.iter().map(|name| self.directory.join(name)) {
            ensure!(
                path.symlink_metadata().is_err() || is_wrapper(&path),
                "{} exists and is no wrapper: choose another directory, earlier on PATH",
                path.display()
            );
        }
        for name in names {
            let (path, script) = (self.directory.join(name), self.script(name)?);
            self.write(&path, &script)
                .with_context(|| format!("cannot write {}", path.display()))?;
            log::info!("wrote {}", path.display());
            if !first_on_path(name, |_| true).is_some_and(|found| is_wrapper(&found)) {
                let directory = self.directory.display();
                log::info!(
                    "{name} is confined only for a caller that has {directory} first on its PATH"
                );
            }
        }
        Ok(())
    }

    /// It ends in `exec`, so that a SIGKILL for the wrapper reaches ams.
    fn script(&self, name: &str) -> Result<String> {
        let mut script = MARK.to_owned();
        for variable in PLACES {
            if let Some(path) = std::env::var_os(variable).filter(|path| !path.is_empty()) {
                let path = as_text(path.as_ref())?;
                let assignment = format!("export {variable}={}", quote(&path));
                script += &format!("[ -n \"${variable}\" ] || {assignment}\n");
            }
        }
        let ams = as_text(&std::env::current_exe()?)?;
        let mut words = vec![ams, "shim".into(), "exec".into(), name.into()];
        let agent = self.presets.as_ref().and_then(|known| known.agent(name));
        let preset = agent.map(|name| format!("--preset={name}"));
        words.extend(
            preset
                .iter()
                .chain(&self.options)
                .map(|word| format!("--with={word}")),
        );
        Ok(format!("{script}exec {} -- \"$@\"\n", join(words)))
    }

    /// A caller that starts it meanwhile gets the old wrapper or the new, never half of one.
    fn write(&self, path: &Path, script: &str) -> std::io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        replace(path, 0o755, |file| {
            // Whatever the umask, the caller may be another user.
            file.set_permissions(Permissions::from_mode(0o755))?;
            file.write_all(script.as_bytes())
        })
    }
}

pub fn as_text(path: &Path) -> Result<String> {
    let whole = std::path::absolute(path)?.into_os_string().into_string();
    let unfit = || format!("{} is not UTF-8, so no wrapper can name it", path.display());
    whole.ok().with_context(unfit)
}
