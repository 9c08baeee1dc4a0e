//! Which of a log's decisions a changed policy would flip.

use std::collections::BTreeMap;
use std::io;

use leastwise_core::{Code, Decision, Verdict};
use serde::Serialize;

use super::history::Event;
use super::past::Past;
pub use super::rejudge::Doubt;
use super::rejudge::{Judged, Rejudge};
use super::{Excerpt, PolicyText, Reading, Selection};

#[derive(Serialize)]
pub struct Report {
    pub decisions: u64,
    pub unchanged: u64,
    pub flipped: u64,
    pub not_judged: u64,
    /// What is newly allowed comes first.
    pub flips: Vec<Flip>,
    pub doubts: Vec<Unjudged>,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Serialize)]
pub struct Flip {
    #[serde(flatten)]
    pub cause: Cause,
    #[serde(flatten)]
    pub calls: Calls,
}

#[derive(Clone, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Cause {
    pub to: Verdict,
    pub from: Verdict,
    /// The line that now settles it.
    pub rule: Option<String>,
    /// The pattern on that line, if only one of them matched.
    pub pattern: Option<String>,
    /// The line of the earlier policy that stopped it.
    pub was: Option<String>,
    /// The code of the stricter of the two decisions.
    pub code: String,
}

#[derive(Serialize)]
pub struct Unjudged {
    pub cause: Doubt,
    pub why: &'static str,
    #[serde(flatten)]
    pub calls: Calls,
}

#[derive(Default, Serialize)]
pub struct Calls {
    pub count: u64,
    /// The first few.
    pub calls: Vec<Example>,
}

#[derive(Serialize)]
pub struct Example {
    #[serde(flatten)]
    pub excerpt: Excerpt,
    /// Why it would now be stopped, or why the policy does not load for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Default)]
struct Tally {
    unchanged: u64,
    flips: BTreeMap<Cause, Calls>,
    doubts: BTreeMap<Doubt, Calls>,
}

/// Keeps `examples` calls of each group, and otherwise only counts.
pub fn run(subject: &PolicyText, selection: &Selection, examples: usize) -> io::Result<Report> {
    let mut rejudge = Rejudge::new(subject, selection.state(subject));
    let mut policies = rejudge.as_if(subject.text.clone());
    let mut tally = Tally::default();
    let reading = selection.read(subject, true, |event, line| {
        let past = match event {
            Event::Call(past) if selection.includes(&past) => past,
            Event::Restart => {
                tally = Tally::default();
                return Ok(());
            }
            _ => return Ok(()),
        };
        let judged = (!past.is_masked()).then(|| rejudge.judge(&mut policies, &past));
        let (group, reason) = match judged {
            None => (tally.doubts.entry(Doubt::Masked).or_default(), None),
            Some(Judged { doubt: Some(doubt), decision, .. }) => {
                let fault = Some(decision.reason).filter(|_| doubt == Doubt::Unloadable);
                (tally.doubts.entry(doubt).or_default(), fault)
            }
            Some(judged) if judged.decision.verdict == past.verdict => {
                tally.unchanged += 1;
                return Ok(());
            }
            Some(judged) => {
                let group = tally.flips.entry(Cause::of(&past, &judged)).or_default();
                let Decision { verdict, reason, .. } = judged.decision;
                (group, Some(reason).filter(|_| verdict != Verdict::Allow))
            }
        };
        group.count += 1;
        if group.calls.len() < examples {
            group.calls.push(Example { excerpt: Excerpt::of(&past, line), reason });
        }
        Ok(())
    })?;
    let Tally { unchanged, flips, doubts } = tally;
    let flipped = flips.values().map(|group| group.count).sum();
    let not_judged = doubts.values().map(|group| group.count).sum();
    let unjudged = |(cause, calls): (Doubt, _)| Unjudged { cause, why: cause.explain(), calls };
    Ok(Report {
        decisions: unchanged + flipped + not_judged,
        unchanged,
        flipped,
        not_judged,
        flips: flips.into_iter().map(|(cause, calls)| Flip { cause, calls }).collect(),
        doubts: doubts.into_iter().map(unjudged).collect(),
        reading,
    })
}

impl Cause {
    fn of(past: &Past, Judged { decision, trace, .. }: &Judged) -> Self {
        let was_stopped = |target: &str| {
            past.effects
                .iter()
                .any(|(_, then, verdict)| then == target && *verdict != Verdict::Allow)
        };
        let granting = || decision.effects.iter().find(|effect| was_stopped(&effect.target));
        let rule = match decision.verdict {
            Verdict::Allow => granting().and_then(|effect| effect.rule.as_ref()),
            _ => decision.rule.as_ref(),
        };
        let mut matched = trace.reached.iter().filter(|one| Some(&one.origin) == rule);
        let pattern = matched.next().filter(|one| !one.text.is_empty() && matched.next().is_none());
        let is_looser = decision.verdict < past.verdict;
        let code = match past.code {
            _ if !is_looser => Some(decision.code),
            // The line of an answered request keeps the ask's rule, and not its code.
            _ if past.rule.is_some() => None,
            Some(Code::Approved | Code::Rejected | Code::QueueFull) => Some(Code::Unlisted),
            code => code,
        };
        let code = serde_json::to_value(code.unwrap_or(Code::Rule)).unwrap_or_default();
        Self {
            to: decision.verdict,
            from: past.verdict,
            rule: rule.map(ToString::to_string),
            pattern: pattern.map(|one| one.text.clone()),
            was: past.rule.clone().filter(|_| is_looser),
            code: code.as_str().unwrap_or_default().into(),
        }
    }
}
