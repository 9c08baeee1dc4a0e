//! A modern client's retry that reaches another replica than its call.
//!
//! The call stays where it has its permit and its server. That replica checks the retry as if it
//! had come directly, and this one passes on what it says.

use std::sync::Arc;
use std::time::Duration;

use leastwise_core::json::Json;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Asking, Departure, Event, Flight, Flights, QUEUED_NOTES, Run, misfit};
use crate::mcp::client::courier::{Line, Retry, Word};
use crate::mcp::client::decode::Unreadable;
use crate::mcp::client::encode::Subject;
use crate::mcp::client::parked::Binding;
use crate::mcp::client::unguessable;
use crate::mcp::protocol::{self, MODERN, Reply, code};
use crate::mcp::request::{Cancel, Note};

/// These pass through the database before anyone has checked the state that they come with.
const MAX_ANSWERS_BYTES: usize = 1 << 20;
const FIRST_WORD_PATIENCE: Duration = Duration::from_secs(5);
const LOST: &str =
    "the replica that holds this call does not answer, so what became of the call is not known";

impl Flights {
    /// The other replica that holds the call which this request takes up.
    pub fn holder(&self, departure: &Departure) -> Option<String> {
        let state = departure.hop.state.as_ref().filter(|_| departure.version == MODERN)?;
        self.courier.maker(state).map(String::from)
    }

    /// As [`Flights::start`], for a request that has a [`Flights::holder`].
    pub async fn resume_at(
        &self,
        holder: &str,
        departure: Departure,
        room: impl Send + 'static,
    ) -> Result<Flight, Box<Unreadable>> {
        let Departure { id, version, caller, action, hop, .. } = departure;
        let refuse = |cause: &str| misfit(&id, &action, cause);
        let retry = Retry {
            state: hop.state.unwrap_or_default(),
            binding: Binding::new(&caller, &action, ""),
            answers: Json::from(hop.answers).to_string(),
            wants_progress: hop.progress_token.is_some(),
        };
        if retry.answers.len() > MAX_ANSWERS_BYTES {
            return Err(refuse("'inputResponses' is over 1 MiB, the most that replicas pass on"));
        }
        let name = unguessable().map_err(|cause| refuse(&cause))?;
        let mut line = self.courier.open(holder, name, room);
        line.say(Word::Retry(retry)).await;
        match timeout(FIRST_WORD_PATIENCE, line.hear()).await {
            Ok(Some(Word::Taken)) => {}
            Ok(Some(Word::Refused(cause))) => return Err(refuse(&cause)),
            _ => return Err(refuse(LOST)),
        }
        Ok(Flight {
            id,
            version,
            subject: None,
            progress_token: hop.progress_token,
            answers: Default::default(),
            asking: Asking::Never,
            run: Some(self.follow(line, Subject::of(&action))),
        })
    }

    /// Serves the retries that other replicas pass on. Never returns.
    pub async fn serve_replicas(&self) {
        loop {
            for (peer, id, retry) in self.courier.collect(!self.parked.is_empty()).await {
                let line = self.courier.open(&peer, id, self.stopping.subscribe());
                tokio::spawn(report(self.take_up(retry), line));
            }
        }
    }

    fn follow(&self, line: Line, subject: Subject) -> Run {
        let ((outbox, notes), (_, questions)) = (mpsc::channel(QUEUED_NOTES), mpsc::channel(1));
        let ((canceller, cancel), mut stopping) = (Cancel::new(), self.stopping.subscribe());
        let task = tokio::spawn(async move {
            tokio::select! {
                reply = cancel.or(pass_on(line, outbox)) => reply.flatten(),
                _ = stopping.wait_for(|stopping| *stopping) => None,
            }
        });
        let unanswered = Vec::new();
        Run { subject, notes, questions, unanswered, task, canceller, is_detached: false }
    }

    fn take_up(&self, retry: Retry) -> Result<Flight, &'static str> {
        let Ok(Json::Object(answers)) = Json::parse(&retry.answers) else {
            return Err("'inputResponses' cannot be read");
        };
        let binding = retry.binding.under(self.relay.policy().hash());
        let run = self.parked.take(&retry.state, &binding)?;
        Ok(Flight {
            id: Json::Null,
            version: MODERN,
            subject: Some(run.subject),
            // The other replica puts the client's own in its place.
            progress_token: retry.wants_progress.then(|| "".into()),
            answers,
            asking: Asking::ByResult(Arc::clone(&self.parked), binding),
            run: Some(run),
        })
    }
}

/// If the other replica leaves first, the flight is dropped, as when a client hangs up.
async fn report(flight: Result<Flight, &'static str>, mut line: Line) {
    let mut flight = match flight {
        Ok(flight) => flight,
        Err(cause) => return line.say(Word::Refused(cause.into())).await,
    };
    line.say(Word::Taken).await;
    loop {
        let event = tokio::select! {
            biased;
            () = async { while line.hear().await.is_some() {} } => return,
            event = flight.next() => event,
        };
        match event {
            Event::Message(message) => line.say(Word::Message(message)).await,
            Event::Held => line.say(Word::Held).await,
            Event::Response(reply) => return line.say(Word::Reply(reply)).await,
            Event::Cancelled => return line.say(Word::Cancelled).await,
        }
    }
}

/// Notes that the client is too slow for are dropped, as nothing holds their sender back.
async fn pass_on(mut line: Line, outbox: mpsc::Sender<Note>) -> Option<Reply> {
    loop {
        match line.hear().await {
            Some(Word::Message(message)) => drop(outbox.try_send(message.into())),
            Some(Word::Held) => drop(outbox.try_send(Note::Held)),
            Some(Word::Reply(reply)) => return Some(reply),
            Some(Word::Cancelled) => return None,
            Some(_) => {}
            None => return Some(Err(protocol::error(code::INTERNAL, LOST))),
        }
    }
}
