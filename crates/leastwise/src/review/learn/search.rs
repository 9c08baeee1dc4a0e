//! Proposes grants, judges the calls again under them, and narrows until nothing is amiss.
//!
//! Each round either gives up on a call or bans a pattern, so the search ends.

use std::collections::{BTreeMap, HashSet};
use std::io;

use leastwise_core::{Code, Verb, Verdict};

use super::choice::{self, Chooser, Chosen};
use super::evidence::Sample;
use super::need::Need;
use super::{Proposal, Remaining, edit, tools};
use crate::review::PolicyText;
use crate::review::policies::Policies;
use crate::review::rejudge::{Judged, Rejudge};

const BARRED: &str = "the same call was rejected, or declined at the host's prompt";

struct Search<'a> {
    subject: &'a PolicyText,
    rejudge: &'a Rejudge<'a>,
    samples: &'a [Sample],
    chooser: Chooser,
    /// Tools whose declaration alone would let a barred call pass.
    undeclarable: HashSet<&'a str>,
    /// The wanted calls that nothing is proposed for, by their place among the samples.
    given_up: BTreeMap<usize, Remaining>,
}

pub(super) fn run(
    subject: &PolicyText,
    rejudge: &Rejudge,
    samples: &[Sample],
    broad: bool,
) -> io::Result<Proposal> {
    let chooser = Chooser { broad, banned: HashSet::new(), invalid: HashSet::new() };
    let (undeclarable, given_up) = Default::default();
    let mut search = Search { subject, rejudge, samples, chooser, undeclarable, given_up };
    let mut current = rejudge.as_if(subject.text.clone());
    for (place, sample) in samples.iter().enumerate().filter(|(_, one)| one.wanted.total() > 0) {
        let why =
            (sample.barred() > 0).then_some(BARRED).or(sample.doubt.map(|doubt| doubt.explain()));
        if let Some(why) = why {
            let judged = search.judge(&mut current, sample);
            search.give_up(place, sample, &judged, why.into());
        }
    }
    loop {
        if let Some(proposal) = search.round()? {
            return Ok(proposal);
        }
    }
}

impl<'a> Search<'a> {
    /// `None` if something was amiss, and has been ruled out.
    fn round(&mut self) -> io::Result<Option<Proposal>> {
        let places = || self.samples.iter().enumerate();
        let is_wanted = |(place, sample): &(usize, &Sample)| {
            sample.wanted.total() > 0 && !self.given_up.contains_key(place)
        };
        let wanted: Vec<(usize, &'a Sample)> = places().filter(is_wanted).collect();
        let entries = self.entries(&wanted);
        let declared = tools::declare(&self.subject.text, entries.iter().map(|(entry, _)| entry))?;
        let mut base = self.rejudge.as_if(declared.clone());

        let needs: Vec<Vec<Need>> =
            wanted.iter().map(|(_, one)| self.needs(&mut base, one).0).collect();
        let counted = wanted.iter().zip(&needs).flat_map(|((place, sample), needs)| {
            needs.iter().map(|need| (*place, sample.wanted, need))
        });
        let counted: Vec<_> = counted.collect();
        let chosen = self.chooser.choose(&counted);
        let mut grants = choice::grants(&chosen);
        let text = edit::grant(&declared, &grants)?;
        if let Err(fault) = self.subject.check(&text) {
            return if self.ban_invalid(&chosen) { Ok(None) } else { Err(fault) };
        }
        let mut proposed = self.rejudge.as_if(text.clone());

        let before = self.given_up.len();
        for ((place, sample), needs) in wanted.iter().zip(&needs) {
            let judged = self.judge(&mut proposed, sample);
            if judged.decision.verdict != Verdict::Allow {
                let why = self.obstacle(sample, &judged, needs);
                self.give_up(*place, sample, &judged, why);
            }
        }
        let keys = counted.iter().map(|(_, _, need)| (need.verb, &*need.key)).collect();
        if self.given_up.len() > before
            || self.ban_leaks(&mut base, &mut proposed, &chosen, &keys)?
        {
            return Ok(None);
        }
        grants.extend(entries.iter().map(|(entry, count)| entry.grant(*count)));
        Ok(Some(self.conclude(Proposal { text, grants, ..Proposal::default() }, &mut proposed)))
    }

    fn entries(&self, wanted: &[(usize, &'a Sample)]) -> Vec<(tools::Entry, super::Count)> {
        let mut current = self.rejudge.as_if(self.subject.text.clone());
        let mut undeclared = BTreeMap::<_, Vec<&Sample>>::new();
        for (_, sample) in wanted.iter().filter(|(_, sample)| sample.past.item().is_none()) {
            let (server, tool) = (sample.past.call.server.as_deref(), &*sample.past.call.tool);
            let policy = current.under(&sample.past.setting);
            if policy.is_some_and(|policy| !policy.declares(server, tool))
                && !self.undeclarable.contains(tool)
            {
                undeclared.entry((server, tool)).or_default().push(sample);
            }
        }
        let entry = |samples: Vec<&Sample>| {
            let mut count = super::Count::default();
            samples.iter().for_each(|sample| count.add(sample.wanted));
            let calls: Vec<_> = samples.iter().map(|sample| &sample.past.call).collect();
            Some((tools::Entry::called(&self.subject.policy, &calls)?, count))
        };
        // Two servers may each have a tool of one name, and a policy cannot.
        let mut names = HashSet::new();
        let fresh = undeclared.into_iter().filter(|((_, tool), _)| names.insert(*tool));
        let entries = fresh.filter_map(|(_, samples)| entry(samples));
        let loads = |(entry, _): &(tools::Entry, _)| {
            tools::declare(&self.subject.text, [entry])
                .and_then(|text| self.subject.check(&text))
                .is_ok()
        };
        entries.filter(loads).collect()
    }

    fn judge(&self, policies: &mut Policies, sample: &Sample) -> Judged {
        self.rejudge.judge_in(policies, &sample.past, sample.sight)
    }

    fn needs(&self, policies: &mut Policies, sample: &Sample) -> (Vec<Need>, Judged) {
        let (judged, principal) =
            (self.judge(policies, sample), &sample.past.call.caller.principal);
        let policy = policies.under(&sample.past.setting);
        (policy.map(|policy| Need::all(&judged, &policy, principal)).unwrap_or_default(), judged)
    }

    fn ban_invalid(&mut self, chosen: &Chosen) -> bool {
        let before = self.chooser.invalid.len();
        for choice in chosen.values() {
            let alone =
                format!("allow.{} = [{}]", choice.verb.name(), edit::string(&choice.rung.pattern));
            if self.subject.check(&alone).is_err() {
                self.chooser.invalid.insert((choice.verb, choice.rung.pattern.clone()));
            }
        }
        self.chooser.invalid.len() > before
    }

    /// Bans what lets a barred call pass, or allows a part of it that no wanted call has too.
    fn ban_leaks(
        &mut self,
        base: &mut Policies,
        proposed: &mut Policies,
        chosen: &Chosen,
        wanted: &HashSet<(Verb, &str)>,
    ) -> io::Result<bool> {
        let before = self.chooser.banned.len() + self.undeclarable.len();
        let mut has_leak = false;
        for sample in self.samples.iter().filter(|sample| sample.barred() > 0) {
            let ((mut opened, then), (left, now)) =
                (self.needs(base, sample), self.needs(proposed, sample));
            let passes = now.decision.verdict == Verdict::Allow;
            if then.decision.verdict == Verdict::Allow {
                self.undeclarable.insert(&sample.past.call.tool);
            }
            opened.retain(|need| {
                !left.iter().any(|one| (one.verb, &one.key) == (need.verb, &need.key))
            });
            let is_shared = |need: &Need| wanted.contains(&(need.verb, &*need.key));
            if !passes || !opened.iter().all(is_shared) {
                opened.retain(|need| !is_shared(need));
            }
            has_leak |= passes || !opened.is_empty();
            for need in &opened {
                self.chooser.banned.extend(culprits(need, &now, chosen));
            }
        }
        if has_leak && self.chooser.banned.len() + self.undeclarable.len() == before {
            return Err(io::Error::other(
                "no proposal was found that keeps rejected calls stopped",
            ));
        }
        Ok(has_leak)
    }

    fn obstacle(&self, sample: &Sample, judged: &Judged, needs: &[Need]) -> String {
        let is_ruled = |verdict| {
            judged.decision.effects.iter().any(|e| e.verdict == verdict && e.rule.is_some())
        };
        let why = match judged.decision.code {
            Code::Protected => "self-protection cannot be lifted",
            _ if is_ruled(Verdict::Deny) => "a deny is never lifted",
            Code::Rule | Code::Confirm => "the policy asks on purpose, so that is yours to change",
            Code::Unlisted => {
                let narrowed =
                    "a profile, server, tool or project narrows this, which is yours to change";
                return needs
                    .iter()
                    .find_map(|need| self.chooser.obstacle(need))
                    .unwrap_or(narrowed.into());
            }
            Code::Undetermined => "no rule can allow what cannot be worked out",
            Code::UnknownTool if self.undeclarable.contains(&*sample.past.call.tool) => {
                "declaring the tool would also allow a call that was rejected or is unanswered"
            }
            Code::UnknownTool => "this tool cannot be declared under that name",
            _ => "no grant changes this",
        };
        why.into()
    }

    fn give_up(&mut self, place: usize, sample: &Sample, judged: &Judged, why: String) {
        let remaining = Remaining {
            excerpt: sample.excerpt.clone(),
            count: sample.wanted,
            decision: judged.decision.verdict,
            reason: judged.decision.reason.clone(),
            rule: judged.decision.rule.as_deref().map(Into::into),
            why,
        };
        self.given_up.insert(place, remaining);
    }

    /// A call that was given up on is reported as the final proposal would answer it.
    fn conclude(&mut self, mut proposal: Proposal, proposed: &mut Policies) -> Proposal {
        for (place, sample) in self.samples.iter().enumerate() {
            proposal.calls.wanted += sample.wanted.total();
            proposal.calls.barred += sample.barred();
            let remaining = self.given_up.remove(&place);
            let verdict = remaining.as_ref().map(|_| self.judge(proposed, sample).decision.verdict);
            match remaining.zip(verdict) {
                Some((remaining, decision)) if decision != Verdict::Allow => {
                    proposal.remaining.push(Remaining { decision, ..remaining });
                }
                _ => proposal.calls.passing += sample.wanted.total(),
            }
        }
        proposal.remaining.sort_by_key(|one| std::cmp::Reverse(one.count.total()));
        proposal
    }
}

/// The proposed patterns that allowed `need`, or else all of its verb that the call reached.
fn culprits(need: &Need, now: &Judged, chosen: &Chosen) -> Vec<(Verb, String)> {
    let reached = now.trace.reached.iter().map(|rule| &*rule.text);
    let reached: Vec<&str> =
        reached.filter(|text| chosen.contains_key(&(need.verb as u8, *text))).collect();
    let is_own = |text: &&str| match need.verb {
        Verb::Run => text.split(' ').next() == need.key.split(' ').next(),
        _ => need.ladder.iter().any(|rung| rung.pattern == *text),
    };
    let own: Vec<&str> = reached.iter().copied().filter(is_own).collect();
    let culprits = if own.is_empty() { reached } else { own };
    culprits.into_iter().map(|text| (need.verb, text.to_owned())).collect()
}
