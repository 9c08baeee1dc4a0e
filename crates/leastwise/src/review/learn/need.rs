//! An effect that no rule allows, and the patterns that could allow it.

use leastwise_core::text::visible;
use leastwise_core::{Policy, Principal, Verb, Verdict};

use super::{names, paths, programs};
use crate::review::past::has_mask;
use crate::review::rejudge::Judged;

pub(super) const UNWRITABLE: &str =
    "the value is masked, or holds characters that a rule would take for a wildcard or hide";

pub(super) struct Need {
    pub verb: Verb,
    /// The same for two effects only if they are the same thing.
    pub key: String,
    /// From the most general to the most exact.
    pub ladder: Vec<Rung>,
    /// Why the ladder is empty, if it is.
    pub refusal: &'static str,
}

#[derive(Clone, Default)]
pub(super) struct Rung {
    pub pattern: String,
    pub except: Vec<String>,
    /// How many different branches must be needed before it is proposed.
    pub quorum: usize,
    /// The part beneath the pattern in which this effect lies.
    pub branch: String,
    pub warning: Option<&'static str>,
    /// It amounts to no bound at all, so it is proposed only on request.
    pub is_broad: bool,
}

impl Need {
    pub fn all(judged: &Judged, policy: &Policy, principal: &Principal) -> Vec<Self> {
        let unlisted = judged.decision.effects.iter();
        let unlisted = unlisted.filter(|e| e.verdict != Verdict::Allow && e.rule.is_none());
        let named = unlisted.filter(|effect| effect.verb != Verb::Run).map(|effect| {
            let ladder = match effect.verb {
                Verb::Read | Verb::Write => paths::ladder(&effect.target, policy.root(), principal),
                verb => names::ladder(verb, &effect.target, principal),
            };
            Self::new(effect.verb, effect.target.clone(), ladder)
        });
        let runs = judged.trace.unlisted.iter().map(|run| {
            let ladder = programs::ladder(run, policy);
            let key = ladder.first().map_or_else(|| run.to_string(), |rung| rung.pattern.clone());
            Self::new(Verb::Run, key, Ok(ladder))
        });
        runs.chain(named).collect()
    }

    fn new(verb: Verb, key: String, ladder: Result<Vec<Rung>, &'static str>) -> Self {
        let refusal = ladder.as_ref().err().copied().unwrap_or(UNWRITABLE);
        Self { verb, key, ladder: ladder.unwrap_or_default(), refusal }
    }
}

impl Rung {
    pub fn exact(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), ..Self::default() }
    }

    pub fn general(pattern: String, quorum: usize, branch: &str) -> Self {
        Self { pattern, quorum, branch: branch.into(), ..Self::default() }
    }

    pub fn warning(self, warning: &'static str) -> Self {
        Self { warning: Some(warning), ..self }
    }

    pub fn broad(self, warning: &'static str) -> Self {
        Self { is_broad: true, ..self.warning(warning) }
    }
}

/// Whether a person who reads `text` in a policy sees what the gate does.
pub(super) fn is_legible(text: &str) -> bool {
    !text.is_empty()
        && text.trim() == text
        && visible(text) == text
        && !text.contains('\u{fffd}')
        && !has_mask(text)
}

/// Whether `text` would stand only for itself in a pattern. The model chose it.
pub(super) fn is_literal(text: &str) -> bool {
    is_legible(text) && !text.contains(['*', '?', '{', '}', '\\'])
}

/// One name in a path or a `use`. One user's own folder must not become everybody's.
pub(super) fn segment<'a>(name: &'a str, principal: &Principal) -> Option<&'a str> {
    if principal.tenant.as_deref() == Some(name) {
        Some("{tenant}")
    } else if principal.user.as_deref() == Some(name) {
        Some("{user}")
    } else {
        Some(name).filter(|name| is_literal(name))
    }
}
