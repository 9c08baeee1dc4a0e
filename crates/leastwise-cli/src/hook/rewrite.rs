//! Having the host run an allowed command under `leastwise exec`.

use std::path::Path;

use anyhow::Context;
use leastwise::{Caller, Object};

use super::Host;
use super::trust::Trust;

const SHELL: &str = " -- bash -c ";

/// The command, if this is the host's shell tool.
pub fn command<'a>(host: Host, tool: &str, args: &'a Object) -> Option<&'a str> {
    let shells: &[&str] = match host {
        Host::ClaudeCode => &["Bash", "Monitor"],
        Host::Codex => &["Bash"],
        Host::Gemini => &["run_shell_command"],
        Host::Cursor => &["Shell"],
    };
    args.get("command").filter(|_| shells.contains(&tool))?.as_str()
}

/// Everything is spelled out, since the host's shell need not have the hook's variables.
pub fn sandboxed(command: &str, trust: &Trust, caller: &Caller) -> anyhow::Result<String> {
    let path = |path: &Path| -> anyhow::Result<String> {
        let path = std::path::absolute(path)?;
        Ok(path.to_str().context("a path of the gate's is not UTF-8")?.into())
    };
    let place = match (&trust.start, &trust.options.root) {
        (Some(start), _) => Some(("--project", path(start)?)),
        (None, Some(root)) => Some(("--root", path(root)?)),
        (None, None) => None,
    };
    let options = [
        Some(("--policy", path(&trust.options.policy)?)),
        Some(("--state", path(&trust.options.state)?)),
        place,
        caller.principal.user.clone().map(|user| ("--user", user)),
        caller.principal.tenant.clone().map(|tenant| ("--tenant", tenant)),
        caller.profile.clone().map(|profile| ("--profile", profile)),
    ];
    let mut words = vec![path(&std::env::current_exe()?)?, "exec".into()];
    words.extend(options.into_iter().flatten().map(|(flag, value)| format!("{flag}={value}")));
    let start = shlex::try_join(words.iter().map(String::as_str))?;
    Ok(format!("{start}{SHELL}{}", shlex::try_quote(command)?))
}

/// The command that [`sandboxed`] was given, or else `command` itself.
pub fn original(command: &str) -> String {
    let wrapped = command.split_once(SHELL).filter(|(start, _)| start.contains("--policy="));
    wrapped.and_then(|(_, quoted)| shlex::split(quoted)?.pop()).unwrap_or_else(|| command.into())
}
