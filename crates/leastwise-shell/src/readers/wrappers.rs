//! Programs that start another: `env`, shells and `xargs`.

use crate::argument::{Argument, Certainty};
use crate::eval::{Call, Evaluator, POSITIONAL, Stream, Touch, Value, World};
use crate::programs::{Parsed, Reader};
use crate::syntax::Dialect;

/// Whether only what it starts needs a rule.
pub fn is_looked_through(name: &str, parsed: &Parsed) -> bool {
    let description = parsed.description;
    let leading = description.mode.leading.as_deref().unwrap_or_default().len();
    description.wrapper
        && match description.reader {
            Some(Reader::Shell) => name != "zsh" && name != "ksh" && parsed.has("-c"),
            Some(Reader::Env) => {
                parsed.operands.iter().any(|word| !word.text.contains('=') && word.text != "-")
            }
            _ => parsed.operands.len() > leading,
        }
}

/// `word` with each `marker` replaced by `item`.
pub(super) fn substituted(word: &Argument, marker: &str, item: &Argument) -> Argument {
    match (word.value(), item.value()) {
        // What is not known of the word may hold the marker too.
        (None, _) => Argument::unknown("a word with a name put into it", word.splits()),
        (Some(text), _) if marker.is_empty() || !text.contains(marker) => word.clone(),
        (Some(text), Some(name)) if text.len().saturating_mul(name.len()) < 1 << 24 => {
            word.with_text(text.replace(marker, name))
        }
        (Some(text), None) if text == marker => item.clone(),
        (Some(text), _) => Argument::unknown("each name", false)
            .with_text(text.split(marker).next().unwrap_or_default()),
    }
}

impl Evaluator<'_> {
    pub(super) fn env(&mut self, call: &Call) -> Stream {
        let mut world = call.world.clone();
        let operands = call.parsed.operands.as_slice();
        let mut rest = operands.strip_prefix(&[Argument::known("-")]).unwrap_or(operands);
        if call.name != "env" || rest.len() < operands.len() || call.parsed.has("-i -u") {
            world.set("HOME", Value::Unknown);
        }
        for text in call.parsed.values("--split-string") {
            self.child_script(&format!("env {}", text.as_script()), Dialect::Posix, &[], &world);
        }
        while let Some((first, after)) = rest.split_first()
            && self.assign_argument(first, true, &mut world)
        {
            rest = after;
        }
        self.launch(rest, &world, call.input.clone()).or_nothing()
    }

    pub(super) fn shell(&mut self, call: &Call) {
        let parsed = &call.parsed;
        let is_plain = |name: &Argument| {
            matches!(name.value(), Some("pipefail" | "errexit" | "nounset" | "xtrace"))
        };
        let starts_with_option =
            parsed.operands.first().is_some_and(|word| word.text.starts_with(['+', '-']));
        if !parsed.values("-o").all(is_plain) || starts_with_option {
            self.undetermined(format!(
                "an option may change how `{}` reads commands; keep to `-euxo pipefail`",
                call.name
            ));
        }
        let dialect =
            if matches!(call.name, "sh" | "dash") { Dialect::Posix } else { Dialect::Bash };
        let scripts = match parsed.operands.split_first() {
            _ if parsed.has("--version --help") => return,
            Some((script, _)) if parsed.has("-c") => {
                script.value().filter(|_| script.is_single()).map(|text| vec![text.into()])
            }
            Some((file, rest)) if !parsed.has("-s") && !file.text.starts_with("/dev/") => {
                self.touch(&Argument::known("."), Touch::Read, None, &call.world);
                self.touch(file, Touch::Read, None, &call.world);
                return rest.iter().for_each(|word| self.guess_path(word, &call.world));
            }
            Some((file, _)) if !parsed.has("-s") && file.text != "/dev/stdin" => None,
            _ => self.texts(&call.input),
        };
        if scripts.is_none() || matches!(call.name, "zsh" | "ksh") {
            self.undetermined(format!(
                "the commands that `{}` would run are not known; write them out for bash",
                call.name
            ));
        }
        let positional =
            if parsed.has("-c") { parsed.operands.get(1..).unwrap_or_default() } else { &[] };
        let start = parsed.operands.first().filter(|_| parsed.has("-c"));
        let known_part = || start.map(|script| script.as_script().into()).into_iter().collect();
        for script in scripts.unwrap_or_else(known_part) {
            self.child_script(&script, dialect, positional, &call.world);
        }
    }

    /// `positional` starts with `$0`.
    pub(super) fn child_script(
        &mut self,
        text: &str,
        dialect: Dialect,
        positional: &[Argument],
        world: &World,
    ) {
        let mut world = World { exits_on_error: false, ..world.clone() };
        world.forget();
        let (zero, rest) = match positional.split_first() {
            Some((zero, rest)) if zero.is_single() => {
                (Value::of(zero.clone()), Value::Array(rest.into()))
            }
            Some(_) => (Value::Unknown, Value::Array(positional.into())),
            None => (Value::Unknown, Value::Unknown),
        };
        world.set("0", zero);
        world.set(POSITIONAL, rest);
        self.subshell(|this| this.inner_script(text, dialect, world));
    }

    pub(super) fn xargs(&mut self, call: &Call) -> Stream {
        let parsed = &call.parsed;
        let command = parsed.operands.as_slice();
        if command.is_empty() {
            return Stream::Unknown;
        }
        let marker = match parsed.all("-I -i").last().map(|given| given.values.first()) {
            Some(Some(marker)) => Some(self.require(marker, "any text").unwrap_or("{}")),
            Some(None) => Some("{}"),
            None => None,
        };
        let is_single = |count: &Argument| count.value() == Some("1");
        let replaces_last =
            parsed.all("-I -i -n -L -l").last().is_some_and(|given| given.is("-I -i"));
        let is_ignored = !parsed.has("-L -l") && parsed.values("-n").all(is_single);
        if marker.is_some() && !replaces_last && !is_ignored {
            self.undetermined("a later `-n` or `-L` cancels `xargs -I`; use one of them");
        }
        // Versions differ on whether the program's name is replaced too.
        if marker.zip(command.first()).is_some_and(|(marker, name)| name.text.contains(marker)) {
            self.undetermined("the marker of `xargs -I` is in the program's name; use another");
            self.launch(command, &call.world, Stream::Unknown);
        }
        let items = self.xargs_items(call, marker.is_some());
        let unknown = Argument::unknown("what `xargs` reads", marker.is_none());
        let mut items = items.unwrap_or_else(|| vec![unknown]);
        items.iter_mut().for_each(|item| item.never_none = parsed.has("--no-run-if-empty"));
        let launch =
            |this: &mut Self, words: &[Argument]| this.launch(words, &call.world, Stream::Unknown);
        let Some(marker) = marker else {
            let one_each = parsed.values("-n").last().is_some_and(|count| count.text == "1")
                && !parsed.has("-L -l");
            if !one_each || !items.iter().all(|item| item.value().is_some()) {
                return launch(self, &[command, &items].concat()).or_nothing();
            }
            self.concurrently(|this| {
                items.iter().for_each(|item| {
                    drop(launch(this, &[command, &[Argument::known(&*item.text)]].concat()))
                });
                launch(this, command);
            });
            return Stream::Unknown;
        };
        let items = if items.is_empty() { vec![Argument::known("{}")] } else { items };
        self.concurrently(|this| this.launch_each(command, marker, &items, &call.world));
        Stream::Unknown
    }

    pub(super) fn launch_each(
        &mut self,
        command: &[Argument],
        marker: &str,
        items: &[Argument],
        world: &World,
    ) {
        let size: usize = command.iter().map(|word| 1 + word.text.len() / 16).sum();
        for item in items {
            if !self.spend(size) {
                return;
            }
            let words: Vec<_> =
                command.iter().map(|word| substituted(word, marker, item)).collect();
            self.launch(&words, world, Stream::Unknown);
        }
    }

    fn xargs_items(&mut self, call: &Call, by_line: bool) -> Option<Vec<Argument>> {
        let parsed = &call.parsed;
        let delimiter = match parsed.all("-0 -d").last().map(|given| given.values.first()) {
            None => None,
            Some(None) => Some('\0'),
            Some(Some(value)) => Some(match value.value()? {
                "\n" | "\\n" => '\n',
                "\\0" => '\0',
                _ => return None,
            }),
        };
        let input = Some(&call.input).filter(|_| !parsed.has("-a"))?;
        let mut items = Vec::new();
        for record in self.records(input, delimiter.unwrap_or('\n'))? {
            let text = record.text.as_str();
            if matches!(record.certainty, Certainty::Beneath(_)) {
                items.push(record);
            } else if delimiter.is_some() {
                items.push(Argument::maybe(text));
            } else if text.contains(['\'', '"', '\\', '\0', '\r', '\x0b', '\x0c']) {
                return None;
            } else if by_line {
                items.push(Argument::maybe(text.trim_start_matches([' ', '\t'])));
                // With `-n` too, BSD's xargs still splits at blanks.
                let words =
                    text.split_ascii_whitespace().filter(|word| *word != text && parsed.has("-n"));
                items.extend(words.map(Argument::maybe));
            } else {
                items.extend(text.split_ascii_whitespace().map(Argument::maybe));
            }
        }
        Some(items)
    }
}
