//! The caller's variables and directories.

use std::env;
use std::path::PathBuf;

/// The caller's variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// `XDG_CONFIG_HOME`, else `~/.config`. A relative path would lead into the repository.
pub fn config_home() -> Option<PathBuf> {
    absolute_path_in("XDG_CONFIG_HOME").or_else(|| in_home(".config"))
}

pub fn absolute_path_in(name: &str) -> Option<PathBuf> {
    let path = env::var_os(name).map(PathBuf::from);
    path.filter(|path| path.is_absolute())
}

pub fn in_home(path: &str) -> Option<PathBuf> {
    let home = env::home_dir().filter(|home| home.is_absolute());
    home.map(|home| home.join(path))
}
