//! Collects what each check found, and words the strictest for the agent.

use std::collections::HashSet;

use crate::rules::{Basis, Ruling};
use crate::text::quote;
use crate::{Code, Decision, Effect, Verb, Verdict};

/// Past this, allowed effects are still judged but no longer listed.
const MAX_LISTED_EFFECTS: usize = 1000;
const MAX_MARKS: usize = 32;
const MAX_MARK_BYTES: usize = 4 << 10;
/// How many more an engine is shown.
const MAX_REACHED_EFFECTS: usize = 20_000;

pub(super) struct Findings {
    otherwise: Verdict,
    effects: Vec<Effect>,
    strictest: Option<Decision>,
    undetermined: bool,
    /// How many findings so far would ask.
    pub questions: usize,
    /// A file or a table would change.
    pub edits: bool,
    marks: Vec<String>,
    /// An engine reads the effects, so it must be shown those that are not listed too.
    pub keeps_all: bool,
    pub reached: Vec<Effect>,
}

impl Findings {
    pub fn new(otherwise: Verdict) -> Self {
        let (effects, marks) = (Vec::new(), Vec::new());
        Self {
            otherwise,
            effects,
            strictest: None,
            undetermined: false,
            questions: 0,
            edits: false,
            keeps_all: false,
            reached: Vec::new(),
            marks,
        }
    }

    pub fn add(&mut self, finding: Decision) {
        self.questions += usize::from(finding.verdict == Verdict::Ask);
        if self.is_beaten_by(finding.verdict, finding.code) {
            self.strictest = Some(finding);
        }
    }

    /// A finding that does not count once the rules are lifted.
    pub fn object(&mut self, finding: Decision) {
        if self.otherwise != Verdict::Allow {
            self.add(finding);
        }
    }

    /// A fault that hides a record or a path from judgement, and so always counts.
    pub fn insist(&mut self, reason: String) {
        self.add(Decision::deny(Code::Argument, reason));
    }

    /// Notes the text that raised a question.
    pub fn mark(&mut self, text: &str) {
        let text = text.split_at(text.floor_char_boundary(MAX_MARK_BYTES)).0;
        if self.marks.len() < MAX_MARKS && !self.marks.iter().any(|known| known == text) {
            self.marks.push(text.into());
        }
    }

    /// A faulty argument.
    pub fn reject(&mut self, reason: String) {
        self.object(Decision::deny(Code::Argument, reason));
    }

    pub fn undetermined(&mut self, reason: String) {
        self.undetermined = true;
        self.add(Decision::new(self.otherwise, Code::Undetermined, reason));
    }

    /// An effect whose target the agent may see.
    pub fn effect(&mut self, verb: Verb, target: &str, ruling: Ruling) {
        self.effect_described(verb, target.to_owned(), ruling, || quote(target));
    }

    /// An effect whose target is for the operator. `subject` is how the agent named it.
    pub fn effect_described(
        &mut self,
        verb: Verb,
        target: String,
        ruling: Ruling,
        subject: impl FnOnce() -> String,
    ) {
        let (code, rule) = match ruling.basis {
            Basis::Rule(label) => (Code::Rule, Some(label.origin.clone())),
            Basis::Protected(label) => (Code::Protected, Some(label.origin.clone())),
            Basis::Unlisted(_) => (Code::Unlisted, None),
        };
        let verdict = ruling.verdict;
        self.edits |= matches!(verb, Verb::Write | Verb::Modify);
        self.questions += usize::from(verdict == Verdict::Ask);
        let decides = verdict != Verdict::Allow && self.is_beaten_by(verdict, code);
        if decides {
            let reason = format!("{} {} {}", verb.doing(), subject(), explain(verb, ruling));
            self.strictest =
                Some(Decision { rule: rule.clone(), ..Decision::new(verdict, code, reason) });
        }
        let limit =
            if verdict == Verdict::Allow { MAX_LISTED_EFFECTS } else { 2 * MAX_LISTED_EFFECTS };
        if decides || self.effects.len() < limit {
            self.effects.push(Effect { verb, target, verdict, rule });
        } else {
            self.reach(verb, || target);
        }
    }

    /// An effect that changes nothing under the rules, and that only an engine is shown.
    pub fn reach(&mut self, verb: Verb, target: impl FnOnce() -> String) {
        if self.keeps_all && self.reached.len() < MAX_REACHED_EFFECTS {
            self.reached.push(Effect {
                verb,
                target: target(),
                verdict: Verdict::Allow,
                rule: None,
            });
        } else if std::mem::take(&mut self.keeps_all) {
            self.undetermined(format!(
                "the call reaches over {MAX_REACHED_EFFECTS} files, too many for the policy's \
                 engines to judge; name a narrower folder"
            ));
        }
    }

    /// Between equal verdicts the first stands, unless it only says that something is unknown.
    fn is_beaten_by(&self, verdict: Verdict, code: Code) -> bool {
        let rank = |verdict, code| (verdict, code != Code::Undetermined);
        self.strictest.as_ref().is_none_or(|old| rank(verdict, code) > rank(old.verdict, old.code))
    }

    pub fn conclude(mut self) -> Decision {
        // In a typical call the verbs all differ, and nothing needs hashing.
        let verb = |effect: &Effect| 1u32 << effect.verb as u32;
        if self.effects.iter().map(verb).fold(0, |a, b| a | b).count_ones() as usize
            != self.effects.len()
        {
            let mut seen = HashSet::new();
            let fresh: Vec<bool> = self.effects.iter().map(|effect| seen.insert(effect)).collect();
            let mut fresh = fresh.into_iter();
            self.effects.retain(|_| fresh.next() == Some(true));
        }
        let allowed = || Decision::new(Verdict::Allow, Code::Allowed, "allowed by the policy");
        let (effects, undetermined) = (self.effects, self.undetermined);
        Decision {
            effects,
            undetermined,
            marks: self.marks,
            ..self.strictest.unwrap_or_else(allowed)
        }
    }
}

fn explain(verb: Verb, ruling: Ruling) -> String {
    let asks = ruling.verdict == Verdict::Ask;
    match ruling.basis {
        Basis::Protected(label) => {
            let why = label.reason.as_deref().unwrap_or_default();
            format!("is never allowed: {why}; leave that to the user")
        }
        Basis::Rule(label) => {
            let verdict = if asks { "needs a person's confirmation" } else { "is denied" };
            match &label.reason {
                Some(reason) => format!("{verdict}: {reason}"),
                None if verb == Verb::Text => format!("{verdict} by a text rule"),
                // The pattern could name a link's target.
                None if matches!(verb, Verb::Read | Verb::Write) => {
                    format!("{verdict} by a `{}` rule", verb.name())
                }
                None => format!("{verdict} by the rule {}", quote(&label.text)),
            }
        }
        Basis::Unlisted(_) if asks => {
            "is outside the policy, so it needs a person's confirmation".into()
        }
        Basis::Unlisted([]) => {
            format!("is not allowed; the policy has no `{}` rule that allows it", verb.name())
        }
        Basis::Unlisted(allowed) => {
            format!("is not allowed; the policy allows only: {}", allowed.join(", "))
        }
    }
}
