//! A plan and facts to a decision. Pure, so that it can be repeated from a log.

use jiff::Timestamp;

use crate::text::quote;
use crate::{Code, Decision, Ownership, Plan, RecordRef};

#[derive(Clone, Debug)]
pub struct Facts {
    pub now: Timestamp,
    pub owners: Vec<(RecordRef, Ownership)>,
    /// What the conversation's memory says of the call, if data flow asked.
    pub flow: Option<crate::flow::Known>,
}

#[must_use]
pub enum Progress<'a> {
    Decided(Decision),
    /// Add this record's owner to the facts, and ask again.
    Needs(&'a RecordRef),
}

pub fn decide<'a>(plan: &'a Plan, facts: &Facts) -> Progress<'a> {
    if let Some(end) = plan.valid_until.filter(|end| *end <= facts.now) {
        let reason = format!("the user's delegation expired at {end}; they must grant it again");
        return Progress::Decided(Decision::deny(Code::Expired, reason));
    }
    for (index, (record, required)) in plan.records.iter().enumerate() {
        let kind = &record.kind;
        // The same answer whatever the cause, so that it reveals nothing about the record.
        let not_found = |cause: &str| {
            let detail = format!("{kind} {} {cause}", quote(record.key()));
            Decision::deny(Code::NotFound, format!("no such {kind}")).with_detail(detail)
        };
        let Some(required) = required else {
            return Progress::Decided(not_found("cannot be owned: the principal is incomplete"));
        };
        // Facts normally arrive in the plan's order.
        let mut known = facts.owners.get(index).into_iter().chain(&facts.owners);
        let refusal = match known.find(|(known, _)| known == record).map(|(_, found)| found) {
            None => return Progress::Needs(record),
            Some(Ownership::Owner(owner)) if owner == required => continue,
            Some(Ownership::Owner(_)) => not_found("has another owner"),
            Some(Ownership::Missing) => not_found("does not exist"),
            Some(Ownership::Unknown(cause)) => {
                let reason = format!("the gate could not find out who owns this {kind}: {cause}");
                Decision { undetermined: true, ..Decision::deny(Code::Unavailable, reason) }
            }
        };
        return Progress::Decided(refusal);
    }
    Progress::Decided(plan.judged.clone())
}
