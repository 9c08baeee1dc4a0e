//! One tool in one profile, and what the policy says of it.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use leastwise_shell::{Action, Context};

use super::names::{self, Deed};
use super::reach::Reach;
use super::{Court, Line};
use crate::decision::Origin;
use crate::flow::Act;
use crate::policy::{Arg, Role, ToolView, Transport, Undo};
use crate::rules::sample;
use crate::{Builtin, Caller, Policy, Runner, Verb, Verdict};

/// These need a rule only to run a script, which is not read.
const SHELLS: [&str; 7] = ["bash", "sh", "dash", "zsh", "ksh", "source", "."];

pub(super) struct Subject<'a> {
    pub policy: &'a Policy,
    pub court: &'a dyn Court,
    pub profile: Option<&'a str>,
    /// Its name may be a glob.
    pub tool: ToolView<'a>,
    pub args: Vec<&'a Arg>,
    /// For each verb that its arguments can cause.
    pub reach: Vec<Reach>,
    opaque: OnceCell<Vec<(String, Origin)>>,
}

/// The verbs that an argument of this type can cause.
pub(super) fn verbs(role: Role) -> &'static [Verb] {
    match role {
        Role::Read | Role::Search | Role::Glob | Role::Listing => &[Verb::Read],
        Role::Write => &[Verb::Write],
        Role::Edit | Role::Patch => &[Verb::Write, Verb::Read],
        Role::Shell => &[Verb::Run, Verb::Read, Verb::Write, Verb::Fetch, Verb::Push, Verb::Env],
        Role::Branch => &[Verb::Push],
        Role::Email => &[Verb::Email],
        Role::Url | Role::Links => &[Verb::Fetch],
        Role::Sql(_) => &[Verb::Query, Verb::Modify],
        Role::Cwd | Role::Line | Role::Text | Role::Number | Role::Boolean => &[],
    }
}

/// Every tool's name or glob, with its server.
pub(super) fn declared(policy: &Policy) -> BTreeSet<(String, Option<&str>)> {
    let exact = policy.tools.iter().map(|(name, tool)| (name.clone(), tool));
    let globs = policy.tool_globs.iter().map(|(glob, tool)| (glob.pattern(), tool));
    exact.chain(globs).map(|(name, tool)| (name, tool.server.as_deref())).collect()
}

/// `None` alone, if there are no profiles.
pub(super) fn profiles(policy: &Policy) -> Vec<Option<&str>> {
    match policy.profiles.is_empty() {
        true => vec![None],
        false => policy.profiles.keys().map(|name| Some(name.as_str())).collect(),
    }
}

pub(super) fn is_in(policy: &Policy, profile: Option<&str>, tool: &str) -> bool {
    let profile = profile.and_then(|name| policy.profiles.get(name));
    profile.is_none_or(|profile| profile.tools.iter().any(|pattern| pattern.matches(tool)))
}

/// What one tool's part in a report is worked out from, with the name that it owns.
pub(super) struct Place<'a> {
    pub policy: &'a Policy,
    pub profile: Option<&'a str>,
    pub server: Option<&'a str>,
    pub name: String,
}

impl<'a> Place<'a> {
    /// Each tool in each profile. A glob is also met under each name that a profile picks from it.
    pub fn all(policy: &'a Policy) -> Vec<Self> {
        let declared = declared(policy);
        let mut places = Vec::new();
        for profile in profiles(policy) {
            let picks = profile.and_then(|name| policy.profiles.get(name)).map(|own| &own.tools);
            let mut names = declared.clone();
            for (glob, tool) in &policy.tool_globs {
                let picked = picks.into_iter().flatten().flat_map(|pick| {
                    [pick.pattern(), glob.pattern().replacen('*', &pick.pattern(), 1)]
                        .into_iter()
                        .find(|name| glob.matches(name) && pick.matches(name))
                });
                let picked = picked.filter(|name| !policy.tools.contains_key(name));
                let picked: Vec<_> =
                    picked.filter(|_| !is_in(policy, profile, &glob.pattern())).collect();
                names.extend(picked.into_iter().map(|name| (name, tool.server.as_deref())));
            }
            // A name in `[tools]` that a server also has only adds demands to that server's tool.
            let mut offered = BTreeSet::new();
            for (name, server) in names.into_iter().filter(|(name, _)| is_in(policy, profile, name))
            {
                let mut globs = policy.tool_globs.iter().filter(|(glob, _)| glob.matches(&name));
                let host = globs.find_map(|(_, tool)| tool.server.as_deref());
                let is_builtin = policy.tools.get(&name).is_some_and(|tool| tool.builtin.is_some());
                let server = server.or(host.filter(|_| !is_builtin));
                let is_idle = server.is_none() && policy.layers.server.is_some();
                // A host's own bookkeeping tools have no entry of their own.
                let is_harmless =
                    policy.tools.get(&name).is_some_and(|tool| tool.origin.is_empty());
                if !is_idle && !is_harmless {
                    offered.insert((name, server));
                }
            }
            places.extend(offered.into_iter().map(|(name, server)| Self {
                policy,
                profile,
                server,
                name,
            }));
        }
        places
    }
}

impl<'a> Subject<'a> {
    pub fn new(place: &'a Place<'a>, court: &'a dyn Court) -> Self {
        let Place { policy, profile, server, ref name } = *place;
        let tool = policy.tool(server, name);
        let args = tool.args().unwrap_or_default();
        let mut caused: Vec<Verb> = Vec::new();
        let uses = tool.entries.iter().any(|entry| !entry.uses.is_empty()).then_some(&Verb::Use);
        for verb in args.iter().flat_map(|arg| &arg.roles).flat_map(|role| verbs(*role)).chain(uses)
        {
            if !caused.contains(verb) {
                caused.push(*verb);
            }
        }
        let caller = Caller { profile: profile.map(Into::into), ..Caller::default() };
        let levels = policy.levels(&caller, &tool, court.disk());
        let reach = caused.into_iter().map(|verb| Reach::of(verb, policy, &levels)).collect();
        Self { policy, court, profile, tool, args, reach, opaque: OnceCell::new() }
    }

    /// Commands that it may run unasked, whose effects cannot be worked out.
    pub fn opaque(&self) -> &[(String, Origin)] {
        self.opaque.get_or_init(|| self.find_opaque())
    }

    fn find_opaque(&self) -> Vec<(String, Origin)> {
        let Policy { places, programs, .. } = self.policy;
        let (home, disk) = (places.home.as_deref(), self.court.disk());
        let context = Context { cwd: &places.root, home, disk, programs };
        let is_opaque = |command: &String| {
            let effects = leastwise_shell::analyse(&format!("{command} example.sh"), &context);
            let first = effects.iter().find_map(|effect| match &effect.action {
                Action::Run(run) => Some(run),
                _ => None,
            });
            let runs_scripts = SHELLS.iter().any(|shell| command.split(' ').next() == Some(shell));
            runs_scripts || first.is_some_and(|run| run.is_opaque() || run.file().is_some())
        };
        let grants = self.reach(Verb::Run).into_iter().flat_map(|reach| &reach.allowed);
        let mut found: Vec<_> = grants
            .flat_map(|grant| grant.examples.iter().map(|one| (one.clone(), grant.origin.clone())))
            .filter(|(command, _)| is_opaque(command))
            .collect();
        found.sort_by_key(|(command, _)| {
            !["python", "python3", "node", "bash"].contains(&command.as_str())
        });
        found
    }

    pub fn reach(&self, verb: Verb) -> Option<&Reach> {
        self.reach.iter().find(|reach| reach.verb == verb)
    }

    pub fn can(&self, verb: Verb) -> bool {
        self.reach(verb).is_some_and(|reach| !reach.allowed.is_empty())
    }

    pub fn texts(&self) -> Reach {
        let caller = Caller { profile: self.profile.map(Into::into), ..Caller::default() };
        Reach::of(
            Verb::Text,
            self.policy,
            &self.policy.levels(&caller, &self.tool, self.court.disk()),
        )
    }

    pub fn origins(&self) -> impl Iterator<Item = &'a Origin> {
        self.tool.entries.iter().map(|entry| &entry.origin)
    }

    /// The name that a call of it has.
    pub fn called(&self) -> String {
        sample(self.tool.name)
    }

    /// As the report names it.
    pub fn title(&self) -> String {
        let is_ambiguous = self.is_glob() || self.policy.layers.server.is_some();
        let title = match self.tool.server.filter(|_| is_ambiguous) {
            Some(server) => format!("{} ({})", self.tool.name, server.name),
            None => self.tool.name.into(),
        };
        Line::new(title).text
    }

    pub fn is_glob(&self) -> bool {
        self.tool.name.contains(['*', '?'])
    }

    pub fn confirm(&self) -> Option<&'a Origin> {
        self.tool.entries.iter().find_map(|entry| entry.confirm.as_ref())
    }

    pub fn undo(&self) -> Option<(&'a Undo, &'a Origin)> {
        self.tool.entries.iter().find_map(|entry| Some((entry.undo.as_ref()?, &entry.origin)))
    }

    pub fn method(&self) -> Option<&'static str> {
        self.tool.entries.iter().find_map(|entry| Some(entry.route.as_ref()?.method))
    }

    /// What it does, by its `does`, or else by its HTTP method and its name.
    pub fn deed(&self) -> Option<Deed> {
        if let Some(act) = self.tool.entries.iter().find_map(|entry| entry.marks.does) {
            return Some(match act {
                Act::Read => Deed::Reads,
                Act::Write => Deed::Changes,
                Act::Send => Deed::Sends,
                Act::Guarded | Act::Spend => Deed::Destroys,
            });
        }
        let prefix = self.tool.server.map_or("", |server| &server.prefix);
        let named = names::deed(self.tool.name.strip_prefix(prefix).unwrap_or(self.tool.name));
        match self.method() {
            Some("DELETE") => Some(Deed::Destroys),
            Some("GET" | "HEAD") => {
                named.filter(|deed| *deed == Deed::Destroys).or(Some(Deed::Reads))
            }
            Some(_) => named.or(Some(Deed::Changes)),
            None => named,
        }
    }

    pub fn takes_anything(&self) -> bool {
        self.tool.entries.iter().all(|entry| entry.args.is_none())
    }

    /// Whether a shipped pack vouches for what its arguments mean.
    pub fn is_shipped(&self) -> bool {
        self.args.iter().any(|arg| arg.origin.starts_with("pack "))
            || self.origins().any(|origin| origin.starts_with("pack "))
    }

    pub fn only_reads(&self) -> bool {
        let may = |reach: &Reach| {
            !reach.allowed.is_empty()
                || !reach.asked.is_empty()
                || self.policy.otherwise == Verdict::Ask
        };
        let changes = |reach: &Reach| {
            matches!(reach.verb, Verb::Write | Verb::Push | Verb::Email | Verb::Modify)
                && may(reach)
        };
        let runs = self
            .reach(Verb::Run)
            .is_some_and(|run| !self.opaque().is_empty() || !run.asked.is_empty());
        let reads = self.reach.iter().any(|reach| matches!(reach.verb, Verb::Read | Verb::Query));
        let is_typed = self.reach(Verb::Run).is_some() || self.reach(Verb::Query).is_some();
        self.undo().is_none()
            && !runs
            && !self.reach.iter().any(changes)
            && (is_typed || self.deed().map_or(reads, |deed| deed == Deed::Reads))
    }

    pub fn is_sandboxed(&self) -> bool {
        let gaps = &self.policy.sandbox.accept_missing;
        let may_be_bare = gaps.contains(&"namespaces") && gaps.contains(&"landlock");
        !may_be_bare
            && match self.tool.server.map(|server| &server.launch.transport) {
                Some(Transport::Stdio(program)) => program.sandbox.is_some(),
                Some(_) => false,
                None => self.tool.runner() == Runner::Builtin(Builtin::RunShell),
            }
    }

    /// Whether anything ties a call to what the user owns.
    pub fn checks_ownership(&self) -> bool {
        let names_claim = |text: &str| text.contains("{tenant}") || text.contains("{user}");
        self.args.iter().any(|arg| arg.record.is_some() || arg.bind.is_some())
            || self.tool.entries.iter().any(|entry| !entry.returns.is_empty())
            || self
                .reach
                .iter()
                .flat_map(|reach| &reach.allowed)
                .any(|grant| names_claim(&grant.text))
    }
}
