//! Reading and setting variables, and which of them need an `env` rule.

use super::{Evaluator, Value, World};
use crate::Action;
use crate::argument::Argument;
use crate::syntax::{Assigned, Assignment, Dialect, is_name};

/// None of these names a program, a file to load or a place to connect to.
const HARMLESS: &str = "CI LANG LANGUAGE TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR \
    CLICOLOR_FORCE COLORTERM DEBUG VERBOSE LOG_LEVEL LOGLEVEL SOURCE_DATE_EPOCH DEBIAN_FRONTEND \
    RUST_BACKTRACE RUST_LIB_BACKTRACE RUST_LOG RUST_MIN_STACK RUST_TEST_THREADS \
    RUST_TEST_NOCAPTURE CARGO_TERM_COLOR CARGO_INCREMENTAL CARGO_BUILD_JOBS CARGO_NET_OFFLINE \
    PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONIOENCODING PYTHONHASHSEED PYTHONUTF8 \
    PYTHONFAULTHANDLER PYTHONDEVMODE PYTHONNOUSERSITE PY_COLORS PYTEST_DISABLE_PLUGIN_AUTOLOAD \
    PIP_DISABLE_PIP_VERSION_CHECK PIP_NO_INPUT OMP_NUM_THREADS MKL_NUM_THREADS \
    OPENBLAS_NUM_THREADS CUDA_VISIBLE_DEVICES TOKENIZERS_PARALLELISM NODE_ENV NODE_NO_WARNINGS \
    RAILS_ENV RACK_ENV GOOS GOARCH GOMAXPROCS GO111MODULE CGO_ENABLED GIT_TERMINAL_PROMPT \
    GIT_OPTIONAL_LOCKS GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME \
    GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE";

/// Every version of bash sets these as it goes, whatever is assigned to them.
const NUMBERS: [&str; 6] = ["RANDOM", "SECONDS", "LINENO", "PPID", "UID", "EUID"];

fn is_harmless(name: &str, value: Option<&str>) -> bool {
    match (name, value) {
        ("PAGER" | "GIT_PAGER" | "MANPAGER", Some("" | "cat"))
        | ("EDITOR" | "GIT_EDITOR" | "GIT_SEQUENCE_EDITOR", Some("true" | ":"))
        | ("MPLBACKEND", Some("Agg" | "agg"))
        | ("QT_QPA_PLATFORM", Some("offscreen")) => true,
        _ => name.starts_with("LC_") || HARMLESS.split(' ').any(|harmless| harmless == name),
    }
}

/// Lower-case names that are often exported already, or that zsh ties to upper-case ones.
fn has_reach(name: &str) -> bool {
    name.ends_with("_proxy")
        || name.starts_with("npm_")
        || ["path", "cdpath", "fpath", "manpath", "histchars"].contains(&name)
}

impl Evaluator<'_> {
    pub fn lookup(&self, name: &str, world: &World) -> Value {
        let text = |path: Option<&std::path::Path>| {
            path.and_then(|path| path.to_str()).map_or(Value::Unknown, |t| Value::Text(t.into()))
        };
        match (name, world.get(name)) {
            ("_" | "REPLY", _) => Value::Unknown,
            _ if name.starts_with("BASH_") => Value::Unknown,
            ("?" | "$" | "#", _) => Value::Number,
            (_, None) if NUMBERS.contains(&name) && self.dialect == Dialect::Bash => Value::Number,
            _ if NUMBERS.contains(&name) => Value::Unknown,
            (_, Some(value)) => value.clone(),
            ("HOME", None) => text(self.context.home),
            ("PWD", None) => text(world.cwd.as_deref()),
            (_, None) => Value::Unknown,
        }
    }

    pub fn note_assignment(&mut self, name: &str, exported: bool, value: Option<&str>) {
        let is_local = !exported && !name.bytes().any(|byte| byte.is_ascii_uppercase());
        let needs_no_rule = (is_local && !has_reach(name)) || is_harmless(name, value);
        if !needs_no_rule {
            self.emit(Action::SetEnv(name.to_owned()));
        }
    }

    pub(super) fn assign(&mut self, assignment: &Assignment, world: &mut World, exported: bool) {
        let name = &assignment.name;
        let mut value = match &assignment.value {
            Assigned::Scalar(word) => self.expand_assigned(word, world),
            Assigned::Array(words) => Value::Array(self.expand_words(words, world).into()),
        };
        value = match (assignment.appends, self.lookup(name, world), value) {
            (true, Value::Text(old), Value::Text(new)) => Value::Text(format!("{old}{new}").into()),
            (true, Value::Array(old), Value::Array(new)) => {
                Value::Array([old, new].concat().into())
            }
            // Text goes into an array's first place, and the rest stays.
            (true, ..) | (_, Value::Array(_), Value::Text(_)) => Value::Unknown,
            (false, _, value) => value,
        };
        self.store(name, value, exported, world);
    }

    pub fn store(&mut self, name: &str, value: Value, exported: bool, world: &mut World) {
        let (text, size) = match &value {
            Value::Text(text) => (Some(&**text), text.len() / 16),
            Value::Array(items) => (None, items.iter().map(|item| 1 + item.text.len() / 16).sum()),
            _ => (None, 0),
        };
        self.note_assignment(name, exported, text);
        self.doubt_read_only(name, world);
        if self.spend(size) {
            world.set(name, value);
        }
    }

    /// Sets the variable that `name=value` names. False if the word is not of that form.
    pub fn assign_argument(
        &mut self,
        argument: &Argument,
        exported: bool,
        world: &mut World,
    ) -> bool {
        let Some((name, value)) = argument.text.split_once('=') else { return false };
        if argument.is_single() && is_name(name) {
            self.store(name, Value::of(argument.with_text(value)), exported, world);
        } else {
            let shown = super::excerpt(name);
            self.undetermined(format!(
                "`{shown}=` is not one plain assignment; write `NAME=\"value\"`"
            ));
        }
        true
    }

    /// A builtin is about to set the variable that `argument` names. A subscript could run commands.
    pub fn assign_named(&mut self, argument: &Argument, value: Value, world: &mut World) {
        match argument.value().filter(|name| is_name(name)) {
            Some(name) => self.store(name, value, false, world),
            None => self.undetermined(
                "a variable's name is not plain and could run commands; write it out",
            ),
        }
    }
}
