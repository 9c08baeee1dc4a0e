//! Adds up what a call would take from its tool's budgets.

use std::sync::Arc;

use super::Judge;
use crate::budget::{Amount, Charge};
use crate::json::Json;
use crate::policy::{Arg, ToolView};
use crate::text::quote;
use crate::{Code, Decision};

impl Judge<'_> {
    /// An argument inside a list comes here once for each item.
    pub(super) fn sum(&mut self, value: &Json, arg: &Arg) {
        let Json::Number(number) = value else { return };
        for budget in &arg.budgets {
            let Some(amount) = Amount::of(number) else {
                let reason = format!(
                    "{} counts towards a budget, so it cannot be negative",
                    quote(&arg.name())
                );
                return self
                    .findings
                    .object(Decision::deny(Code::Argument, reason).at(&budget.origin));
            };
            let is_same = |charge: &&mut Charge| Arc::ptr_eq(&charge.budget.origin, &budget.origin);
            match self.charges.iter_mut().find(is_same) {
                Some(charge) => charge.amount = charge.amount.plus(amount),
                None => {
                    let (argument, budget) = (Some(arg.name()), budget.clone());
                    self.charges.push(Charge { argument, amount, budget });
                }
            }
        }
    }

    /// Counts the call itself, and refuses what could never fit.
    pub(super) fn budgets(&mut self, tool: &ToolView) {
        for budget in tool.entries.iter().flat_map(|entry| &entry.budgets) {
            self.charges.push(Charge {
                argument: None,
                amount: Amount::ONE,
                budget: budget.clone(),
            });
        }
        // Two limits on one counter: it is charged once, and the lower holds.
        let counter = |charge: &Charge| (charge.argument.clone(), charge.budget.window);
        self.charges.sort_by_key(|charge| (counter(charge), charge.budget.limit));
        self.charges.dedup_by_key(|charge| counter(charge));
        self.charges.retain(|charge| charge.amount != Amount::default());
        for refusal in self.charges.iter().filter_map(|charge| charge.fits(tool.name, &[]).err()) {
            self.findings.object(refusal);
        }
    }
}
