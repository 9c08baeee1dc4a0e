//! Sorts a log's calls by what people made of them.

use std::collections::HashMap;
use std::io;

use leastwise_core::{Code, RealDisk, Verdict, trace_url};
use sha2::{Digest, Sha256};

use super::Count;
use crate::audit::Line;
use crate::review::coverage::Coverage;
use crate::review::disk::Sight;
use crate::review::history::Event;
use crate::review::past::Past;
use crate::review::rejudge::{Doubt, Judged, Rejudge};
use crate::review::{Excerpt, PolicyText, Reading, Selection};

/// Of the lines that are held in memory, one for each different call that the policy stops.
const MAX_HELD_BYTES: usize = 128 << 20;

/// Identical calls that the policy stops.
pub(super) struct Sample {
    pub past: Past,
    pub excerpt: Excerpt,
    pub sight: Sight,
    pub doubt: Option<Doubt>,
    pub wanted: Count,
    rejected: u64,
    unanswered: u64,
    /// The place in the log at which it was last observed or approved.
    last_wanted: u64,
}

#[derive(Default)]
pub(super) struct Evidence {
    pub samples: Vec<Sample>,
    pub coverage: Coverage,
    pub logged: u64,
    pub denied: u64,
    places: HashMap<[u8; 32], usize>,
    /// By request in the queue, or by call for a host's own prompt.
    questions: HashMap<String, Question>,
    closed: Vec<Question>,
    held_bytes: usize,
    position: u64,
}

struct Question {
    sample: usize,
    position: u64,
    answer: Answer,
    /// The host asked, and tells of a yes only by reporting the outcome.
    is_hosts: bool,
    is_selected: bool,
}

/// Ordered, so that a later line never softens a rejection.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Answer {
    None,
    Approved,
    Rejected,
}

impl Sample {
    /// How many times it was rejected or, if nobody ever wanted it, left unanswered.
    pub fn barred(&self) -> u64 {
        self.rejected + if self.wanted.total() == 0 { self.unanswered } else { 0 }
    }
}

impl Evidence {
    pub fn gather(
        subject: &PolicyText,
        selection: &Selection,
        rejudge: &mut Rejudge,
    ) -> io::Result<(Self, Reading)> {
        let mut policies = rejudge.as_if(subject.text.clone());
        let mut evidence = Self::default();
        let reading = selection.read(subject, selection.log.is_some(), |event, line| {
            evidence.position += 1;
            match event {
                Event::Call(past) => {
                    // However old a rejection is, it stands.
                    let is_selected = selection.includes(&past);
                    if is_selected || past.verdict == Verdict::Ask {
                        let judged = rejudge.judge(&mut policies, &past);
                        evidence.call(past, judged, is_selected, line)?;
                    }
                }
                Event::Approval { request, status } => match &*status {
                    "approved" | "spent" => evidence.answer(&request, Answer::Approved),
                    "rejected" => evidence.answer(&request, Answer::Rejected),
                    _ => {}
                },
                Event::Ran { id } => evidence.ran(&id),
                Event::Hop { url } => {
                    evidence.coverage.add(&trace_url(&subject.policy, &url, &RealDisk))
                }
                Event::Restart => evidence = Self::default(),
            }
            Ok(())
        })?;
        let mut questions = std::mem::take(&mut evidence.closed);
        questions.extend(evidence.questions.drain().map(|(_, question)| question));
        questions.sort_by_key(|question| question.answer != Answer::Approved);
        questions.iter().for_each(|question| evidence.settle(question));
        Ok((evidence, reading))
    }

    fn call(
        &mut self,
        past: Past,
        judged: Judged,
        is_selected: bool,
        line: &Line,
    ) -> io::Result<()> {
        if is_selected {
            self.logged += 1;
            if past.verdict != Verdict::Deny || past.is_observed {
                self.coverage.add(&judged.trace);
            }
        }
        let is_observed = past.is_observed && !past.is_check;
        let is_asked = past.verdict == Verdict::Ask
            && !past.is_check
            && (past.request.is_some() || !is_observed);
        if judged.decision.verdict == Verdict::Allow || !(is_asked || is_observed && is_selected) {
            self.denied += u64::from(past.verdict == Verdict::Deny && !is_observed);
            return Ok(());
        }
        let answer = match past.code {
            Some(Code::Approved) => Answer::Approved,
            Some(Code::Rejected) => Answer::Rejected,
            _ => Answer::None,
        };
        let is_hosts = past.request.is_none() && past.setting.hook.is_some();
        let key = past.request.clone().unwrap_or_else(|| past.id.clone());
        let (sample, position) = (self.hold(past, &judged, line)?, self.position);
        if is_asked {
            let question = Question { sample, position, answer, is_hosts, is_selected };
            // A host may use an id again, and its earlier question is then over.
            self.closed.extend(if is_hosts { self.questions.remove(&key) } else { None });
            let question = self.questions.entry(key).or_insert(question);
            question.answer = question.answer.max(answer);
        } else if let Some(sample) = self.samples.get_mut(sample) {
            sample.wanted.observed += 1;
            sample.last_wanted = position;
        }
        Ok(())
    }

    /// The place of the call among the samples.
    fn hold(&mut self, past: Past, judged: &Judged, line: &Line) -> io::Result<usize> {
        let (call, who) = (&past.call, &past.call.caller.principal);
        let mut args: Vec<_> = call.args.iter().collect();
        args.sort_by_key(|(name, _)| *name);
        let what = (&call.tool, &call.server, args, &call.cwd, &past.links, &past.setting.root);
        let whose = (&who.user, &who.tenant, &who.scopes, &call.caller.profile);
        let targets: Vec<_> = past.effects.iter().map(|(_, target, _)| target).collect();
        let key = Sha256::digest(serde_json::to_vec(&(what, whose, targets))?).into();
        let place = *self.places.entry(key).or_insert(self.samples.len());
        if place == self.samples.len() {
            self.held_bytes += line.bytes.len();
            if self.held_bytes > MAX_HELD_BYTES {
                let most = MAX_HELD_BYTES >> 20;
                let fault = format!("over {most} MiB of different calls are stopped; use --since");
                return Err(io::Error::other(fault));
            }
            self.samples.push(Sample {
                excerpt: Excerpt::of(&past, line),
                past,
                sight: judged.sight,
                doubt: judged.doubt.filter(|doubt| *doubt != Doubt::Budget),
                wanted: Count::default(),
                rejected: 0,
                unanswered: 0,
                last_wanted: 0,
            });
        }
        Ok(place)
    }

    fn answer(&mut self, request: &str, answer: Answer) {
        if let Some(question) = self.questions.get_mut(request) {
            question.answer = question.answer.max(answer);
        }
    }

    fn ran(&mut self, id: &str) {
        if self.questions.get(id).is_some_and(|question| question.is_hosts) {
            self.answer(id, Answer::Approved);
        }
    }

    fn settle(&mut self, question: &Question) {
        let Some(sample) = self.samples.get_mut(question.sample) else { return };
        match question.answer {
            Answer::Approved if question.is_selected => {
                sample.wanted.approved += 1;
                sample.last_wanted = sample.last_wanted.max(question.position);
            }
            Answer::Approved => {}
            Answer::Rejected => sample.rejected += 1,
            // A no at the host's prompt leaves no line, so the latest silence counts as one.
            Answer::None if question.is_hosts && question.position > sample.last_wanted => {
                sample.rejected += 1;
            }
            Answer::None => sample.unanswered += 1,
        }
    }
}
