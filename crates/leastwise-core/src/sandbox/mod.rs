//! What a running program may reach, derived from the rules that judged its call.

mod footprint;
mod git;
mod groups;
mod network;
mod places;
mod rights;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leastwise_shell::{Disk, Entry, resolve};
use wildmatch::WildMatch;

pub use footprint::Footprint;
pub(crate) use footprint::Written;
pub use git::{is_plain_git_config, plain_git_config};
pub(crate) use groups::{GROUPS, Group};
pub use network::{Passage, judge_passage, judge_passage_address};

use crate::rules::{Lists, LocationPattern, PathPattern};
use crate::{Call, Policy};
use rights::Rights;

/// All that a program inherits, with `LC_*`, unless the policy or a group adds more.
const INHERITED: [&str; 7] = ["LANG", "LOGNAME", "NO_COLOR", "PATH", "TERM", "TZ", "USER"];

/// With one of these set, bash would not do what the command says.
const CHANGE_BASH: [&str; 7] =
    ["BASHOPTS", "BASH_ENV", "CDPATH", "ENV", "GLOBIGNORE", "POSIXLY_CORRECT", "SHELLOPTS"];

pub type Variables = BTreeMap<String, String>;

/// The `[sandbox]` table.
#[derive(Default)]
pub struct Settings {
    pub(crate) read: Lists<PathPattern>,
    pub(crate) write: Lists<PathPattern>,
    pub(crate) fetch: Lists<LocationPattern>,
    /// Each with whether its caches are writable.
    pub(crate) groups: Vec<(&'static Group, bool)>,
    pub(crate) env: Vec<WildMatch>,
    pub timeout: Option<Duration>,
    pub max_output: Option<u64>,
    /// Words from [`Self::GAPS`].
    pub accept_missing: Vec<&'static str>,
}

/// Everything that one program is given. Each path covers all beneath it.
#[derive(Debug, Default)]
pub struct Bounds {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    pub home_files: Vec<(PathBuf, String)>,
    pub env: Variables,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Hidden names that the command asks about, which must still look like files.
    pub looked_at: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    /// Read-only, and not to be created.
    pub reserved: Vec<PathBuf>,
    /// What the command writes, and must exist before it can be granted.
    pub make_folders: Vec<PathBuf>,
    pub make_files: Vec<PathBuf>,
    /// Git settings that do not exist, and whose placeholder would break git.
    pub unguarded: Vec<PathBuf>,
}

impl Settings {
    /// What a policy can do without, where the machine lacks it.
    pub const GAPS: [&str; 4] = ["namespaces", "landlock", "seccomp", "socket-scoping"];
}

/// `host` is the gate's own environment. The error is a sentence for the agent.
pub fn bounds(
    policy: &Policy,
    call: &Call,
    footprint: &Footprint,
    host: &Variables,
    disk: &dyn Disk,
) -> Result<Bounds, String> {
    let tool = policy.tool(call.server.as_deref(), &call.tool);
    let rights = Rights::new(policy, policy.levels(&call.caller, &tool, disk), footprint);
    let mut bounds = Bounds {
        cwd: footprint.cwd.clone(),
        home: policy.places.home.clone(),
        env: environment(&rights, host),
        looked_at: footprint.looked_at.clone(),
        ..Bounds::default()
    };
    let tools = groups::grants(&rights, host);
    survey::survey(&rights, &tools.readable, &mut bounds)?;
    places::restrict(&rights, &tools.readable, &mut bounds);
    bounds.readable.extend(tools.readable);
    if !rights.only_reads {
        bounds.writable.extend(tools.writable);
        bounds.home_files = git::home_files(&rights, &bounds);
    }
    Ok(bounds)
}

fn environment(rights: &Rights, host: &Variables) -> Variables {
    let settings = &rights.policy.sandbox;
    let passes = |name: &str| {
        INHERITED.contains(&name)
            || name.starts_with("LC_")
            || settings.groups.iter().any(|(group, _)| group.variables.contains(&name))
            || settings.env.iter().any(|pattern| pattern.matches(name))
    };
    let is_safe = |name: &str| !CHANGE_BASH.contains(&name) && !name.starts_with("BASH_FUNC_");
    let mut env = host.clone();
    env.retain(|name, _| passes(name) && is_safe(name));

    // A reader was judged as the system's program, so none that the agent wrote may stand in.
    let usable = |folder: &&str| {
        let folder = Path::new(folder);
        folder.is_absolute() && !(rights.only_reads && rights.agent_writes(folder))
    };
    let path = host.get("PATH").into_iter().flat_map(|path| path.split(':')).filter(usable);
    let path = path.collect::<Vec<_>>().join(":");
    env.insert("PATH".into(), if path.is_empty() { groups::SYSTEM_PATH.join(":") } else { path });

    // A program's own servers are reached directly, but a rule for a loopback host means the host's.
    let own = ["localhost", "127.0.0.1", "::1"].into_iter();
    let own: Vec<_> = own.filter(|name| !network::is_named(rights, name)).collect();
    env.extend(["no_proxy", "NO_PROXY"].map(|name| (name.into(), own.join(","))));
    env.entry("NODE_USE_ENV_PROXY".into()).or_insert("1".into());
    // As root, tar would try to give files away, which the sandbox does not let it do.
    env.entry("TAR_OPTIONS".into()).or_insert("--no-same-owner".into());
    env
}

/// Where a path leads, if anything is there.
fn existing(disk: &dyn Disk, path: &Path) -> Option<PathBuf> {
    let found = resolve(disk, path, true).ok()?;
    (found.entry != Entry::Missing).then_some(found.real)
}
