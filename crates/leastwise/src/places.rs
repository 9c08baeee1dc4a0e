//! Where the policy and the state are when nobody says.

use std::path::PathBuf;

pub const POLICY_NAME: &str = "leastwise.toml";

pub fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// `./leastwise.toml` if there is one, else the user's own if there is one.
pub fn default_policy() -> Option<PathBuf> {
    // A dangling link is a broken policy, not a reason to fall back on another.
    [PathBuf::from(POLICY_NAME)]
        .into_iter()
        .chain(own_policy())
        .find(|path| path.symlink_metadata().is_ok())
}

/// Where the user's own policy is, or would be.
pub fn own_policy() -> Option<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config").map(|folder| folder.join(POLICY_NAME))
}

pub fn default_state() -> Option<PathBuf> {
    xdg("XDG_STATE_HOME", ".local/state")
}

fn xdg(variable: &str, in_home: &str) -> Option<PathBuf> {
    let set = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(set.or_else(|| Some(home()?.join(in_home)))?.join("leastwise"))
}
