//! Rules in another language, which can only narrow what the policy has decided.

mod settings;
mod shown;
mod signature;

use std::path::Path;
use std::sync::OnceLock;

use jiff::Timestamp;
use leastwise_shell::Invocation;
use serde::Serialize;

pub use settings::{Bundle, BundleKey, BundleSource, MAX_BUNDLE_BYTES, Settings};
pub use shown::{Shown, Standing};
pub use signature::{ArgKind, Parameter, Signature};

use crate::json::Object;
use crate::policy::Diagnostic;
use crate::{Call, Code, Decision, Effect, Owner, Plan, Policy, RecordRef, Runner, Verb, Verdict};
use shown::Commands;

pub trait Engine: Send + Sync {
    /// An error or an overrun is a deny.
    fn answer(&self, question: &Question) -> Answer;

    /// If not, no folder is walked on its account.
    fn reads_effects(&self) -> bool;

    /// The texts in its rules that may name commands, such as `cargo publish`.
    fn commands(&self) -> &[String];
}

/// What the log says of an engine.
#[derive(Clone, Debug, Serialize)]
pub struct Label {
    pub engine: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

/// All that an engine may know.
pub struct Question<'a> {
    pub policy: &'a Policy,
    pub call: &'a Call,
    pub server: Option<&'a str>,
    /// The arguments that would run.
    pub sent: &'a Object,
    pub cwd: &'a Path,
    pub effects: Vec<Shown<'a>>,
    pub undetermined: bool,
    /// Each has passed the ownership check.
    pub records: Vec<(&'a RecordRef, &'a Owner)>,
    pub now: Timestamp,
}

pub struct Answer {
    pub verdict: Verdict,
    /// For the agent.
    pub reason: String,
    pub rule: Option<String>,
    /// Which of the question's effects it is about.
    pub effect: Option<usize>,
    /// For the operator.
    pub detail: Option<String>,
}

/// `[engines]`, and what was compiled from it.
#[derive(Default)]
pub(crate) struct Engines {
    pub settings: Option<Settings>,
    labels: Vec<Label>,
    compiled: Vec<(Box<dyn Engine>, OnceLock<Commands>)>,
}

impl Answer {
    pub fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { verdict, reason: reason.into(), rule: None, effect: None, detail: None }
    }

    pub fn allow() -> Self {
        Self::new(Verdict::Allow, "")
    }
}

impl Engines {
    pub fn new(settings: Option<Settings>) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn read_effects(&self) -> bool {
        self.compiled.iter().any(|(engine, _)| engine.reads_effects())
    }
}

impl Policy {
    /// Until they are [attached](Self::attach), a policy that names engines allows nothing.
    pub fn engine_settings(&self) -> Option<&Settings> {
        self.engines.settings.as_ref()
    }

    pub fn attach(&mut self, label: Label, engine: Box<dyn Engine>, warnings: Vec<Diagnostic>) {
        self.engines.labels.push(label);
        self.engines.compiled.push((engine, OnceLock::new()));
        self.warnings.0.extend(warnings);
    }

    pub fn engine_labels(&self) -> &[Label] {
        &self.engines.labels
    }
}

/// The stricter of a decision on the planned call and what each engine says of that call.
pub fn narrow(
    policy: &Policy,
    call: &Call,
    plan: &Plan,
    now: Timestamp,
    decision: Decision,
) -> Decision {
    let Some(reached) = &plan.reached else { return decision };
    let effects = plan.judged.effects.iter().chain(reached);
    consult(policy, call, plan, now, decision, effects, plan.runs())
}

/// The same for a further URL that the running call goes on to, which is then its only effect.
pub fn narrow_hop(
    policy: &Policy,
    call: &Call,
    plan: &Plan,
    now: Timestamp,
    decision: Decision,
) -> Decision {
    let is_judged = |hop: &Effect| {
        let mut judged = plan.judged.effects.iter();
        judged.any(|effect| effect.verb == hop.verb && effect.target == hop.target)
    };
    if plan.reached.is_none() || decision.effects.iter().all(is_judged) {
        return decision;
    }
    let effects = decision.effects.clone();
    consult(policy, call, plan, now, decision, effects.iter(), &[])
}

fn consult<'a>(
    policy: &'a Policy,
    call: &'a Call,
    plan: &'a Plan,
    now: Timestamp,
    mut decision: Decision,
    effects: impl Iterator<Item = &'a Effect>,
    runs: &'a [Invocation],
) -> Decision {
    let engines = &policy.engines;
    if engines.settings.is_none() || decision.verdict == Verdict::Deny {
        return decision;
    }
    if engines.compiled.is_empty() {
        return Decision::deny(Code::Unavailable, "the policy's engines are not loaded");
    }
    let owned = |(record, owner): &'a (_, Option<_>)| Some((record, owner.as_ref()?));
    let effects: Vec<&Effect> = effects.filter(|effect| effect.verb != Verb::Text).collect();
    let mut question = Question {
        policy,
        call,
        server: match &plan.runner {
            Runner::Server { server, .. } => Some(server),
            Runner::Builtin(_) | Runner::External => None,
        },
        sent: &plan.args,
        cwd: plan.cwd(),
        effects: Vec::new(),
        undetermined: decision.undetermined,
        records: plan.records.iter().filter_map(owned).collect(),
        now,
    };
    for (engine, commands) in &engines.compiled {
        if engine.reads_effects() {
            let commands = || commands.get_or_init(|| Commands::read(engine.commands(), policy));
            question.effects = shown::show(&effects, runs, commands);
        }
        merge(&mut decision, engine.answer(&question), &question.effects);
        if decision.verdict == Verdict::Deny {
            break;
        }
    }
    decision
}

fn merge(decision: &mut Decision, answer: Answer, effects: &[Shown]) {
    let Answer { verdict, reason, rule, effect, detail } = answer;
    if verdict == Verdict::Allow || verdict < decision.verdict {
        return;
    }
    let rule = rule.map(Into::into);
    if let Some(blamed) = effect.and_then(|index| effects.get(index)?.effect) {
        let marked = Effect { verdict, rule: rule.clone(), ..blamed.clone() };
        match decision.effects.iter_mut().find(|listed| *listed == blamed) {
            Some(listed) if listed.verdict >= verdict => {}
            Some(listed) => *listed = marked,
            None => decision.effects.push(marked),
        }
    }
    if verdict == decision.verdict {
        // One answer settles both questions, so the person hears both.
        decision.reason = format!("{}; {reason}", decision.reason);
    } else {
        (decision.verdict, decision.code, decision.reason) = (verdict, Code::Engine, reason);
        (decision.rule, decision.detail) = (rule, detail);
    }
}
