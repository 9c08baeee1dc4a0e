//! Holding a call while a person is asked. Nothing here lets it run: it is only decided again.

use std::time::Duration;

use leastwise::{Answer, Answerer, Call, Code, Decision, Held, Status};
use tokio::time::{Instant, sleep_until};

use super::Relay;
use super::call::Ran;
use super::elicit::Inquiry;
use crate::held::{self, Place};
use crate::mcp::audience::ANSWER_PATIENCE;
use crate::mcp::request::{Exchange, Note, STOPPING};

/// Within the shortest time-out that progress resets.
const PROGRESS_EVERY: Duration = Duration::from_secs(4);
/// The transport is told of a wait that may be longer, so that it can give up its buffers.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// What a call keeps from one wait to the next. Drop it before the call runs, so that the
/// identical calls behind it are answered.
pub(super) struct Vigil {
    request: String,
    deadline: Instant,
    _place: Place,
}

/// Why a wait ended.
enum End {
    Settled,
    TimeUp,
    /// Cancelled, or nobody would receive the result.
    Abandoned,
    /// The client's form said no.
    Refused,
}

/// One wait for one request.
struct Wait<'a> {
    relay: &'a Relay,
    held: &'a Held,
    exchange: &'a mut Exchange,
    link: Option<String>,
    inquiry: Option<Inquiry>,
}

impl Relay {
    /// Gives the call back to be decided again, or else its answer.
    pub(super) async fn hold(
        &self,
        held: Held,
        vigil: &mut Option<Vigil>,
        exchange: &mut Exchange,
    ) -> Result<Call, Ran> {
        let earlier = vigil.take();
        if let Some(Vigil { request, .. }) = &earlier
            && self.status(request).await == Some(Status::Spent)
        {
            // Another process won the approval a moment ago.
            self.withdraw(&held.id).await;
            return Err(duplicate(request));
        }
        let (policy, deadline) = (self.policy(), earlier.map(|vigil| vigil.deadline));
        let link = held::link(&policy, self.console.as_deref(), &held.id);
        if held.is_new {
            self.notifier.send(&policy, &held.id, link.clone());
        }
        let inquiry = self.inquire(&held, &policy, link.as_deref(), exchange).await;
        let mut wait = Wait { relay: self, held: &held, exchange, link, inquiry };
        let end = wait.for_client().await;
        let deadline = deadline.unwrap_or_else(|| Instant::now() + policy.approvals().wait);
        let place = self.watcher.join(&held.id);
        let end = match end {
            Some(end) => end,
            None => wait.for_answer(&place, deadline).await,
        };
        *vigil = Some(Vigil { request: held.id.clone(), deadline, _place: place });
        wait.conclude(end).await?;
        Ok(*held.call)
    }

    pub fn held_calls(&self) -> usize {
        self.watcher.held_calls()
    }

    async fn status(&self, id: &str) -> Option<Status> {
        let id = id.to_owned();
        let found = self.ask_gate(move |gate| gate.approvals().get(&Answerer::Owner, &id));
        Some(found.await.ok()?.ok()?.status)
    }

    /// The gate reports a failure.
    async fn withdraw(&self, id: &str) {
        let id = id.to_owned();
        let _ = self.ask_gate(move |gate| gate.approvals().withdraw(&id)).await;
    }
}

impl Wait<'_> {
    /// A modern client that was asked has no request open until it comes back, so the call must
    /// not run before then. `None` if the call goes on waiting.
    async fn for_client(&mut self) -> Option<End> {
        let reach = self.exchange.reach().filter(|reach| reach.is_modern)?;
        let answer = tokio::time::timeout(ANSWER_PATIENCE, self.inquiry.as_mut()?.answer());
        match self.exchange.cancel.or(reach.hang_up.or(answer)).await {
            Some(Some(Ok(answer))) => self.pass_on(answer?).await,
            Some(_) => Some(End::TimeUp),
            None => Some(End::Abandoned),
        }
    }

    async fn for_answer(&mut self, place: &Place, deadline: Instant) -> End {
        let (cancel, reach) = (self.exchange.cancel.clone(), self.exchange.reach().cloned());
        let Some(reach) = reach else { return End::TimeUp };
        let mut report_at = Instant::now();
        if deadline > report_at + LONG_WAIT {
            let _ = reach.notes.try_send(Note::Held);
        }
        loop {
            if report_at <= Instant::now() {
                self.report();
                report_at = Instant::now() + PROGRESS_EVERY;
            }
            let answered = async { Some(self.inquiry.as_mut()?.answer().await) };
            let answer = tokio::select! {
                biased;
                () = cancel.happened() => return End::Abandoned,
                () = reach.notes.closed() => return End::Abandoned,
                () = reach.hang_up.happened() => return End::TimeUp,
                Some(answer) = answered => answer,
                () = place.settled() => return End::Settled,
                () = sleep_until(deadline.min(report_at)) => None,
            };
            if let Some(answer) = answer {
                if let Some(end) = self.pass_on(answer).await {
                    return end;
                }
            } else if deadline <= Instant::now() {
                return End::TimeUp;
            }
        }
    }

    /// Records a form's answer. It ends the wait only if it is a no that came too late to count.
    async fn pass_on(&self, answer: Answer) -> Option<End> {
        let is_no = matches!(answer, Answer::Reject { .. });
        let (id, user) = (self.held.id.clone(), self.held.call.caller.principal.clone());
        let recorded = self.relay.ask_gate(move |gate| {
            gate.approvals().answer(&Answerer::Form(user), &id, answer).is_ok()
        });
        match recorded.await {
            Ok(true) => Some(End::Settled),
            _ => is_no.then_some(End::Refused),
        }
    }

    /// `Ok` if the call is to be decided again.
    async fn conclude(mut self, end: End) -> Result<(), Ran> {
        if let Some((inquiry, reach)) = self.inquiry.take().zip(self.exchange.reach()) {
            inquiry.close(reach, matches!(end, End::Settled));
        }
        let (Held { id, call, is_new, .. }, cancel) = (self.held, &self.exchange.cancel);
        match end {
            End::TimeUp => Err(self.pending()),
            End::Abandoned if cancel.reason().as_deref() == Some(STOPPING) => Err(self.pending()),
            End::Abandoned => {
                if cancel.is_deliberate() {
                    self.relay.withdraw(id).await;
                }
                Err(Ran::Cancelled)
            }
            End::Refused => {
                self.relay.withdraw(id).await;
                Err(Ran::Denied(Decision::deny(Code::Rejected, "the user declined this call")))
            }
            End::Settled => match (self.relay.status(id).await, self.exchange.serial) {
                (Some(Status::Spent), _) => Err(duplicate(id)),
                (Some(Status::Expired), _) if *is_new => Err(Ran::Pending(format!(
                    "PENDING: request {id} expired before anybody answered, so this call has not \
                     run. To ask once more, send it again."
                ))),
                (_, Some(serial)) => {
                    let call = call.clone();
                    let checked =
                        self.relay.ask_gate(move |gate| gate.recheck_token(&call, serial));
                    checked.await.flatten().map_err(Ran::Denied)
                }
                (_, None) => Ok(()),
            },
        }
    }

    fn report(&mut self) {
        let message = format!("Waiting for approval. {}", self.directions());
        self.exchange.progress.iter_mut().for_each(|progress| progress.tell(&message));
    }

    fn pending(&self) -> Ran {
        let Held { id, decision, .. } = self.held;
        Ran::Pending(format!(
            "PENDING: {}. It has not run, and waits as request {id}. Tell the user; never answer \
             a request yourself. {} Once it is approved, send the identical call again, and it \
             will run once.",
            decision.reason,
            self.directions()
        ))
    }

    fn directions(&self) -> String {
        let id = &self.held.id;
        let command = held::approve_command(&self.relay.gate, id);
        match (&self.held.approver, &self.link) {
            (None, None) => format!("The user can answer with `{command}`."),
            (None, Some(link)) => format!("The user can answer at {link} or with `{command}`."),
            (Some(scope), Some(link)) => {
                format!(
                    "Another user, with the scope '{scope}', can answer at {link} in the console."
                )
            }
            (Some(scope), None) => format!(
                "Another user, with the scope '{scope}', can answer in the console: see \
                 `leastwise console --help`."
            ),
        }
    }
}

fn duplicate(id: &str) -> Ran {
    let reason = format!(
        "request {id} was approved for one run, which an identical call has taken; send this one \
         again only if it is meant to happen twice"
    );
    Ran::Denied(Decision::deny(Code::Confirm, reason))
}
