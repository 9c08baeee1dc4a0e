//! One call on its way from a decision to an outcome.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use leastwise::stage::{Hold, Running, Stage};
use leastwise::{Answer, Json, Task};
use leastwise_core::policy::SecretText;
use leastwise_core::text::quote;
use pyo3::prelude::*;
use pyo3::types::PyString;
use secrecy::ExposeSecret;

use crate::detach::detached;
use crate::values::{Verdict, verdict};
use crate::{Error, Gate, found, short_note};

/// It may be closed from one thread while another is moving it on.
#[pyclass(frozen)]
pub struct Attempt {
    gate: Gate,
    state: Mutex<State>,
}

enum State {
    New(Arc<Task>, String, Result<Json, String>),
    At(Stage),
    Closed,
}

/// What Python must do next. Each begins with its name.
#[derive(IntoPyObject)]
enum Next {
    /// With the judged arguments as JSON.
    Run(&'static str, String),
    Stop(&'static str, Verdict),
    /// The record's kind, and its id as JSON.
    Lookup(&'static str, String, String),
    /// The request's id, whether it is new, its approver, and the `ask`.
    Hold(&'static str, String, bool, Option<String>, Verdict),
}

impl Attempt {
    pub(crate) fn new(
        gate: Gate,
        task: Arc<Task>,
        tool: String,
        args: Result<Json, String>,
    ) -> Self {
        Self { gate, state: Mutex::new(State::New(task, tool, args)) }
    }

    /// `work` gives `None` if the call is not where it expects.
    fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut State) -> Option<T> + Send,
    ) -> PyResult<T> {
        let state = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        detached(py, || work(&mut state()))?.ok_or_else(|| Error::new_err("this call has ended"))
    }

    fn advance(
        &self,
        py: Python,
        step: impl FnOnce(State) -> Option<Stage> + Send,
    ) -> PyResult<Next> {
        self.with(py, |state| {
            let stage = step(state.take())?;
            let next = match &stage {
                Stage::Run(running) => {
                    Next::Run("run", serde_json::to_string(running.permit()?.args()).ok()?)
                }
                Stage::Stop(decision) => Next::Stop("stop", verdict(decision.clone())),
                Stage::Lookup(lookup) => {
                    let record = lookup.record();
                    Next::Lookup("lookup", record.kind.clone(), record.id.to_string())
                }
                Stage::Hold(hold) => {
                    let held = hold.held().clone();
                    Next::Hold("hold", held.id, held.is_new, held.approver, verdict(held.decision))
                }
            };
            *state = State::At(stage);
            Some(next)
        })
    }
}

#[pymethods]
impl Attempt {
    fn begin(&self, py: Python) -> PyResult<Next> {
        self.advance(py, |state| match state {
            State::New(task, tool, args) => Some(task.begin(&tool, args)),
            _ => None,
        })
    }

    /// In place of `begin`, for a call that a person has rejected.
    fn reject(&self, py: Python, note: Option<&Bound<PyString>>) -> PyResult<Verdict> {
        let note = note.map(short_note);
        self.with(py, |state| match state.take() {
            State::New(task, tool, args) => {
                Some(verdict(task.reject(&tool, args, note.as_deref())))
            }
            _ => None,
        })
    }

    /// `text` is the record as JSON or, if it `failed`, the cause.
    fn found(&self, py: Python, text: &Bound<PyString>, failed: bool) -> PyResult<Next> {
        let text = text.to_string_lossy();
        let record = found(if failed { Err(&text) } else { Ok(&text) });
        self.advance(py, |state| match state {
            State::At(Stage::Lookup(lookup)) => Some(lookup.resume(record)),
            _ => None,
        })
    }

    /// As JSON.
    fn request(&self, py: Python) -> PyResult<String> {
        let request = self.with(py, |state| Some(state.hold()?.request()))?;
        let request = request.map_err(|error| Error::new_err(error.to_string()))?;
        serde_json::to_string(&request).map_err(|error| Error::new_err(error.to_string()))
    }

    /// Answers for the user, and decides again.
    fn answer(&self, py: Python, approves: bool, note: Option<&Bound<PyString>>) -> PyResult<Next> {
        let note = note.map(short_note);
        let answer = if approves { Answer::Approve } else { Answer::Reject { note } };
        self.advance(py, |state| {
            let hold = state.into_hold()?;
            Some(match hold.answer(answer) {
                Ok(()) => hold.retry(),
                Err(error) => Stage::Stop(hold.abandon(&error.to_string())),
            })
        })
    }

    fn abandon(&self, py: Python, cause: &Bound<PyString>) -> PyResult<Next> {
        let cause = cause.to_string_lossy();
        self.advance(py, |state| Some(Stage::Stop(state.into_hold()?.abandon(&cause))))
    }

    /// Refuses an answer that was given to some other request.
    fn mismatch(&self, py: Python) -> PyResult<Next> {
        self.advance(py, |state| Some(Stage::Stop(state.into_hold()?.mismatch())))
    }

    fn is_settled(&self, py: Python) -> PyResult<bool> {
        self.with(py, |state| Some(state.hold()?.wait(Duration::ZERO)))
    }

    fn retry(&self, py: Python) -> PyResult<Next> {
        self.advance(py, |state| Some(state.into_hold()?.retry()))
    }

    /// The request stays in the queue.
    fn leave(&self, py: Python) -> PyResult<()> {
        self.with(py, |state| state.take().into_hold().map(Hold::leave).map(drop))
    }

    fn secret(&self, py: Python, name: &str) -> PyResult<String> {
        let (policy, caller) = self.with(py, |state| match state {
            State::At(Stage::Run(running)) => {
                running.permit().map(|permit| (permit.policy().clone(), permit.caller().clone()))
            }
            _ => None,
        })?;
        let read = detached(py, || {
            let secret = policy.secrets().iter().find(|secret| secret.name == name);
            let secret = secret.ok_or(format!("the policy has no secret {}", quote(name)))?;
            let text =
                SecretText { parts: vec![(String::new(), secret.clone())], end: String::new() };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| error.to_string())?;
            runtime.block_on(self.gate.credentials.fill(&text, &caller))
        });
        Ok(read?.map_err(Error::new_err)?.expose_secret().into())
    }

    /// Takes the result as JSON. Gives it as JSON if it had to change, or why it is withheld.
    fn succeed(&self, py: Python, result: &str) -> PyResult<(Option<String>, Option<Verdict>)> {
        self.with(py, |state| {
            let running = state.take().into_running()?;
            let released = match Json::parse(result) {
                Ok(result) => running.succeed(result),
                Err(error) => Err(running.withhold(&error.to_string())),
            };
            Some(released.map_or_else(|why| (None, Some(verdict(why))), |text| (text, None)))
        })
    }

    fn withhold(&self, py: Python, cause: &str) -> PyResult<Verdict> {
        self.with(py, |state| Some(verdict(state.take().into_running()?.withhold(cause))))
    }

    fn fail(&self, py: Python, error: &Bound<PyString>) -> PyResult<()> {
        let error = error.to_string_lossy();
        self.with(py, |state| state.take().into_running().map(|it| drop(it.fail(&error))))
    }

    /// Cancels whatever is unfinished.
    fn close(&self, py: Python) -> PyResult<()> {
        self.with(py, |state| {
            *state = State::Closed;
            Some(())
        })
    }
}

impl State {
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Closed)
    }

    fn hold(&self) -> Option<&Hold> {
        if let Self::At(Stage::Hold(hold)) = self { Some(hold) } else { None }
    }

    fn into_hold(self) -> Option<Hold> {
        if let Self::At(Stage::Hold(hold)) = self { Some(hold) } else { None }
    }

    fn into_running(self) -> Option<Running> {
        if let Self::At(Stage::Run(running)) = self { Some(running) } else { None }
    }
}
