//! Rego: `decision` and `reason` in `package leastwise`.

mod builtins;
mod faults;
mod glob;
mod input;
mod kinds;
mod regex;
mod survey;
mod time;
mod undefined;
pub(crate) mod yaml;

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use leastwise_core::Verdict;
use leastwise_core::engine::{Answer, Engine, Question};
use leastwise_core::policy::{Diagnostic, Diagnostics};
use leastwise_core::text::quote;
use regorus::utils::limits::ExecutionTimerConfig;
use regorus::{LimitError, PolicyLengthConfig, Value};

pub use input::input;
pub(crate) use input::value;

use crate::{Compiled, Source, contained, failure, file_name, overrun, sift};
use survey::Survey;

const DECISION: &str = "data.leastwise.decision";
const REASON: &str = "data.leastwise.reason";
/// Steps of the interpreter between two looks at the clock.
const STRIDE: NonZeroU32 = NonZeroU32::MIN.saturating_add(31);
const MAX_REASON_BYTES: usize = 2000;

pub(crate) struct Module {
    pub source: Source,
    /// Written for OPA before 1.0.
    pub is_v0: bool,
}

struct Rego {
    prepared: regorus::Engine,
    /// Copies of it that are not in use; an evaluation needs one to itself.
    idle: Mutex<Vec<regorus::Engine>>,
    /// The file that defines `decision`.
    file: String,
    has_reason: bool,
    reads_effects: bool,
    commands: Vec<String>,
}

pub fn compile(sources: &[Source], timeout: Duration) -> Result<Compiled, Diagnostics> {
    let module = |source: &Source| Module { source: source.clone(), is_v0: false };
    compile_modules(&sources.iter().map(module).collect::<Vec<_>>(), Vec::new(), timeout)
}

/// There is at least one module.
pub(crate) fn compile_modules(
    modules: &[Module],
    data: Vec<Value>,
    timeout: Duration,
) -> Result<Compiled, Diagnostics> {
    let compiled = contained(|| prepare(modules, data, timeout));
    compiled.unwrap_or_else(|| Err(faults::diagnose(modules, "the Rego compiler panicked").into()))
}

fn prepare(
    modules: &[Module],
    data: Vec<Value>,
    timeout: Duration,
) -> Result<Compiled, Diagnostics> {
    let diagnose = |error: anyhow::Error| faults::diagnose(modules, &error.to_string());
    let mut engine = parse(modules, |source| source.text.clone())?;
    let mut survey = Survey::of(engine.get_modules());
    data.iter().for_each(|data| survey.note_phrases(data));
    let warnings = sift(survey.faults)?;
    if survey.edits.values().any(|all| !all.is_empty()) {
        engine = parse(modules, |Source { path, text }| {
            undefined::rewrite(text, survey.edits.entry(path.clone()).or_default())
        })?;
        let member = Box::new(undefined::member);
        engine.add_extension(undefined::MEMBER.into(), 1, member).map_err(diagnose)?;
    }
    data.into_iter().try_for_each(|data| engine.add_data(data)).map_err(diagnose)?;
    let reads_targets = modules.iter().any(|module| module.source.text.contains("target"));
    let Some(file) = survey.decision else {
        let mut fault = faults::diagnose(modules, "no rule gives a `decision`");
        fault.hint = Some("define `decision` in `package leastwise`".into());
        return Err(fault.into());
    };
    builtins::install(&mut engine, &survey.builtins).map_err(diagnose)?;
    engine.compile_with_entrypoint(&DECISION.into()).map_err(diagnose)?;
    engine.set_execution_timer_config(ExecutionTimerConfig {
        limit: timeout,
        check_interval: STRIDE,
    });
    let rego = Rego {
        prepared: engine,
        idle: Mutex::default(),
        file: file_name(&file).into(),
        has_reason: survey.has_reason,
        reads_effects: survey.reads_effects,
        commands: survey.phrases.into_iter().filter(|_| reads_targets).collect(),
    };
    Ok(Compiled { engine: Box::new(rego), warnings })
}

fn parse(
    modules: &[Module],
    mut text: impl FnMut(&Source) -> String,
) -> Result<regorus::Engine, Diagnostics> {
    let mut engine = regorus::Engine::new();
    engine.set_strict_builtin_errors(true);
    engine.set_gather_prints(true);
    // The size of a file is limited where it is read.
    engine.set_policy_length_config(PolicyLengthConfig {
        max_col: NonZeroU32::MAX,
        max_file_bytes: NonZeroUsize::MAX,
        max_lines: NonZeroUsize::MAX,
    });
    let add = |module: &Module| {
        engine.set_rego_v0(module.is_v0);
        let added = engine.add_policy(module.source.path.clone(), text(&module.source));
        Some(faults::diagnose(std::slice::from_ref(module), &added.err()?.to_string()))
    };
    sift(modules.iter().filter_map(add).collect::<Vec<Diagnostic>>())?;
    Ok(engine)
}

impl Rego {
    fn judge(&self, question: &Question) -> anyhow::Result<Answer> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let mut engine = spare.unwrap_or_else(|| self.prepared.clone());
        builtins::begin(question.now.as_nanosecond());
        engine.set_input(input(question));
        let answer = self.evaluate(&mut engine, &question.call.tool)?;
        engine.set_input(Value::Undefined);
        engine.take_prints()?;
        // One that failed midway is not used again.
        idle().push(engine);
        Ok(answer)
    }

    fn evaluate(&self, engine: &mut regorus::Engine, tool: &str) -> anyhow::Result<Answer> {
        let decision = engine.eval_rule(DECISION.into())?;
        let word = if let Value::String(word) = &decision { &**word } else { "" };
        let (verdict, outcome) = match word {
            "allow" => return Ok(Answer::allow()),
            "ask" => (Verdict::Ask, "needs a person's confirmation"),
            "deny" => (Verdict::Deny, "is denied"),
            _ if decision == Value::Undefined => (Verdict::Deny, "is not allowed"),
            _ => anyhow::bail!("`decision` is not \"allow\", \"ask\" or \"deny\""),
        };
        let why = if self.has_reason { engine.eval_rule(REASON.into()) } else { Ok(Value::Null) };
        // Several rules may each give a reason, and a clash among them must not hide a plain deny.
        let (why, detail) = match why {
            Err(error) if verdict == Verdict::Deny => {
                (None, Some(format!("`reason` failed: {}", faults::read(&error.to_string()).1)))
            }
            why => (sentence(&why?), None),
        };
        let ground = match why {
            Some(why) => format!(": {why}"),
            None if word.is_empty() => format!("; {} gives no decision on it", self.file),
            None => format!(" by {}", self.file),
        };
        let reason = format!("this call of {} {outcome}{ground}", quote(tool));
        Ok(Answer { rule: Some(self.file.clone()), detail, ..Answer::new(verdict, reason) })
    }
}

impl Engine for Rego {
    fn answer(&self, question: &Question) -> Answer {
        let error = match contained(|| self.judge(question)) {
            Some(Ok(answer)) => return answer,
            Some(Err(error)) => error,
            None => return failure("Rego", &self.file, "it panicked"),
        };
        let text = error.to_string();
        let (place, cause) = faults::read(&text);
        let rule = place.map(|place| format!("{}:{}", file_name(place.file), place.line));
        let rule = rule.as_ref().unwrap_or(&self.file);
        match error.downcast_ref() {
            Some(LimitError::TimeLimitExceeded { .. }) => overrun("Rego", rule, "time"),
            _ if cause == builtins::OUT_OF_MEMORY => overrun("Rego", rule, "memory"),
            _ => failure("Rego", rule, cause),
        }
    }

    fn reads_effects(&self) -> bool {
        self.reads_effects
    }

    fn commands(&self) -> &[String] {
        &self.commands
    }
}

/// `reason` is a string, or a set or list of them.
fn sentence(reason: &Value) -> Option<String> {
    let parts: Vec<&Value> = match reason {
        Value::Set(set) => set.iter().collect(),
        Value::Array(list) => list.iter().collect(),
        one => vec![one],
    };
    let mut text = String::new();
    for part in parts.into_iter().filter_map(|part| part.as_string().ok()) {
        let room = MAX_REASON_BYTES.saturating_sub(text.len());
        let part = part.get(..part.floor_char_boundary(room)).unwrap_or_default();
        text += if text.is_empty() || part.is_empty() { "" } else { "; " };
        text += part;
    }
    Some(text).filter(|text| !text.is_empty())
}
