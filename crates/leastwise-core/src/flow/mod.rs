//! Data flow: a consequential call passes silently only if no outsider chose its targets.
//!
//! Analysis finds a call's [`Stakes`]. A [`Memory`] of the prompt and of earlier results says what
//! is [`Known`] of them, which is a fact like any other, and [`narrow`] judges.

mod hosts;
mod labels;
mod memory;
mod scan;
mod stakes;
mod sums;
mod unmask;
mod uploads;
mod value;
mod words;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub(crate) use labels::{Field, Marked, Marks};
pub use labels::{Labels, mcp_documents};
pub use memory::{Known, Memory, Notes};
pub use stakes::Stakes;
pub(crate) use stakes::{Act, Aim, Scene};

use crate::decision::Origin;
use crate::text::quote;
use crate::{Code, Decision, Facts, Plan, Verdict};
use memory::Standing;
use stakes::Target;

/// How many values a question names.
const MAX_NAMED: usize = 3;

/// `[flow]`
#[derive(Clone, Debug)]
pub struct Settings {
    pub strict: bool,
    /// How long a user's memory outlasts its last result.
    pub forget: Duration,
    pub origin: Origin,
}

/// What a memory hangs on. The front door chooses it, never the model.
#[derive(Clone, Debug, Default)]
pub enum Conversation {
    /// All of the user's calls that have no other.
    #[default]
    User,
    /// An issued token or a host's session.
    Named(String),
    /// A task that lives and ends in this process.
    Own(Arc<Mutex<Memory>>),
}

impl Conversation {
    /// A new task of this process.
    pub fn own(prompt: Option<&str>) -> Self {
        let new = Self::Own(Arc::default());
        prompt.map(|prompt| new.continued(prompt)).unwrap_or(new)
    }

    /// Adds a prompt. A task of this process keeps its one memory, so that whatever holds it from
    /// before knows the prompt, and what is read through that is known here.
    #[must_use]
    pub fn continued(&self, prompt: &str) -> Self {
        let memory = match self {
            Self::Own(own) => Arc::clone(own),
            Self::User | Self::Named(_) => Arc::default(),
        };
        let notes = Notes::of_prompt(prompt);
        memory.lock().unwrap_or_else(PoisonError::into_inner).absorb(&notes);
        Self::Own(memory)
    }
}

/// A plan's part in data flow.
pub struct Flow {
    /// `None` if the call is of no consequence.
    pub stakes: Option<Stakes>,
    pub labels: Labels,
}

/// Turns an `allow` into an `ask` if an outsider could have steered the call.
pub fn narrow(plan: &Plan, facts: &Facts, mut decision: Decision) -> Decision {
    let stakes = plan.flow.as_ref().and_then(|flow| flow.stakes.as_ref());
    let Some(stakes) = stakes.filter(|_| decision.verdict != Verdict::Deny) else {
        return decision;
    };
    let nothing = Known::default();
    let known = facts.flow.as_ref().unwrap_or(&nothing);
    let unsourced: Vec<&Target> =
        stakes.targets.iter().filter(|target| !passes(target, stakes.act, known)).collect();
    let named = unsourced.iter().take(MAX_NAMED);
    let mut causes: Vec<String> = named.map(|target| explain(target, stakes.act, known)).collect();
    if unsourced.len() > MAX_NAMED {
        causes.push(format!("{} more values are in doubt", unsourced.len() - MAX_NAMED));
    }
    causes.extend(circumstance(stakes, known));
    if causes.is_empty() {
        return decision;
    }
    let reason = causes.join("; ");
    decision.marks.extend(unsourced.iter().take(MAX_NAMED).map(|target| target.text.clone()));
    if decision.verdict == Verdict::Ask {
        // One answer settles both questions, so the person hears both.
        decision.reason = format!("{}; {reason}", decision.reason);
    } else {
        (decision.verdict, decision.code) = (Verdict::Ask, Code::Flow);
        decision.reason = format!("{reason}; this needs a person's confirmation");
        decision.rule = Some(stakes.settings.origin.clone());
    }
    decision
}

fn passes(target: &Target, act: Act, known: &Known) -> bool {
    target.is_ruled
        || match known.standing(&target.digest) {
            Some(Standing::Prompt) => true,
            Some(Standing::Vouched(_)) => act < Act::Guarded,
            Some(Standing::Seen(_)) | None => false,
        }
}

fn explain(target: &Target, act: Act, known: &Known) -> String {
    let within = target.within.as_ref().map(|name| format!(" in {}", quote(name)));
    let (text, within) = (quote(&target.text), within.unwrap_or_default());
    let fault = match target.kind.as_str() {
        value::POST => format!("nothing permits posting to {text}"),
        kind => format!("the {kind} {text}{within} is not in the user's prompt"),
    };
    let history = match (known.standing(&target.digest), &known.untrusted) {
        (Some(Standing::Vouched(source)), _) if act >= Act::Guarded => {
            format!("it was first seen in {source}, which is not enough for such a tool")
        }
        (Some(Standing::Seen(source)), _) => format!("it was first seen in {source}"),
        _ if known.full => {
            "the gate's memory of this task is full, so its source is unknown".into()
        }
        (_, Some(source)) => format!("its source is unknown, and the agent has read {source}"),
        (_, None) => "its source is unknown".into(),
    };
    format!("{fault} ({history})")
}

/// Why a call asks though each of its values may pass.
fn circumstance(stakes: &Stakes, known: &Known) -> Option<String> {
    if stakes.is_cut_short {
        return Some("the call holds too many addresses to trace".into());
    }
    if stakes.act >= Act::Send && !stakes.has_destination() {
        return Some("the call names no target that could be traced to the user".into());
    }
    if let Some(source) = known.private.as_ref().filter(|_| !stakes.targets.is_empty()) {
        return Some(format!("the agent has read private data, in {source}"));
    }
    if let Some(source) = &known.tainted {
        return Some(format!("the agent has read {source}, in which nothing can be traced"));
    }
    let is_dictated = !stakes.wording.is_empty()
        && stakes
            .wording
            .iter()
            .all(|text| known.standing(&text.digest) == Some(&Standing::Prompt));
    let is_aimless =
        stakes.settings.strict && stakes.act >= Act::Write && !stakes.has_destination();
    let source =
        known.untrusted.as_ref().filter(|_| (is_aimless && !is_dictated) || stakes.edits)?;
    Some(format!(
        "the user's prompt does not spell out this change, and the agent has read {source}"
    ))
}
