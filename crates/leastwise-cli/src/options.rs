//! Flags that several commands share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use leastwise::audit::Replica;
use leastwise::{Caller, Gate, Options, Principal, places, trust};
use leastwise_core::policy::{Layers, MAX_POLICY_BYTES, only_narrows};
use leastwise_core::{Disk, RealDisk};

use crate::hook::Host;
use crate::hook::trust::Trust;

pub const OBSERVING: &str =
    "OBSERVING ONLY: calls that the policy refuses are recorded, and run anyway";

const ONLY_NARROWS: &str = "./leastwise.toml only narrows your own policy";
const UNNAMED_STORE: &str = "to use the store in ./leastwise.toml, name that with --policy";

#[derive(clap::Args)]
#[command(next_help_heading = "Files")]
pub struct Files {
    /// The policy [default: ./leastwise.toml, else ~/.config/leastwise/leastwise.toml]
    #[arg(long, global = true, env = "LEASTWISE_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// The folder for the audit log [default: ~/.local/state/leastwise]
    #[arg(long, global = true, env = "LEASTWISE_STATE", value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// What the policy's relative paths start from [default: the policy's folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub root: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Whom the agent acts for")]
pub struct Identity {
    /// The user's name
    #[arg(long)]
    user: Option<String>,
    /// The user's tenant
    #[arg(long)]
    tenant: Option<String>,
    /// A scope that the user grants (repeatable)
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// When the delegation ends, such as 2030-01-01T00:00:00Z
    #[arg(long, value_name = "TIME")]
    valid_until: Option<jiff::Timestamp>,
    /// The task profile
    #[arg(long)]
    profile: Option<String>,
}

impl Files {
    pub fn state_dir(&self) -> anyhow::Result<PathBuf> {
        let state = self.state.clone().or_else(places::default_state);
        state.context("there is no home folder to keep the log in; pass --state DIR")
    }

    pub fn policy_file(&self) -> anyhow::Result<PathBuf> {
        let policy = self.policy.clone().or_else(places::default_policy);
        policy.context("there is no leastwise.toml here; write one, or pass --policy FILE")
    }

    pub fn options(&self) -> anyhow::Result<Options> {
        let (policy, state) = (self.policy_file()?, self.state_dir()?);
        Ok(Options { policy, state, root: self.root.clone() })
    }

    /// Whether the policy is the user's own, which is rooted at the project and not where it lies.
    pub fn is_users_own(&self) -> bool {
        self.policy_file().ok() == places::own_policy()
    }

    /// The user's own policy, if a hook here would obey it and take this one only to narrow it.
    pub fn policy_above(&self) -> Option<PathBuf> {
        let is_found = self.policy.is_none() && !self.is_users_own();
        places::own_policy().filter(|own| is_found && own.exists())
    }

    /// The same, if this one is of no use alone and no gate has obeyed it.
    pub fn narrowed_policy(&self) -> anyhow::Result<Option<PathBuf>> {
        let (here, state) = (Path::new(places::POLICY_NAME), self.state_dir()?);
        Ok(self.policy_above().filter(|_| {
            let text = RealDisk.read(here, MAX_POLICY_BYTES).unwrap_or_default();
            only_narrows(&String::from_utf8_lossy(&text)) && !trust::has_been_in_force(&state, here)
        }))
    }

    /// For reports, which would mislead if they took a project's added rules for the whole policy.
    pub fn whole_policy(&self) -> anyhow::Result<&Self> {
        let Some(own) = self.narrowed_policy()? else { return Ok(self) };
        bail!("{ONLY_NARROWS}; name that with --policy {}", own.display())
    }

    /// The whole policy or, with a host, what its hook would obey were it started here.
    pub fn open_for_report(&self, host: Option<Host>) -> anyhow::Result<Gate> {
        let here = std::env::current_dir()?;
        let gate = match host {
            Some(host) => Trust::of_hook(self, host, &here)?.open()?,
            None if self.narrowed_policy()?.is_some() => {
                bail!("{ONLY_NARROWS}; to take both as a hook does, add --host claude-code")
            }
            None => match self.open_gate()? {
                gate if self.is_users_own() && gate.policy_unrecorded().is_for_hooks() => {
                    Trust::in_project(self, self.policy_file()?, &here)?.open()?
                }
                gate => gate,
            },
        };
        crate::bundle::poll_if_due(&gate);
        Ok(gate)
    }

    pub fn open_gate(&self) -> anyhow::Result<Gate> {
        self.open_gate_observing(false)
    }

    pub fn open_gate_observing(&self, observing: bool) -> anyhow::Result<Gate> {
        let options = self.options()?;
        Ok(speaking(
            Gate::open_with(options, Layers { observing, ..Layers::default() })?,
            observing,
        ))
    }

    /// For work on requests and tokens, which needs a policy only to find a PostgreSQL store.
    ///
    /// People answer from whatever repository the agent is in. A stranger's policy could send
    /// their secrets to its store or let others log in, so it must have been in force before.
    pub fn open_queue(&self) -> anyhow::Result<Gate> {
        self.with_its_store(self.open_log()?)
    }

    /// The same, for a replica's own log, which is whole without the store.
    pub fn open_log(&self) -> anyhow::Result<Gate> {
        let (gate, misses_store) = self.open_trusted()?;
        if misses_store {
            crate::warn(&format!("leastwise: {UNNAMED_STORE}"));
        }
        Ok(gate)
    }

    /// The same, for making or ending a credential, which would be of no use in the wrong store.
    pub fn open_issuer(&self) -> anyhow::Result<Gate> {
        let (gate, misses_store) = self.open_trusted()?;
        ensure!(!misses_store, UNNAMED_STORE);
        self.with_its_store(gate)
    }

    /// Refuses a gate that has a replica's state folder but, by accident, not its store.
    pub fn with_its_store(&self, gate: Gate) -> anyhow::Result<Gate> {
        ensure!(
            self.policy.is_some()
                || gate.policy_unrecorded().database().is_some()
                || Replica::of(&self.state_dir()?)?.is_none(),
            "this state folder is a replica's; name its policy with --policy"
        );
        Ok(gate)
    }

    /// Also says whether `./leastwise.toml` seems to have a store, and was passed over.
    fn open_trusted(&self) -> anyhow::Result<(Gate, bool)> {
        if self.policy.is_some() {
            return Ok((self.open_gate()?, false));
        }
        let (state, here) = (self.state_dir()?, PathBuf::from(places::POLICY_NAME));
        let is_trusted = trust::has_been_in_force(&state, &here);
        let has_store = names_store(&here);
        let policy = is_trusted.then_some(here).or_else(places::own_policy);
        let opened = policy.filter(|policy| policy.exists()).and_then(|policy| {
            let fault = format!(
                "leastwise: {} cannot be loaded, so only the state folder is used",
                policy.display()
            );
            let opened =
                Gate::open(Options { policy, state: state.clone(), root: self.root.clone() });
            opened.inspect_err(|_| crate::warn(&fault)).ok()
        });
        let misses_store = has_store && !(is_trusted && opened.is_some());
        Ok((speaking(opened.map_or_else(|| Gate::without_policy(state), Ok)?, false), misses_store))
    }
}

fn names_store(policy: &Path) -> bool {
    let text = RealDisk.read(policy, MAX_POLICY_BYTES).unwrap_or_default();
    let is_store = |line: &str| {
        let rest = line.trim_start_matches(['\u{feff}', ' ', '[']).strip_prefix("store");
        rest.is_some_and(|rest| rest.trim_start().starts_with([']', '.', '=']))
    };
    String::from_utf8_lossy(&text).lines().any(is_store)
}

/// Has the gate tell its troubles on standard error.
pub fn speaking(mut gate: Gate, observing: bool) -> Gate {
    if observing {
        crate::warn(&format!("leastwise: {OBSERVING}"));
    }
    gate.on_problem(|problem| crate::warn(&format!("leastwise: {problem}")));
    gate
}

impl Identity {
    pub fn caller(&self) -> Caller {
        let principal = Principal {
            user: self.user.clone(),
            tenant: self.tenant.clone(),
            agent: None,
            scopes: self.scopes.clone(),
            valid_until: self.valid_until,
        };
        Caller { principal, profile: self.profile.clone(), ..Caller::default() }
    }
}

/// Reads `30s`, `15m`, `8h` or `7d`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    leastwise_core::text::duration(text)
        .filter(|time| !time.is_zero())
        .ok_or("write a length of time, such as 30s, 15m, 8h or 7d")
}
