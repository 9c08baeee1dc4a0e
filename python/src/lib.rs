//! The native half of the Python package. Python runs the callbacks and the waiting; every
//! decision is made here.

mod attempt;
mod detach;
mod values;

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use leastwise::{Answer, Answerer, Call, Caller, Found, Json, Options};
use leastwise_gateway::{Credentials, notify};
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use attempt::Attempt;
use detach::detached;
use values::Verdict;

pyo3::create_exception!(leastwise, Error, PyException, "The base of this package's exceptions.");
pyo3::create_exception!(leastwise, PolicyError, Error, "The policy cannot be read or has faults.");

#[pyclass(frozen)]
#[derive(Clone)]
struct Gate {
    gate: Arc<leastwise::Gate>,
    credentials: Arc<Credentials>,
}

#[pyclass(frozen)]
struct Task {
    gate: Gate,
    task: Arc<leastwise::Task>,
}

#[derive(IntoPyObject)]
enum Checked {
    Decided(Verdict),
    /// The kind and the id, as JSON, of a record that must be fetched first.
    Needs(String, String),
}

#[pymethods]
impl Gate {
    #[new]
    fn new(
        py: Python,
        policy: PathBuf,
        state: Option<PathBuf>,
        root: Option<PathBuf>,
    ) -> PyResult<Self> {
        let opened = detached(py, || {
            let options = match state {
                Some(state) => Options { policy, state, root },
                None => Options { root, ..Options::new(policy)? },
            };
            leastwise::Gate::open(options)
        });
        let mut gate = opened?.map_err(|error| PolicyError::new_err(error.to_string()))?;
        gate.on_problem(|problem| drop(writeln!(std::io::stderr(), "leastwise: {problem}")));
        Ok(Self { credentials: Credentials::new(&gate).into(), gate: gate.into() })
    }

    /// `who` is a call line with no arguments.
    fn task(
        &self,
        py: Python,
        who: &str,
        cwd: Option<PathBuf>,
        prompt: Option<&Bound<PyString>>,
    ) -> PyResult<Task> {
        let who = Call::parse(who.as_bytes(), &Caller::default()).map_err(PyValueError::new_err)?;
        let prompt = prompt.map(|prompt| prompt.to_string_lossy().into_owned());
        detached(py, || {
            let mut task = self.gate.task().acting_as(who.caller);
            if let Some(cwd) = cwd {
                task = task.cwd(cwd);
            }
            if let Some(prompt) = prompt {
                task = task.prompt(prompt);
            }
            Task { gate: self.clone(), task: task.into() }
        })
    }

    /// A tool's bound arguments, and those that it declares and leaves to the caller.
    fn shape(&self, py: Python, tool: &Bound<PyString>) -> PyResult<(Vec<String>, Vec<String>)> {
        let tool = tool.to_string_lossy();
        detached(py, || self.gate.policy_unrecorded().shape(&tool))
    }

    fn redact(&self, py: Python, text: &Bound<PyString>) -> PyResult<Option<String>> {
        let text = text.to_string_lossy();
        let redacted = detached(py, || self.gate.secrets().redact(&text).into_owned())?;
        Ok((redacted != text).then_some(redacted))
    }

    fn has_secrets(&self, py: Python) -> PyResult<bool> {
        detached(py, || !self.gate.secrets().is_empty())
    }

    /// As JSON, if it can be read.
    fn request(&self, py: Python, id: &str) -> PyResult<Option<String>> {
        let request = detached(py, || self.gate.approvals().get(&Answerer::Owner, id))?;
        Ok(request.ok().and_then(|request| serde_json::to_string(&request).ok()))
    }

    /// Nothing happens to a request that is settled, or is an approver's to answer.
    #[pyo3(signature = (id, note=None))]
    fn reject(&self, py: Python, id: &str, note: Option<&Bound<PyString>>) -> PyResult<()> {
        let answer = Answer::Reject { note: note.map(short_note) };
        detached(py, || drop(self.gate.approvals().answer(&Answerer::Owner, id, answer)))
    }

    fn notifies(&self, py: Python) -> PyResult<bool> {
        detached(py, || self.gate.policy_unrecorded().approvals().notify.is_some())
    }

    fn notify(&self, py: Python, id: &str) -> PyResult<()> {
        detached(py, || notify::send_blocking(&self.gate, id))
    }

    fn close_store(&self) {
        self.gate.close_store();
    }
}

#[pymethods]
impl Task {
    fn continued(&self, py: Python, prompt: &Bound<PyString>) -> PyResult<Self> {
        let prompt = prompt.to_string_lossy().into_owned();
        let task = || leastwise::Task::clone(&self.task).prompt(prompt);
        detached(py, || Self { gate: self.gate.clone(), task: task().into() })
    }

    fn offers(&self, py: Python, tool: &str) -> PyResult<bool> {
        detached(py, || self.task.offers(tool))
    }

    /// `records` has each fetched record as JSON, or `None` where the fetch failed.
    #[pyo3(signature = (tool, args, records=None))]
    fn check(
        &self,
        py: Python,
        tool: &Bound<PyAny>,
        args: &Bound<PyAny>,
        records: Option<HashMap<(String, String), Option<String>>>,
    ) -> PyResult<Checked> {
        let (tool, args) = values::call(tool, args);
        detached(py, || {
            let checked = self.task.check_finding(&tool, args, |record| {
                let key = (record.kind.clone(), record.id.to_string());
                let text = records.as_ref()?.get(&key)?;
                Some(found(text.as_deref().ok_or("the callback failed")))
            });
            match checked {
                Ok(decision) => Checked::Decided(values::verdict(decision)),
                Err(record) => Checked::Needs(record.kind, record.id.to_string()),
            }
        })
    }

    /// Copies the arguments, and decides nothing yet.
    fn attempt(&self, tool: &Bound<PyAny>, args: &Bound<PyAny>) -> Attempt {
        let (tool, args) = values::call(tool, args);
        Attempt::new(self.gate.clone(), Arc::clone(&self.task), tool, args)
    }
}

fn short_note(note: &Bound<PyString>) -> String {
    note.to_string_lossy().chars().take(leastwise::approvals::MAX_NOTE_CHARS).collect()
}

/// A record as JSON text, or why it could not be fetched.
fn found(text: Result<&str, &str>) -> Found {
    match text.map(Json::parse) {
        Ok(Ok(Json::Null)) => Found::Missing,
        Ok(Ok(record)) => Found::Record(record),
        Ok(Err(error)) => Found::Failed(error.to_string()),
        Err(cause) => Found::Failed(cause.into()),
    }
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{
        Error, Gate, PolicyError, Task,
        attempt::Attempt,
        detach::{pause, proceed},
        values::describe,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
