//! The parts that a request and a record of the log have in common.

use askama::Template;
use askama::filters::HtmlSafe;
use leastwise::{Effect, Gate, Principal, Verdict};

use super::text::{self, Shown};

const MAX_MARKS: usize = 32;

/// Whom a call was made for, and in what setting.
#[derive(Template)]
#[template(path = "who.html")]
pub(super) struct Who {
    /// Each value with the words before it.
    parts: Vec<(&'static str, Shown)>,
}

#[derive(Template)]
#[template(path = "effects.html")]
pub(super) struct Effects {
    rows: Vec<Row>,
    undetermined: bool,
}

struct Row {
    verdict: Verdict,
    verb: &'static str,
    /// `None` if this viewer may not know it.
    target: Option<Shown>,
    rule: Option<Shown>,
}

/// Where a rule stands, and its line if that is the policy's own.
#[derive(Template)]
#[template(path = "rule.html")]
pub(super) struct Rule {
    origin: Shown,
    line: Option<Shown>,
}

impl Who {
    pub fn new(who: &Principal, setting: &[(&'static str, Option<&str>)]) -> Self {
        let principal = [
            ("For", Some(who.user.as_deref().unwrap_or("the local user"))),
            ("of", who.tenant.as_deref()),
            ("· agent", who.agent.as_deref()),
        ];
        let parts = principal.iter().chain(setting);
        Self { parts: parts.filter_map(|&(words, it)| Some((words, text::line(it?)))).collect() }
    }
}

impl Effects {
    /// The strictest come first.
    pub fn new(effects: &[Effect], undetermined: bool, shows: impl Fn(&Effect) -> bool) -> Self {
        let row = |effect: &Effect| Row {
            verdict: effect.verdict,
            verb: effect.verb.name(),
            target: shows(effect).then(|| text::line(&effect.target)),
            rule: effect.rule.as_deref().map(text::line),
        };
        let mut rows: Vec<Row> = effects.iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.verdict));
        Self { rows, undetermined }
    }
}

impl Rule {
    /// `policy` is the hash of the one that was in force.
    pub fn new(gate: &Gate, policy: &str, origin: &str) -> Self {
        Self::quoting(origin, gate.rule_line(policy, origin).as_deref())
    }

    pub fn quoting(origin: &str, line: Option<&str>) -> Self {
        Self { origin: text::line(origin), line: line.map(text::block) }
    }
}

/// What to mark when nothing more exact is known.
pub(super) fn marks<'a>(
    reason: &'a str,
    effects: impl Iterator<Item = &'a Effect>,
) -> Vec<&'a str> {
    let objected = effects.filter(|effect| effect.verdict != Verdict::Allow);
    let targets = objected.map(|effect| effect.target.as_str()).take(MAX_MARKS);
    targets.chain(subject(reason)).collect()
}

/// The first thing that a reason quotes, which is spelled as the call spelled it.
pub(super) fn subject(reason: &str) -> Option<&str> {
    Some(reason.split_once(" '")?.1.split_once('\'')?.0)
}

impl HtmlSafe for Who {}
impl HtmlSafe for Effects {}
impl HtmlSafe for Rule {}
