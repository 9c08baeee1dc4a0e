//! Python values to JSON, and decisions to Python values.

use leastwise::{Decision, Json};
use leastwise_core::MAX_CALL_BYTES;
use leastwise_core::json::MAX_DEPTH;
use leastwise_core::text::quote;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

const MAX_RESULT_BYTES: usize = 256 << 20;

type Effect = (&'static str, String, String, Option<String>);
/// The fields of the Python class `Decision`.
pub type Verdict = (String, String, String, Option<String>, bool, Vec<Effect>);

/// Writes JSON text, so that the gate's one parser has the last word.
struct Writer<'a, 'py> {
    text: Vec<u8>,
    limit: usize,
    /// The addresses of the values that are being written.
    open: Vec<usize>,
    /// Gives a stand-in for what is not JSON. Arguments have none.
    plain: Option<&'a Bound<'py, PyAny>>,
}

pub fn verdict(decision: Decision) -> Verdict {
    let Decision { verdict, code, reason, effects, rule, undetermined, .. } = decision;
    let code = serde_json::to_string(&code).unwrap_or_default().replace('"', "");
    let effects = effects.into_iter().map(|effect| {
        let rule = effect.rule.as_deref().map(Into::into);
        (effect.verb.name(), effect.target, effect.verdict.to_string(), rule)
    });
    let rule = rule.as_deref().map(Into::into);
    (verdict.to_string(), code, reason, rule, undetermined, effects.collect())
}

/// A tool's name, and its arguments or why they cannot be read.
pub fn call(tool: &Bound<PyAny>, args: &Bound<PyAny>) -> (String, Result<Json, String>) {
    let Ok(tool) = tool.extract() else {
        return (String::new(), Err("the tool's name is not text".into()));
    };
    let text = Writer::new(MAX_CALL_BYTES, None).document(args);
    (tool, text.and_then(|text| Json::parse(text).map_err(|error| error.to_string())))
}

/// Any value as JSON text, with what `plain` gives for each part that is not JSON.
#[pyfunction]
pub fn describe<'py>(value: &Bound<'py, PyAny>, plain: &Bound<'py, PyAny>) -> PyResult<String> {
    let text = Writer::new(MAX_RESULT_BYTES, Some(plain)).document(value);
    text.map_err(PyValueError::new_err)
}

impl<'a, 'py> Writer<'a, 'py> {
    fn new(limit: usize, plain: Option<&'a Bound<'py, PyAny>>) -> Self {
        Self { text: Vec::with_capacity(256), limit, open: Vec::new(), plain }
    }

    fn document(mut self, value: &Bound<'py, PyAny>) -> Result<String, String> {
        self.value(value)?;
        String::from_utf8(self.text).map_err(cause)
    }

    fn value(&mut self, value: &Bound<'py, PyAny>) -> Result<(), String> {
        if let Ok(text) = value.cast::<PyString>() {
            self.string(text)?;
        } else if value.is_none() {
            self.text.extend(b"null");
        } else if let Ok(flag) = value.cast::<PyBool>() {
            self.text.extend(flag.is_true().to_string().bytes());
        } else if value.is_instance_of::<PyInt>() {
            self.text.extend(digits(value)?.bytes());
        } else if let Ok(number) = value.cast::<PyFloat>() {
            match number.value() {
                number if number.is_finite() => self.text.extend(format!("{number:?}").bytes()),
                number if self.plain.is_some() => self.text.extend(format!("\"{number}\"").bytes()),
                number => return Err(format!("{number} is not a finite number")),
            }
        } else {
            let address = value.as_ptr().addr();
            match (self.open.contains(&address), self.plain) {
                (true, Some(_)) => self.text.extend(b"\"...\""),
                (true, None) => return Err("a value contains itself (a cycle)".into()),
                _ if self.open.len() == MAX_DEPTH => {
                    return Err(format!("nested more than {MAX_DEPTH} levels deep"));
                }
                _ => {
                    self.open.push(address);
                    self.compound(value)?;
                    self.open.pop();
                }
            }
        }
        match self.text.len() > self.limit {
            true => Err(format!("larger than {} MiB", self.limit >> 20)),
            false => Ok(()),
        }
    }

    fn compound(&mut self, value: &Bound<'py, PyAny>) -> Result<(), String> {
        if let Ok(members) = value.cast::<PyDict>() {
            self.text.push(b'{');
            // A copy, as other code may change the original while this runs.
            for (index, (key, member)) in members.copy().map_err(cause)?.iter().enumerate() {
                self.text.extend((index > 0).then_some(b','));
                match (key.cast::<PyString>(), self.plain) {
                    (Ok(key), _) => self.string(key)?,
                    (Err(_), Some(_)) => self.string(&key.repr().map_err(cause)?)?,
                    (Err(_), None) => return Err(format!("a key is {}, not a string", kind(&key))),
                }
                self.text.push(b':');
                self.value(&member)?;
            }
            self.text.push(b'}');
            Ok(())
        } else if let Ok(items) = value.cast::<PyList>() {
            self.items(items.iter())
        } else if let Ok(items) = value.cast::<PyTuple>() {
            self.items(items.iter())
        } else if let Some(plain) = self.plain {
            self.value(&plain.call1((value,)).map_err(cause)?)
        } else if let Ok(path) = value.call_method0("__fspath__") {
            self.value(&path)
        } else {
            Err(format!("a value is {}", kind(value)))
        }
    }

    fn items(&mut self, items: impl Iterator<Item = Bound<'py, PyAny>>) -> Result<(), String> {
        self.text.push(b'[');
        for (index, item) in items.enumerate() {
            self.text.extend((index > 0).then_some(b','));
            self.value(&item)?;
        }
        self.text.push(b']');
        Ok(())
    }

    fn string(&mut self, text: &Bound<PyString>) -> Result<(), String> {
        let text = match text.to_cow() {
            Ok(text) => text,
            Err(_) if self.plain.is_some() => text.to_string_lossy(),
            Err(_) => return Err("a string holds a lone surrogate".into()),
        };
        serde_json::to_writer(&mut self.text, &*text).map_err(cause)
    }
}

/// By `int`'s own method, since a subclass may print itself as anything.
fn digits(number: &Bound<PyAny>) -> Result<String, String> {
    if let Ok(small) = number.extract::<i64>() {
        return Ok(small.to_string());
    }
    let text = number.py().get_type::<PyInt>().call_method1("__repr__", (number,));
    text.and_then(|text| text.extract()).map_err(|_| "an integer has too many digits".into())
}

fn kind(value: &Bound<PyAny>) -> String {
    let name = value.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    format!("of the type {}", quote(&name))
}

fn cause(error: impl ToString) -> String {
    error.to_string()
}
