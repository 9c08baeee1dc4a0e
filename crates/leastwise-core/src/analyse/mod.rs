//! A call to a plan: what it would do, and what the rules say about each part.

mod args;
mod budgets;
mod deletion;
mod files;
mod findings;
mod flow;
mod item;
mod limits;
mod names;
mod network;
mod paths;
mod search;
mod shell;
mod trace;
mod tree;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leastwise_shell::{Disk, resolve};

pub use item::{Item, plan_item};
pub(crate) use network::judge_address_with;
pub use network::{judge_address, judge_url};
pub use trace::{Trace, trace_url};

use crate::budget::Charge;
use crate::flow::Flow;
use crate::json::Object;
use crate::policy::{RecordSource, Returns, ToolView};
use crate::rules::Levels;
use crate::sandbox::Footprint;
use crate::text::quote;
use crate::{
    Call, Caller, Code, Decision, Effect, Owner, Policy, RecordRef, Runner, Verb, Verdict,
};
use findings::Findings;

/// A call, worked out as far as it can be with no facts.
pub struct Plan {
    /// The first few links that were met, each with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// What would run: bound, defaulted, and with paths resolved.
    pub args: Object,
    pub runner: Runner,
    /// What running it would take from the user's budgets.
    pub charges: Vec<Charge>,
    /// `None` without `[flow]`, or if the agent will not see the result.
    pub flow: Option<Box<Flow>>,
    pub(crate) valid_until: Option<Timestamp>,
    /// Each with the owner that it must have.
    pub(crate) records: Vec<(RecordRef, Option<Owner>)>,
    /// The answer, if the delegation holds and the records are the principal's.
    pub(crate) judged: Decision,
    pub(crate) returns: Vec<Returns>,
    footprint: Footprint,
    /// The effects that `judged` does not list. `None` if the agent did not make the call, so
    /// that engines have no say.
    pub(crate) reached: Option<Vec<Effect>>,
    /// When observing: the plan under no rules, if this one would not run.
    lifted: Option<Box<Plan>>,
}

impl Plan {
    /// When observing, lets go of all but what identity, ownership and self-protection demand.
    pub fn lift(&mut self) {
        if let Some(lifted) = self.lifted.take() {
            *self = *lifted;
        }
    }

    pub(crate) fn cwd(&self) -> &Path {
        &self.footprint.cwd
    }

    pub(crate) fn runs(&self) -> &[leastwise_shell::Invocation] {
        &self.footprint.runs
    }

    /// What a sandbox for this call is derived from.
    pub fn footprint(&self) -> Footprint {
        let (effects, undetermined) = (self.judged.effects.clone(), self.judged.undetermined);
        Footprint { effects, undetermined, ..self.footprint.clone() }
    }
}

/// The state of one analysis.
struct Judge<'a> {
    policy: &'a Policy,
    levels: Levels<'a>,
    /// The base for relative paths, with no link in it.
    cwd: PathBuf,
    /// Someone else runs the tool, and may be given the arguments as they were written.
    is_external: bool,
    /// Paths that the call reads, which could land in what it writes.
    sources: Vec<PathBuf>,
    /// The options of the search that is being judged, in each reading.
    search_options: Vec<Vec<String>>,
    /// The names that `mktemp` makes in the shared temporary folder.
    scratch: Vec<PathBuf>,
    records: Vec<RecordRef>,
    charges: Vec<Charge>,
    /// Under `[flow]`: every mail, fetch and push, however many.
    outward: Vec<(Verb, String)>,
    /// Folder entries that recursive operations may still visit.
    walk_budget: usize,
    paths_followed: usize,
    findings: Findings,
    footprint: Footprint,
}

pub fn analyse(policy: &Policy, call: &Call, disk: &dyn Disk) -> Plan {
    let mut plan = plan_call(policy, call, disk, None, false);
    if policy.layers.observing && plan.judged.verdict != Verdict::Allow {
        // Judging stops at a deny, so a protected file could lie unseen behind one.
        plan.lifted = Some(Box::new(plan_call(policy, call, disk, None, true)));
    }
    plan
}

/// As [`analyse`], and says which rules had a part in it.
pub fn analyse_traced(policy: &Policy, call: &Call, disk: &dyn Disk) -> (Plan, Trace) {
    let trace = RefCell::default();
    (plan_call(policy, call, disk, Some(&trace), false), trace.take())
}

fn plan_call(
    policy: &Policy,
    call: &Call,
    disk: &dyn Disk,
    trace: Option<&RefCell<Trace>>,
    is_lifted: bool,
) -> Plan {
    let tool = policy.tool(call.server.as_deref(), &call.tool);
    let disk = trace::Noting { disk, links: RefCell::default() };
    let mut judge = Judge::new(policy, &call.caller, &tool, &disk);
    judge.levels.trace = trace;
    tool.entries.iter().for_each(|entry| Trace::reach(trace, &entry.origin, ""));
    judge.findings.keeps_all = policy.engines.read_effects();
    if is_lifted {
        judge.levels = Levels::lifted(judge.levels.scene);
        judge.findings = Findings::new(Verdict::Allow);
    }
    let mut args = Object::default();
    match policy
        .admit(&call.caller, &tool, judge.levels.otherwise)
        .and_then(|()| judge.enter(call.cwd.as_deref()))
    {
        Ok(()) => {
            args = call.args.clone();
            judge.call(&tool, &mut args);
        }
        Err(refusal) => judge.findings.add(refusal),
    }
    let required = |record: RecordRef| {
        let owner =
            policy.record(&record.kind).and_then(|r| r.required_owner(&call.caller.principal));
        (record, owner)
    };
    Plan {
        flow: judge.flow(&tool, &args),
        links: disk.links.take(),
        args,
        runner: tool.runner(),
        charges: judge.charges,
        valid_until: call.caller.principal.valid_until,
        records: judge.records.into_iter().map(required).collect(),
        reached: Some(std::mem::take(&mut judge.findings.reached)),
        judged: judge.findings.conclude(),
        returns: tool.entries.iter().flat_map(|entry| entry.returns.clone()).collect(),
        footprint: Footprint { cwd: judge.cwd, ..judge.footprint },
        lifted: None,
    }
}

/// The call that asks a record's lookup tool for it. The gate makes it on its own account, so
/// the profile and scopes do not apply, and its result must reach nobody.
pub fn plan_lookup(policy: &Policy, caller: &Caller, record: &RecordRef) -> Option<(Call, Plan)> {
    let RecordSource::Lookup(name) = &policy.record(&record.kind)?.source else { return None };
    let tool = policy.tool(None, name);
    let mut args = Object::default();
    for arg in tool.args()?.into_iter().filter(|arg| arg.path.len() == 1) {
        let value = match arg.bind {
            Some(claim) => Some(claim.of(&caller.principal)?.into()),
            None if arg.record.as_ref() == Some(&record.kind) => Some(record.id.clone()),
            None => arg.default.clone(),
        };
        if let Some(value) = value {
            args.insert(&arg.name(), value);
        }
    }
    // No record has an id that an API cannot be asked about.
    tool.api_request(&args).transpose().ok()?;
    let reason = format!("the gate looks up who owns this {}", record.kind);
    let plan = Plan {
        flow: None,
        links: Vec::new(),
        args: args.clone(),
        runner: tool.runner(),
        charges: Vec::new(),
        valid_until: caller.principal.valid_until,
        records: Vec::new(),
        judged: Decision::new(Verdict::Allow, Code::Allowed, reason),
        returns: Vec::new(),
        footprint: Footprint::default(),
        reached: None,
        lifted: None,
    };
    let server = tool.server.map(|server| server.name.clone());
    Some((Call { tool: name.clone(), args, caller: caller.clone(), cwd: None, server }, plan))
}

/// The start of a sandboxed program that the user chose or, with a server, that the policy did.
pub fn plan_start(policy: &Policy, call: &Call, command: &[String], disk: &dyn Disk) -> Plan {
    let tool = policy.tool(call.server.as_deref(), &call.tool);
    let mut judge = Judge::new(policy, &call.caller, &tool, disk);
    let is_server = call.server.is_some();
    let admitted = if is_server { Ok(()) } else { policy.check_profile(&call.caller) };
    let judged =
        admitted.and_then(|()| judge.enter(call.cwd.as_deref())).err().unwrap_or_else(|| {
            Decision::new(Verdict::Allow, Code::Allowed, "the user starts it, in the sandbox")
        });
    let words = command.iter().map(|word| word.as_str().into()).collect();
    Plan {
        flow: None,
        links: Vec::new(),
        args: [("command", crate::json::Json::Array(words))].into(),
        runner: Runner::External,
        charges: Vec::new(),
        valid_until: call.caller.principal.valid_until,
        records: Vec::new(),
        judged,
        returns: Vec::new(),
        footprint: Footprint {
            cwd: judge.cwd,
            command: command.into(),
            is_server,
            ..judge.footprint
        },
        reached: None,
        lifted: None,
    }
}

impl<'a> Judge<'a> {
    fn new(
        policy: &'a Policy,
        caller: &'a Caller,
        tool: &ToolView<'a>,
        disk: &'a dyn Disk,
    ) -> Self {
        Self {
            policy,
            levels: policy.levels(caller, tool, disk),
            cwd: policy.root().to_owned(),
            is_external: tool.server.is_none() && tool.entries.iter().all(|e| e.builtin.is_none()),
            sources: Vec::new(),
            search_options: Vec::new(),
            scratch: Vec::new(),
            records: Vec::new(),
            charges: Vec::new(),
            outward: Vec::new(),
            // A walk fails on the entry that takes this to zero.
            walk_budget: tree::MAX_ENTRIES + 1,
            paths_followed: 0,
            findings: Findings::new(policy.otherwise),
            footprint: Footprint::default(),
        }
    }

    fn disk(&self) -> &'a dyn Disk {
        self.levels.scene.disk
    }

    fn enter(&mut self, cwd: Option<&Path>) -> Result<(), Decision> {
        let Some(cwd) = cwd else { return Ok(()) };
        let resolved = resolve(self.disk(), &self.cwd.join(cwd), true).map_err(|error| {
            let reason =
                format!("the folder {} cannot be used: {error}", quote(&cwd.to_string_lossy()));
            Decision::deny(Code::Malformed, reason)
        })?;
        self.cwd = resolved.real;
        Ok(())
    }

    fn call(&mut self, tool: &ToolView, args: &mut Object) {
        if !tool.is_declared {
            let reason =
                format!("unknown tool {}: the policy does not declare it", quote(tool.name));
            self.findings.add(Decision::new(self.levels.otherwise, Code::UnknownTool, reason));
        }
        self.texts(args);
        if let Some(declared) = tool.args() {
            self.arguments(args, &declared, tool.entries.iter().any(|entry| entry.is_open));
        }
        let binds = || tool.args().into_iter().flatten().any(|arg| arg.bind.is_some());
        let filters = tool.entries.iter().any(|entry| !entry.returns.is_empty());
        if self.policy.layers.host.is_some() && (filters || binds()) {
            let reason = "a hook can neither bind an argument nor filter a result; \
                tell the user to put this tool behind the gateway";
            self.findings.add(Decision::deny(Code::Argument, reason));
        }
        if let Some(Err(fault)) = tool.api_request(args) {
            self.findings.reject(fault);
        }
        self.budgets(tool);
        for entry in &tool.entries {
            for template in &entry.uses {
                self.uses(template, args);
            }
            if let Some(origin) = &entry.confirm {
                let reason =
                    format!("every call of {} needs a person's confirmation", quote(tool.name));
                self.findings.object(Decision::new(Verdict::Ask, Code::Confirm, reason).at(origin));
            }
        }
    }
}
