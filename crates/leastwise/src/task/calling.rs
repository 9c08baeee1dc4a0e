//! Driving a call from its decision to its outcome, blocking or async.

use std::fmt::Display;
use std::time::{Duration, Instant};

use blocking::unblock;
use leastwise_core::Decision;
use leastwise_core::json::Json;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::stage::{Hold, Running, Stage, malformed};
use super::{Task, arguments, json};
use crate::{Held, Permit};

/// The longest that a waiting call keeps a thread of the pool, or outlives its future.
const SLICE: Duration = Duration::from_millis(50);

/// Why a call has no result. Its text is safe to give to the model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The tool did not run, or its result is withheld.
    #[error("DENIED: {}", .0.reason)]
    Denied(Box<Decision>),
    /// Nobody has answered yet. After approval, the identical call runs once.
    #[error(
        "PENDING: {}. It has not run, and waits as request {}. Tell the user; once it is \
        approved, send the identical call again.", .0.decision.reason, .0.id
    )]
    Pending(Box<Held>),
    /// The tool's own error, without secrets.
    #[error("{0}")]
    Failed(String),
}

enum Attempt {
    Run(Running),
    Wait(Hold),
}

impl Task {
    /// Decides, records, and if the call is allowed runs `run` once, with the judged arguments in
    /// the permit. The result loses other owners' rows and every known secret.
    ///
    /// The outcome is recorded even if `run` panics.
    pub fn call<T: Serialize + DeserializeOwned, E: Display>(
        &self,
        tool: &str,
        args: impl Serialize,
        run: impl FnOnce(&Permit) -> Result<T, E>,
    ) -> Result<T, CallError> {
        let start = Instant::now();
        let mut attempt = self.attempt(self.begin(tool, arguments(&args)))?;
        let running = loop {
            match attempt {
                Attempt::Run(running) => break running,
                Attempt::Wait(hold) => attempt = self.linger(hold, start)?,
            }
        };
        let (result, document) = split(run(permit(&running)?));
        release(result, conclude(running, document)?)
    }

    /// As [`Task::call`], on any runtime. The gate's own work and the callbacks run on a pool of
    /// threads.
    ///
    /// Dropping the future withdraws a waiting request, or records a running call as cancelled.
    /// That one write is made by the thread that drops it.
    pub async fn call_async<T: Serialize + DeserializeOwned, E: Display>(
        &self,
        tool: &str,
        args: impl Serialize,
        run: impl AsyncFnOnce(&Permit) -> Result<T, E>,
    ) -> Result<T, CallError> {
        let start = Instant::now();
        let (task, tool, args) = (self.clone(), tool.to_owned(), arguments(&args));
        let mut attempt = unblock(move || task.attempt(task.begin(&tool, args))).await?;
        let running = loop {
            let task = self.clone();
            match attempt {
                Attempt::Run(running) => break running,
                Attempt::Wait(hold) => attempt = unblock(move || task.linger(hold, start)).await?,
            }
        };
        let (result, document) = split(run(permit(&running)?).await);
        release(result, unblock(move || conclude(running, document)).await?)
    }

    /// Goes as far as the callbacks can take it.
    fn attempt(&self, mut stage: Stage) -> Result<Attempt, CallError> {
        loop {
            stage = match stage {
                Stage::Run(running) => return Ok(Attempt::Run(running)),
                Stage::Stop(decision) => return Err(denied(decision)),
                Stage::Lookup(lookup) => {
                    let found = self.find(lookup.record());
                    lookup.resume(found)
                }
                Stage::Hold(hold) => match self.ask(&hold) {
                    Ok(true) => hold.retry(),
                    Ok(false) => return Ok(Attempt::Wait(hold)),
                    Err(cause) => Stage::Stop(hold.abandon(&cause)),
                },
            };
        }
    }

    /// Whether the user answered.
    fn ask(&self, hold: &Hold) -> Result<bool, String> {
        let Some(ask) = self.asker.as_ref().filter(|_| hold.held().approver.is_none()) else {
            return Ok(false);
        };
        let request = hold.request().map_err(|error| error.to_string())?;
        let Some(answer) = ask(&request)? else { return Ok(false) };
        hold.answer(answer).map(|()| true).map_err(|error| error.to_string())
    }

    fn linger(&self, hold: Hold, start: Instant) -> Result<Attempt, CallError> {
        match self.wait.checked_sub(start.elapsed()) {
            None => Err(CallError::Pending(hold.leave().into())),
            Some(left) if hold.wait(left.min(SLICE)) => self.attempt(hold.retry()),
            Some(_) => Ok(Attempt::Wait(hold)),
        }
    }
}

/// A tool's error, or else its result as JSON or why it is none.
type Document = Result<Result<Json, String>, String>;

fn split<T: Serialize>(ran: Result<T, impl Display>) -> (Option<T>, Document) {
    let document = ran.as_ref().map(json).map_err(|error| error.to_string());
    (ran.ok(), document)
}

fn conclude(running: Running, document: Document) -> Result<Option<String>, CallError> {
    match document {
        Ok(Ok(result)) => running.succeed(result).map_err(denied),
        Ok(Err(cause)) => Err(denied(running.withhold(&cause))),
        Err(error) => Err(CallError::Failed(running.fail(&error))),
    }
}

fn release<T: DeserializeOwned>(
    result: Option<T>,
    changed: Option<String>,
) -> Result<T, CallError> {
    let unfit = "the tool ran, but its result no longer fits its type once it is filtered";
    let result = changed.map_or(result, |text| serde_json::from_str(&text).ok());
    result.ok_or_else(|| CallError::Failed(unfit.into()))
}

fn permit(running: &Running) -> Result<&Permit, CallError> {
    running.permit().ok_or_else(|| denied(malformed("the permit is spent")))
}

fn denied(decision: Decision) -> CallError {
    CallError::Denied(decision.into())
}
