//! Cedar has no loops, so each effect is the resource of a request of its own, and the strictest
//! answer wins.

mod args;
mod request;
mod schema;
mod validate;
mod vocabulary;

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use cedar_policy::{
    AuthorizationError, Authorizer, Decision, Effect, PolicyId, PolicySet, Response,
};
use leastwise_core::engine::{Answer, Engine, Question, Standing};
use leastwise_core::policy::{Diagnostic, Diagnostics, Severity};
use leastwise_core::text::quote;
use leastwise_core::{Disk, Policy, Verb, Verdict};

pub use request::Requests;

use crate::{Compiled, Source, contained, failure, overrun, sift};
use vocabulary::Vocabulary;

/// Each `||` or `&&` of a chain counts as a level.
const MAX_DEPTH: usize = 256;

pub struct Cedar {
    set: PolicySet,
    rules: HashMap<PolicyId, Rule>,
    /// The files' names, for when no rule applies.
    files: String,
    vocabulary: Vocabulary,
    authorizer: Authorizer,
    timeout: Duration,
}

/// One `permit` or `forbid`.
struct Rule {
    /// Which source it is in, and where.
    place: (usize, usize),
    origin: String,
    verdict: Verdict,
    why: Option<String>,
}

pub fn compile(
    sources: &[Source],
    policy: &Policy,
    timeout: Duration,
    disk: &dyn Disk,
) -> Result<Compiled, Diagnostics> {
    stacker::grow(crate::STACK_BYTES, || {
        let cedar = Cedar::parse(sources, timeout)?;
        // A hook loads the policy for each call, and knows only its own host's tools.
        let is_hook = policy.layers().host.is_some();
        let faults = if is_hook { Vec::new() } else { cedar.validate(sources, policy, disk) };
        Ok(Compiled { warnings: sift(faults)?, engine: Box::new(cedar) })
    })
}

/// In Cedar's own schema language. It covers the tools that the rules name, if those parse.
pub fn schema(sources: &[Source], policy: &Policy, disk: &dyn Disk) -> String {
    let named = stacker::grow(crate::STACK_BYTES, || {
        Cedar::parse(sources, Duration::ZERO).map(|cedar| cedar.vocabulary.actions)
    });
    schema::text(&schema::tools(policy, &named.unwrap_or_default(), disk))
}

impl Cedar {
    pub fn parse(sources: &[Source], timeout: Duration) -> Result<Self, Diagnostics> {
        let (mut set, mut rules, mut faults) = (PolicySet::new(), HashMap::new(), Vec::new());
        for (index, source) in sources.iter().enumerate() {
            let parsed = match PolicySet::from_str_with_depth_limit(&source.text, MAX_DEPTH) {
                Ok(parsed) => parsed,
                Err(errors) => {
                    faults.extend(errors.iter().take(20).map(|e| diagnose(source, e, 0)));
                    continue;
                }
            };
            let breaks: Vec<usize> = source.text.match_indices('\n').map(|(at, _)| at).collect();
            let mut refuse = |at: usize, message: &str| {
                faults.push(Diagnostic::within(&source.path, &source.text, at..at + 1, message));
            };
            for template in parsed.templates() {
                let at = template.as_ref().loc().map_or(0, |place| place.start());
                refuse(at, "nothing links this template; write the rule with no `?` slot");
            }
            for rule in parsed.policies() {
                let at = rule.as_ref().loc().map_or(0, |place| place.start());
                let (verdict, why) = match (rule.effect(), rule.annotation("ask")) {
                    (Effect::Permit, None) => (Verdict::Allow, None),
                    (Effect::Permit, why) => (Verdict::Ask, why),
                    (Effect::Forbid, None) => (Verdict::Deny, rule.annotation("reason")),
                    (Effect::Forbid, Some(_)) => {
                        refuse(at, "`@ask` goes on a `permit`; a `forbid` always denies");
                        continue;
                    }
                };
                let id = PolicyId::new(format!("{index}.{at}"));
                if let Err(error) = set.add(rule.new_id(id.clone())) {
                    refuse(at, &error.to_string());
                }
                let line = breaks.partition_point(|end| *end < at) + 1;
                let origin = format!("{}:{line}", source.name());
                let why = why.filter(|why| !why.is_empty()).map(Into::into);
                rules.insert(id, Rule { place: (index, at), origin, verdict, why });
            }
        }
        sift(faults)?;
        Ok(Self {
            files: sources.iter().map(Source::name).collect::<Vec<_>>().join(", "),
            vocabulary: Vocabulary::of(sources, &set),
            authorizer: Authorizer::new(),
            set,
            rules,
            timeout,
        })
    }

    /// What [`Engine::answer`] evaluates.
    pub fn requests<'a>(&'a self, question: &'a Question) -> Result<Requests<'a>, String> {
        Requests::new(question, &self.vocabulary)
    }

    fn judge(&self, question: &Question) -> Result<Answer, String> {
        let (start, mut strictest) = (Instant::now(), Answer::allow());
        let mut requests = self.requests(question)?;
        // Whether the command at hand is permitted under a name that is certain.
        let mut is_permitted = false;
        let has_own = question.effects.iter().any(|shown| shown.standing == Standing::Own);
        while let Some(asked) = requests.next() {
            let (effect, request, entities) = asked?;
            let response = self.authorizer.is_authorized(&request, &self.set, &entities);
            let shown = effect.and_then(|index| question.effects.get(index));
            let standing = shown.map_or(Standing::Own, |shown| shown.standing);
            let needs_permit =
                (standing == Standing::Own || !has_own) && !std::mem::take(&mut is_permitted);
            is_permitted |= standing == Standing::Certain && response.decision() == Decision::Allow;
            if let Some(answer) = self.objection(&response, question, effect, needs_permit)
                && answer.verdict > strictest.verdict
            {
                strictest = Answer { effect, ..answer };
            }
            if strictest.verdict == Verdict::Deny {
                break;
            }
            if !requests.is_done() && start.elapsed() > self.timeout {
                return Ok(overrun("Cedar", &self.files, "time"));
            }
        }
        Ok(strictest)
    }

    fn objection(
        &self,
        response: &Response,
        question: &Question,
        effect: Option<usize>,
        needs_permit: bool,
    ) -> Option<Answer> {
        // Cedar itself would skip a rule that fails, even a `forbid`.
        let errors = response.diagnostics().errors().map(|error| {
            let AuthorizationError::PolicyEvaluationError(error) = error;
            (self.rules.get(error.policy_id()), error.inner())
        });
        if let Some((rule, error)) = errors.min_by_key(|(rule, _)| rule.map(|rule| rule.place)) {
            let origin = rule.map_or(&self.files, |rule| &rule.origin);
            return Some(failure("Cedar", origin, error.to_string()));
        }
        let matched = response.diagnostics().reason().filter_map(|id| self.rules.get(id));
        let rule = matched.filter(|rule| rule.verdict != Verdict::Allow).min_by_key(|r| r.place);
        let (verdict, outcome) = match rule {
            None if response.decision() == Decision::Allow || !needs_permit => return None,
            None => {
                (Verdict::Deny, format!("is not allowed; no rule in {} permits it", self.files))
            }
            Some(Rule { verdict, origin, why, .. }) => {
                let outcome = match verdict {
                    Verdict::Ask => "needs a person's confirmation",
                    _ => "is denied",
                };
                let ground = why.as_ref().map_or(format!(" by {origin}"), |why| format!(": {why}"));
                (*verdict, format!("{outcome}{ground}"))
            }
        };
        let reason = format!("{} {outcome}", subject(question, effect));
        Some(Answer { rule: rule.map(|rule| rule.origin.clone()), ..Answer::new(verdict, reason) })
    }
}

impl Engine for Cedar {
    fn answer(&self, question: &Question) -> Answer {
        let judged =
            contained(|| self.judge(question)).unwrap_or_else(|| Err("it panicked".into()));
        judged.unwrap_or_else(|cause| failure("Cedar", &self.files, cause))
    }

    fn reads_effects(&self) -> bool {
        self.vocabulary.reads_resource
    }

    fn commands(&self) -> &[String] {
        &self.vocabulary.commands
    }
}

/// How a sentence about the request begins.
fn subject(question: &Question, effect: Option<usize>) -> String {
    let Some(effect) = effect.and_then(|index| question.effects.get(index)) else {
        return format!("this call of {}", quote(&question.call.tool));
    };
    let target = request::relative(question, effect);
    // A path that the agent did not spell out could be a link's target.
    let is_spelled = || {
        question.call.args.iter().any(|(_, value)| {
            value.items().iter().filter_map(|item| item.as_str()).any(|text| text.contains(target))
        })
    };
    if matches!(effect.verb, Verb::Read | Verb::Write) && !is_spelled() {
        return format!("{} a path that this call reaches", effect.verb.doing());
    }
    format!("{} {}", effect.verb.doing(), quote(target))
}

/// The part of the source that a fault is about.
fn span(fault: &dyn miette::Diagnostic) -> Option<Range<usize>> {
    let label = fault.labels()?.next()?;
    Some(label.offset()..label.offset() + label.len())
}

/// `fallback` is the place of a fault that names none.
fn diagnose(source: &Source, fault: &dyn miette::Diagnostic, fallback: usize) -> Diagnostic {
    let message = fault.to_string();
    // The rule's id is ours, and means nothing to its author.
    let after_id = message.strip_prefix("for policy `").and_then(|rest| rest.split_once("`, "));
    let message = after_id.map_or(&*message, |(_, rest)| rest);
    let span = span(fault).unwrap_or(fallback..fallback + 1);
    let mut diagnostic = Diagnostic::within(&source.path, &source.text, span, message);
    let label = || Some(fault.labels()?.next()?.label()?.to_owned());
    diagnostic.hint = fault.help().map(|help| help.to_string()).or_else(label);
    diagnostic
}

fn softened(mut fault: Diagnostic) -> Diagnostic {
    fault.severity = Severity::Warning;
    fault
}
