//! A loaded `leastwise.toml`.

mod api;
mod approvals;
mod diagnostic;
mod host;
mod inventory;
mod load;
mod secret;
mod server;
mod serving;
mod standalone;
mod tool;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leastwise_shell::{Disk, Programs};
use wildmatch::WildMatch;

pub use api::ApiRequest;
pub use approvals::{Approvals, Briefing, Database, Notify, Undo};
pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use host::{Host, Layers};
pub use inventory::{RuleId, Stated};
pub use load::only_narrows;
pub(crate) use load::{Document, Node};
pub use secret::{Secret, SecretCommand, SecretSource, SecretText, TokenExchange};
pub use server::{
    Builtin, Launch, Login, Program, Relay, Remote, Security, Server, Smtp, Transport,
};
pub use serving::{Claims, Identity, Limits, LoginClient, Rate};
use standalone::Standalone;
pub use tool::Runner;
pub(crate) use tool::{Arg, Bound, Limit, Returns, Role, Template, Tool, ToolView};

use crate::decision::Origin;
use crate::rules::{Levels, Protection, Rules, Scene};
use crate::text::{nearest, quote};
use crate::{Caller, Code, Decision, Verdict};

/// The JSON Schema of the policy format, for editors.
pub const SCHEMA: &str = include_str!("../../leastwise.schema.json");

pub const MAX_POLICY_BYTES: u64 = 8 << 20;

/// The paths that a policy is loaded among. All are absolute.
#[derive(Clone, Debug)]
pub struct Places {
    pub policy: PathBuf,
    /// With no link in it.
    pub root: PathBuf,
    pub state: PathBuf,
    pub home: Option<PathBuf>,
    pub binary: Option<PathBuf>,
}

pub struct Policy {
    pub(crate) places: Places,
    /// Its own text first.
    parts: Vec<Part>,
    pub(crate) layers: Layers,
    pub(crate) narrowing: Vec<Narrowing>,
    /// What the files and programs that it names are found from.
    base: PathBuf,
    pub(crate) otherwise: Verdict,
    pub(crate) rules: Rules,
    pub(crate) protection: Protection,
    pub(crate) programs: Programs,
    /// By the name that clients see.
    pub(crate) tools: HashMap<String, Tool>,
    /// The most specific first.
    pub(crate) tool_globs: Vec<(WildMatch, Tool)>,
    pub(crate) profiles: BTreeMap<String, Profile>,
    pub(crate) records: BTreeMap<String, Record>,
    secrets: Vec<Arc<Secret>>,
    servers: Vec<Server>,
    standalone: Vec<Standalone>,
    builtins: Vec<Builtin>,
    smtp: Smtp,
    pub(crate) sandbox: crate::sandbox::Settings,
    flow: Option<crate::flow::Settings>,
    audit: Audit,
    approvals: Approvals,
    database: Option<Database>,
    identity: Option<Identity>,
    limits: Limits,
    pub(crate) engines: crate::engine::Engines,
    pub(crate) warnings: Diagnostics,
}

/// One of the files that a policy was loaded from.
#[derive(Clone, Debug)]
pub struct Part {
    pub path: PathBuf,
    pub text: Arc<str>,
    /// SHA-256 of the text.
    pub hash: String,
}

/// What a project's own policy adds.
pub(crate) struct Narrowing {
    denies_the_rest: bool,
    rules: Rules,
    /// These declare nothing, and have no arguments.
    tools: Vec<(WildMatch, Tool)>,
}

pub(crate) struct Profile {
    pub tools: Vec<WildMatch>,
    pub rules: Rules,
    pub origin: Origin,
}

/// A kind of thing that has an owner.
#[derive(Clone, Debug)]
pub struct Record {
    pub source: RecordSource,
    /// The fields that must equal the principal's.
    pub(crate) tenant: Option<String>,
    pub(crate) user: Option<String>,
}

#[derive(Clone, Debug)]
pub enum RecordSource {
    File(PathBuf),
    /// The name of a tool that returns the record.
    Lookup(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Audit {
    pub sync: bool,
    pub rotate_bytes: u64,
    /// How long a shared store holds its copy of a line.
    pub keep_copies: std::time::Duration,
}

/// How a tool is listed.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Offer {
    /// Top-level arguments that the gate fills in.
    pub hidden: Vec<String>,
    /// The closed list of top-level arguments, if a call with any other would be denied.
    pub declared: Option<Vec<String>>,
}

impl Policy {
    /// Reports every fault that it can find, not only the first.
    pub fn load(text: &str, places: Places, disk: &dyn Disk) -> Result<Self, Diagnostics> {
        Self::load_with(text, places, Layers::default(), disk)
    }

    pub fn load_with(
        text: &str,
        places: Places,
        layers: Layers,
        disk: &dyn Disk,
    ) -> Result<Self, Diagnostics> {
        load::policy(text, places, layers, disk).map(Self::with_chosen_server)
    }

    pub fn layers(&self) -> &Layers {
        &self.layers
    }

    /// Where the programs that the policy names are started.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The policy's own text, which ends in a comment with each other part's hash, then those.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Those that are declared by name.
    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }

    /// Whether a call of any other tool can get past the rules.
    pub fn has_unnamed_tools(&self) -> bool {
        !self.tool_globs.is_empty() || self.otherwise != Verdict::Deny
    }

    pub fn root(&self) -> &Path {
        &self.places.root
    }

    /// SHA-256 of the policy's text, and so of every file that it was loaded from.
    pub fn hash(&self) -> &str {
        self.parts.first().map_or("", |own| &own.hash)
    }

    pub fn secrets(&self) -> &[Arc<Secret>] {
        &self.secrets
    }

    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    pub fn builtins(&self) -> &[Builtin] {
        &self.builtins
    }

    /// Whether it has no tools for a gateway to offer, and so is written for hooks. One that
    /// asks about the rest may have `run_shell`, as the coding preset does.
    pub fn is_for_hooks(&self) -> bool {
        let has_shell = self.otherwise == Verdict::Ask && self.builtins == [Builtin::RunShell];
        self.servers.is_empty()
            && self.tool_globs.is_empty()
            && self.tools.len() == usize::from(has_shell)
    }

    pub fn smtp(&self) -> &Smtp {
        &self.smtp
    }

    pub fn sandbox(&self) -> &crate::sandbox::Settings {
        &self.sandbox
    }

    pub fn flow(&self) -> Option<&crate::flow::Settings> {
        self.flow.as_ref()
    }

    pub fn audit(&self) -> Audit {
        self.audit
    }

    pub fn record(&self, kind: &str) -> Option<&Record> {
        self.records.get(kind)
    }

    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    /// `None` if every call of this tool by this caller would be denied for who they are.
    pub fn offer(&self, caller: &Caller, server: Option<&str>, tool: &str) -> Option<Offer> {
        let view = self.tool(server, tool);
        let otherwise = if self.layers.observing { Verdict::Allow } else { self.otherwise };
        self.admit(caller, &view, otherwise).ok()?;
        Some(Self::listing(&view, otherwise))
    }

    /// A tool's bound arguments, and those that it declares and leaves to the caller.
    pub fn shape(&self, tool: &str) -> (Vec<String>, Vec<String>) {
        let view = self.tool(None, tool);
        let Offer { hidden, declared } = Self::listing(&view, Verdict::Deny);
        let args = view.args().unwrap_or_default();
        let has_default =
            |name: &str| args.iter().any(|arg| arg.default.is_some() && arg.path == [name]);
        let open = declared.into_iter().flatten();
        let open = open.filter(|name| !hidden.contains(name) && !has_default(name)).collect();
        (hidden, open)
    }

    fn listing(view: &ToolView, otherwise: Verdict) -> Offer {
        let args = view.args();
        let top_level = |arg: &&Arg| arg.path.first().cloned();
        let bound = args.iter().flatten().filter(|arg| arg.bind.is_some() && arg.path.len() == 1);
        let closed = args.as_ref().filter(|_| otherwise == Verdict::Deny);
        Offer {
            hidden: bound.filter_map(top_level).collect(),
            declared: closed.map(|args| args.iter().filter_map(top_level).collect()),
        }
    }

    /// False only if the caller can be offered none of the tools that `server` might list.
    pub fn may_offer_any(&self, caller: &Caller, server: &Server) -> bool {
        let is_its = |tool: &Tool| tool.server.as_ref() == Some(&server.name);
        let is_offered = |name: &str| self.offer(caller, Some(&server.name), name).is_some();
        let is_in_scope =
            |tool: &Tool| tool.scopes.iter().all(|scope| caller.principal.scopes.contains(scope));
        // What a glob or an undeclared name may turn out to be, only a profile can say.
        let is_open = self.otherwise != Verdict::Deny
            || self.tool_globs.iter().any(|(_, tool)| is_its(tool) && is_in_scope(tool));
        let may_match = |pattern: &WildMatch| {
            let pattern = pattern.to_string();
            pattern.contains(['*', '?']) || is_offered(&pattern)
        };
        self.tools.iter().any(|(name, tool)| is_its(tool) && is_offered(name))
            || is_open
                && self.profile(caller).is_ok_and(|profile| {
                    profile.is_none_or(|(_, profile)| profile.tools.iter().any(may_match))
                })
    }

    /// Every entry that describes a tool. `server` is who offers it, where that is known.
    pub(crate) fn tool<'a>(&'a self, server: Option<&str>, name: &'a str) -> ToolView<'a> {
        let globs = self.tool_globs.iter().filter(|(glob, _)| glob.matches(name));
        let matching = self.tools.get(name).into_iter().chain(globs.map(|(_, tool)| tool));
        let server = server.or_else(|| matching.clone().next()?.server.as_deref());
        let own = matching.clone().filter(|tool| tool.server.as_deref() == server);
        let mut entries: Vec<&Tool> = own.collect();
        let is_declared = !entries.is_empty();
        // `[tools]` cannot declare a server's tool, but what it demands of that name holds.
        let shared =
            |tool: &&Tool| server.is_some() && tool.server.is_none() && tool.builtin.is_none();
        entries.extend(matching.filter(shared));
        let demands = self.narrowing.iter().flat_map(|narrowing| &narrowing.tools);
        entries.extend(demands.filter(|(glob, _)| glob.matches(name)).map(|(_, tool)| tool));
        ToolView {
            name,
            server: self.servers.iter().find(|candidate| Some(&*candidate.name) == server),
            entries,
            is_declared,
        }
    }

    /// The checks that need no argument: tool known, tool in profile, scopes.
    pub(crate) fn admit(
        &self,
        caller: &Caller,
        tool: &ToolView,
        otherwise: Verdict,
    ) -> Result<(), Decision> {
        let name = || quote(tool.name);
        if !tool.is_declared && otherwise == Verdict::Deny {
            let offered =
                |known: &&str| self.admit(caller, &self.tool(None, known), otherwise).is_ok();
            let others = self.tools.keys().map(String::as_str).filter(|known| *known != tool.name);
            let advice = match nearest(tool.name, others).filter(offered) {
                Some(known) => format!("did you mean {}?", quote(known)),
                None => "use one of the listed tools".into(),
            };
            return Err(Decision::deny(
                Code::UnknownTool,
                format!("unknown tool {}; {advice}", name()),
            ));
        }
        if let Some((profile_name, profile)) = self.profile(caller)?
            && !profile.tools.iter().any(|pattern| pattern.matches(tool.name))
        {
            let reason = format!("tool {} is not in the profile {}", name(), quote(profile_name));
            return Err(Decision::deny(Code::Profile, reason).at(&profile.origin));
        }
        for entry in &tool.entries {
            let held = &caller.principal.scopes;
            let missing = entry.scopes.iter().filter(|scope| !held.contains(scope));
            let missing: Vec<String> = missing.map(|scope| quote(scope)).collect();
            if !missing.is_empty() {
                let (name, missing) = (name(), missing.join(" and "));
                let reason = format!(
                    "tool {name} needs the scope {missing}, which this user has not granted"
                );
                return Err(Decision::deny(Code::Scope, reason).at(&entry.origin));
            }
        }
        Ok(())
    }

    /// Whether the caller's profile is one that this policy accepts.
    pub fn check_profile(&self, caller: &Caller) -> Result<(), Decision> {
        self.profile(caller).map(drop)
    }

    fn profile(&self, caller: &Caller) -> Result<Option<(&String, &Profile)>, Decision> {
        let fault = match &caller.profile {
            None if self.profiles.is_empty() => return Ok(None),
            None => "this call has no profile".to_owned(),
            Some(name) => match self.profiles.get_key_value(name) {
                Some(profile) => return Ok(Some(profile)),
                None => format!("unknown profile {}", quote(name)),
            },
        };
        let names: Vec<String> = self.profiles.keys().map(|name| quote(name)).collect();
        let choice = if names.is_empty() { "none".into() } else { names.join(", ") };
        Err(Decision::deny(Code::Profile, format!("{fault}; the policy's profiles are: {choice}")))
    }

    pub(crate) fn levels<'a>(
        &'a self,
        caller: &'a Caller,
        tool: &ToolView<'a>,
        disk: &'a dyn Disk,
    ) -> Levels<'a> {
        let profile = caller.profile.as_ref().and_then(|name| self.profiles.get(name));
        let narrowing = (profile.map(|profile| &profile.rules).into_iter())
            .chain(self.narrowing.iter().map(|narrowing| &narrowing.rules))
            .chain(tool.server.map(|server| &*server.rules))
            .chain(tool.entries.iter().filter_map(|entry| entry.rules.as_deref()));
        Levels {
            top: &self.rules,
            narrowing: narrowing.collect(),
            otherwise: self.otherwise,
            scene: Scene { principal: &caller.principal, disk },
            trace: None,
        }
    }
}
