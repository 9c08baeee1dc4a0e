//! The one path from a call to a permit.

mod admission;
mod advice;
mod embedding;
mod haste;
mod keeping;
mod letters;
mod observe;
mod outcome;
mod pinning;
mod quoting;
mod relayed;
mod reload;
mod remembering;
#[cfg(feature = "identity")]
mod revoking;
mod sandbox;
#[cfg(feature = "identity")]
mod signing;
#[cfg(feature = "identity")]
mod standing;
mod threats;
mod visit;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use jiff::Timestamp;
use leastwise_core::json::Json;
use leastwise_core::policy::{Layers, Places};
use leastwise_core::{
    Call, Caller, Code, Decision, Facts, Ownership, Plan, Policy, Progress, RealDisk, RecordRef,
    Verdict, analyse, plan_lookup,
};
use serde::Serialize;

pub use outcome::Outcome;

use crate::Permit;
use crate::audit::{Log, Settings};
use crate::events::DecisionEvent;
use crate::judge::judge;
use crate::mask::Mask;
use crate::owners::RecordFiles;
use crate::secrets::Secrets;
use crate::source::{self, OpenError};
use reload::Current;

/// Where a gate finds its policy and keeps its state.
#[derive(Clone, Debug)]
pub struct Options {
    /// The policy file.
    pub policy: PathBuf,
    /// The folder for the audit log and the store. It is made on first use.
    pub state: PathBuf,
    /// What relative patterns start from; the policy's folder by default.
    pub root: Option<PathBuf>,
}

/// Judges and records calls. It is synchronous, and can be shared between threads.
pub struct Gate {
    places: Places,
    layers: Layers,
    visit: Option<visit::Visit>,
    current: Mutex<Current>,
    log: Log,
    keeping: keeping::Keeping,
    records: RecordFiles,
    #[cfg(feature = "rego")]
    polling: crate::engines::Polling,
    secrets: Arc<Secrets>,
    report: Box<dyn Fn(&str) + Send + Sync>,
    observe: Box<dyn Fn(&Decision) + Send + Sync>,
}

#[must_use]
#[expect(clippy::large_enum_variant, reason = "matched at once, never stored")]
pub enum Step {
    Run(Permit),
    /// A `deny`, or an `ask` for a front door that [asks by itself](Gate::decide_asking_host).
    Stop(Decision),
    /// Run and finish this lookup, show its result to nobody, and call [`Gate::resume`].
    Lookup(Permit, Paused),
    /// Wait until the request is [settled](crate::Approvals::settled), then decide the same call
    /// again. If the call is cancelled, [withdraw](crate::Approvals::withdraw) it.
    Hold(Held),
}

/// A call that waits for a person.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Held {
    /// The request's.
    pub id: String,
    /// To be decided again.
    #[doc(hidden)]
    pub call: Box<Call>,
    /// The `ask`.
    pub decision: Decision,
    /// False if it joined an identical call's request, of which people have been told.
    #[doc(hidden)]
    pub is_new: bool,
    #[doc(hidden)]
    pub expires: Timestamp,
    /// The scopes that an answerer must hold, with spaces between them.
    pub approver: Option<String>,
}

/// A call that waits to learn who owns a record.
pub struct Paused {
    case: Case,
    record: RecordRef,
}

/// What a lookup tool answered.
pub enum Found {
    Record(Json),
    /// It answered with an error, as it does for a record that is not there.
    Missing,
    /// It gave no answer, for this reason.
    Failed(String),
}

/// One call on its way to a decision.
struct Case {
    id: String,
    call: Call,
    plan: Plan,
    policy: Arc<Policy>,
    facts: Facts,
    /// Why a fact is unknown, for the log.
    trouble: Option<String>,
    parent: Option<String>,
    /// The front door has a prompt of its own.
    host_asks: bool,
}

impl Gate {
    /// Reads the policy, and follows later edits of it. A [task](Gate::task) needs the gate in an
    /// [`Arc`].
    pub fn open(options: Options) -> Result<Self, OpenError> {
        Self::open_with(options, Layers::default())
    }

    #[doc(hidden)]
    pub fn open_with(options: Options, layers: Layers) -> Result<Self, OpenError> {
        let places = source::locate(&options)?;
        let (loaded, watched) = source::load(&places, &layers);
        Ok(Self::new(places, layers, Current::new(loaded?, watched)))
    }

    /// A gate that allows nothing, to work on a state folder's queue and tokens from anywhere.
    #[doc(hidden)]
    pub fn without_policy(state: PathBuf) -> Result<Self, OpenError> {
        let (policy, root) = (state.join(keeping::NO_POLICY), Some("/".into()));
        let (places, layers) =
            (source::locate(&Options { policy, state, root })?, Layers::default());
        let policy = source::parse("", &places, &layers, &RealDisk)?;
        Ok(Self::new(places, layers, Current::new(policy, source::Watched::default())))
    }

    fn new(places: Places, layers: Layers, current: Current) -> Self {
        let secrets = Arc::<Secrets>::default();
        Self {
            log: Log::new(&places.state).redacting(Arc::clone(&secrets)),
            secrets,
            current: Mutex::new(current),
            places,
            layers,
            visit: None,
            keeping: Default::default(),
            records: RecordFiles::default(),
            #[cfg(feature = "rego")]
            polling: Default::default(),
            report: Box::new(|_| {}),
            observe: Box::new(|_| {}),
        }
    }

    /// Sets who hears of trouble that the agent is not told in full, such as a broken edit of
    /// the policy or an unwritable log.
    pub fn on_problem(&mut self, report: impl Fn(&str) + Send + Sync + 'static) {
        self.report = Box::new(report);
    }

    /// Sets who hears the decision on each call, once it is final. Checks are not calls.
    #[doc(hidden)]
    pub fn on_decision(&mut self, observe: impl Fn(&Decision) + Send + Sync + 'static) {
        self.observe = Box::new(observe);
    }

    /// Passes a front door's trouble to whoever hears the gate's own.
    #[doc(hidden)]
    pub fn report(&self, problem: &str) {
        (self.report)(problem);
    }

    /// The folder of the audit log and the store.
    pub fn state_dir(&self) -> &Path {
        &self.places.state
    }

    /// Whatever is released to an agent or printed must pass through these.
    #[doc(hidden)]
    pub fn secrets(&self) -> &Arc<Secrets> {
        &self.secrets
    }

    /// The decision that the call would get. Runs and records nothing.
    #[doc(hidden)]
    pub fn check(&self, call: &Call) -> Decision {
        let policy = self.policy_unrecorded();
        self.without_lookups(&mut Case::new(String::new(), call.clone(), policy))
    }

    fn without_lookups(&self, case: &mut Case) -> Decision {
        loop {
            match self.gather(case) {
                Ok(mut decision) => {
                    self.forecast(case, &mut decision);
                    return decision;
                }
                Err(record) => {
                    let cause = "that takes a call of the lookup tool, and a check runs nothing";
                    case.facts.owners.push((record, Ownership::Unknown(cause.into())));
                }
            }
        }
    }

    /// Decides and records. It may walk a large folder, so keep it off an async thread.
    #[doc(hidden)]
    pub fn decide(&self, call: Call) -> Step {
        self.advance(Case::new(self.call_id(), call, self.policy()))
    }

    #[doc(hidden)]
    pub fn resume(&self, paused: Paused, found: Found) -> Step {
        let Paused { mut case, record } = paused;
        case.learn(record, found);
        case.facts.now = Timestamp::now();
        self.advance(case)
    }

    /// Records a deny for a call that could not be read.
    #[doc(hidden)]
    pub fn refuse(&self, caller: &Caller, tool: Option<&str>, cause: &str) -> Decision {
        let policy = self.policy();
        let call = Call {
            tool: tool.unwrap_or_default().into(),
            caller: caller.clone(),
            ..Call::default()
        };
        let decision = Decision::deny(Code::Malformed, cause);
        let recorded = self.record(
            "decision",
            &DecisionEvent::new(&new_id(), &call, &decision, &policy, self.mask()),
            &policy,
        );
        let decision = recorded.err().unwrap_or(decision);
        (self.observe)(&decision);
        decision
    }

    fn advance(&self, mut case: Case) -> Step {
        let record = match self.gather(&mut case) {
            Ok(decision) => return self.conclude(case, decision),
            Err(record) => record,
        };
        let Some((call, plan)) = plan_lookup(&case.policy, &case.call.caller, &record) else {
            return self.resume(Paused { case, record }, Found::Missing);
        };
        let lookup = Case::planned(new_id(), call, plan, case.policy.clone());
        let lookup = Case { parent: Some(case.id.clone()), ..lookup };
        match self.advance(lookup) {
            Step::Run(permit) => Step::Lookup(permit, Paused { case, record }),
            stopped => stopped,
        }
    }

    /// Decides with what the record files say. The error is a record that needs its lookup tool.
    fn gather(&self, case: &mut Case) -> Result<Decision, RecordRef> {
        self.secrets.remember_token(&case.call.caller);
        if let Err(refusal) = self.recall(case) {
            return Ok(refusal);
        }
        loop {
            let record = match judge(&case.policy, &case.call, &case.plan, &case.facts) {
                Progress::Needs(record) => record.clone(),
                Progress::Decided(mut decision) => {
                    decision.detail = case.trouble.take().or(decision.detail);
                    for text in [&mut decision.reason].into_iter().chain(&mut decision.detail) {
                        self.secrets.redact_in_place(text);
                        self.mask().quotations(text, &case.call.args);
                    }
                    return Ok(decision);
                }
            };
            let Some(found) = self.records.owner(&case.policy, &record) else { return Err(record) };
            let found = found.unwrap_or_else(|cause| {
                (self.report)(&format!("cannot read the record file {cause}"));
                case.trouble = Some(cause);
                Ownership::Unknown("its record file cannot be read".into())
            });
            case.facts.owners.push((record, found));
        }
    }

    /// The record is written before the permit exists.
    fn conclude(&self, mut case: Case, mut decision: Decision) -> Step {
        let waived = case.waives(&mut decision);
        let admitted = if waived { Default::default() } else { self.admit(&case, &mut decision) };
        let waived = waived || case.waives_budget(&decision);
        let Case { id, call, plan, policy, facts, parent, .. } = &case;
        let mut event = DecisionEvent::new(id, call, &decision, policy, self.mask())
            .through(&plan.links, self.mask())
            .knowing(facts)
            .waiving(waived)
            .admitted(admitted.request.as_deref(), &admitted.budgets);
        if decision.verdict != Verdict::Deny || waived {
            event = event.sending(&call.args, &plan.args, self.mask());
        }
        let recorded = self.record("decision", &event.serving(parent.as_deref()), policy);
        if let Err(refusal) = recorded.and_then(|()| self.record_spending(&case, &admitted)) {
            self.retract(&case, admitted);
            (self.observe)(&refusal);
            return Step::Stop(refusal);
        }
        (self.observe)(&decision);
        if decision.verdict != Verdict::Allow && !waived {
            return admitted.held.map_or(Step::Stop(decision), Step::Hold);
        }
        let Case { id, call, plan, policy, .. } = case;
        Step::Run(Permit {
            id,
            call,
            plan,
            effects: decision.effects,
            policy,
            issued: Instant::now(),
        })
    }

    /// The error is the deny that an unwritable log causes.
    fn record(
        &self,
        event: &str,
        fields: &impl Serialize,
        policy: &Policy,
    ) -> Result<(), Decision> {
        self.announce().and_then(|()| self.append(event, fields, policy)).map_err(|error| {
            (self.report)(&format!("cannot write the audit log: {error}"));
            let reason = format!(
                "the audit log cannot be written ({}), so nothing runs; tell the user",
                error.kind()
            );
            Decision::deny(Code::Unavailable, reason).with_detail(error.to_string())
        })
    }

    pub(crate) fn mask(&self) -> Mask<'_> {
        Mask::new(&self.secrets)
    }

    fn append(&self, event: &str, fields: &impl Serialize, policy: &Policy) -> io::Result<()> {
        let audit = policy.audit();
        self.log.append(
            event,
            &self.marked(fields, policy),
            Settings { sync: audit.sync, rotate_bytes: audit.rotate_bytes },
        )
    }
}

impl Case {
    fn new(id: String, call: Call, policy: Arc<Policy>) -> Self {
        let plan = analyse(&policy, &call, &RealDisk);
        Self::planned(id, call, plan, policy)
    }

    fn planned(id: String, call: Call, plan: Plan, policy: Arc<Policy>) -> Self {
        let facts = Facts { now: Timestamp::now(), owners: Vec::new(), flow: None };
        Self { id, call, plan, policy, facts, trouble: None, parent: None, host_asks: false }
    }
}

fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}
