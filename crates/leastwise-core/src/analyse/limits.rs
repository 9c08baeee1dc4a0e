//! `min`, `max`, `ask_above`, `one_of` and `matches`.

use super::Judge;
use crate::json::Json;
use crate::policy::{Arg, Bound};
use crate::text::quote;
use crate::{Code, Decision, Verdict};

impl Judge<'_> {
    pub(super) fn limits(&mut self, value: &Json, arg: &Arg) {
        for limit in arg.limits.iter().filter(|limit| !limit.bound.holds(value)) {
            let (verdict, demand) = match &limit.bound {
                Bound::Min(min) => (Verdict::Deny, format!("must be at least {min}")),
                Bound::Max(max) => (Verdict::Deny, format!("must be at most {max}")),
                Bound::AskAbove(most) => {
                    (Verdict::Ask, format!("needs a person's confirmation above {most}"))
                }
                Bound::OneOf(values) => {
                    (Verdict::Deny, format!("must be one of {}", Json::from(values.clone())))
                }
                Bound::Matches(_, pattern) => (Verdict::Deny, format!("must match {pattern}")),
            };
            let shown = value.as_word().map_or_else(|| value.kind().into(), quote);
            let reason = format!("{} {demand}, and it is {shown}", quote(&arg.name()));
            self.findings.object(Decision::new(verdict, Code::Argument, reason).at(&limit.origin));
        }
    }
}
