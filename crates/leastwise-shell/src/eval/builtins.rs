//! Commands that the shell carries out itself, and that can change its state.

use super::world::{self, Outcome, POSITIONAL, Value, World};
use super::{Evaluator, Stream, Touch, excerpt};
use crate::argument::{Argument, Certainty};

const FOLLOWED: [&str; 27] = [
    "cd",
    "pushd",
    "popd",
    ":",
    "exit",
    "return",
    "break",
    "continue",
    "shift",
    "wait",
    "set",
    "shopt",
    "export",
    "declare",
    "typeset",
    "local",
    "readonly",
    "unset",
    "read",
    "mapfile",
    "readarray",
    "command",
    "builtin",
    "exec",
    "eval",
    "source",
    ".",
];

/// These change what later words mean, or run text later.
const UNFOLLOWED: [&str; 12] = [
    "jobs", "alias", "bind", "compgen", "complete", "enable", "fc", "getopts", "hash", "let",
    "trap", "history",
];

pub(super) fn is_builtin(name: &str) -> bool {
    FOLLOWED.contains(&name) || name == "printf"
}

impl Evaluator<'_> {
    pub(super) fn execute(
        &mut self,
        arguments: &[Argument],
        mut world: World,
        input: Stream,
    ) -> Outcome {
        let Some((first, rest)) = arguments.split_first() else {
            return Outcome::either(vec![world]);
        };
        let name = if first.certainty == Certainty::Known { first.text.as_str() } else { "" };
        if FOLLOWED.contains(&name) {
            let needs_rule = matches!(name, "eval" | "source" | ".")
                || (matches!(name, "set" | "export" | "declare" | "typeset" | "readonly")
                    && rest.iter().all(|word| word.text == "-p"));
            self.announce(arguments, !needs_rule);
            let outcome = self.builtin(name, rest, world, input);
            if !matches!(name, "command" | "builtin") {
                self.output = Stream::Unknown;
            }
            return outcome;
        }
        if UNFOLLOWED.contains(&name) {
            self.announce(arguments, false);
            self.unfollowed(name, rest, &world);
        } else {
            if name == "printf" {
                self.printf_variable(rest, &mut world);
            }
            self.output = self.launch(arguments, &world, input);
        }
        Outcome::either(vec![world])
    }

    fn builtin(
        &mut self,
        name: &str,
        rest: &[Argument],
        mut world: World,
        input: Stream,
    ) -> Outcome {
        match name {
            "cd" | "pushd" | "popd" => return self.change_folder(name, rest, world),
            "command" | "builtin" | "exec" => {
                return self.deeper(|this| this.prefix(name, rest, world, input));
            }
            "eval" => return self.eval(rest, world),
            // With a word that is not a number, `exit` may only complain.
            "exit"
                if rest.len() <= 1 && rest.iter().all(|word| word.text.parse::<u8>().is_ok()) =>
            {
                return Outcome::default();
            }
            "break" | "continue" if rest.iter().all(|word| word.value() == Some("1")) => {
                world::add(&mut self.escapes, [world.clone()]);
            }
            "break" | "continue" => {
                self.undetermined(format!("`{name} N` is not followed; leave one loop at a time"))
            }
            "shift" => world.set(POSITIONAL, Value::Unknown),
            "wait"
                if rest.iter().any(|word| {
                    word.splits() || word.text.contains('p') || word.text.is_empty()
                }) =>
            {
                self.undetermined("`wait` could set a variable here; pass it `$!` or nothing");
            }
            "set" => self.set(rest, &mut world),
            "shopt"
                if rest.iter().any(|word| {
                    word.value().is_none_or(|w| w.starts_with('-') && w.contains(['s', 'u']))
                }) =>
            {
                self.undetermined("`shopt` changes how words expand; leave it out");
            }
            "export" | "declare" | "typeset" | "local" | "readonly" => {
                self.declare(name, rest, &mut world)
            }
            "unset" => {
                for word in rest.iter().filter(|word| !matches!(word.value(), Some("-v" | "-f"))) {
                    self.assign_named(word, Value::Unknown, &mut world);
                }
            }
            "read" | "mapfile" | "readarray" => self.read(name, rest, &mut world, &input),
            "source" | "." => self.source(rest, &mut world),
            _ => {}
        }
        Outcome::either(vec![world])
    }

    fn unfollowed(&mut self, name: &str, rest: &[Argument], world: &World) {
        let only_lists = match name {
            "alias" => rest.iter().all(|word| word.value().is_some_and(|word| !word.contains('='))),
            "jobs" => rest.iter().all(|word| word.value().is_some_and(|w| !w.contains('x'))),
            "hash" => rest.iter().all(|word| word.value() == Some("-r")),
            "history" => {
                rest.iter().all(|word| word.value().is_some_and(|w| w.parse::<u32>().is_ok()))
            }
            _ => rest.is_empty() && name != "fc",
        };
        if !only_lists {
            self.undetermined(format!(
                "`{name}` changes the shell in ways that are not followed; leave it out"
            ));
        }
        let action = rest.iter().find(|word| !word.text.starts_with('-'));
        if let Some(text) = action.and_then(Argument::value).filter(|_| name == "trap") {
            self.inner_script(text, self.dialect, world.clone());
        }
    }

    fn prefix(
        &mut self,
        name: &str,
        mut rest: &[Argument],
        world: World,
        input: Stream,
    ) -> Outcome {
        while let Some((option, after)) =
            rest.split_first().filter(|(o, _)| o.text.starts_with('-'))
        {
            rest = after;
            match (name, option.value()) {
                (_, Some("--")) => break,
                ("command", Some("-p")) => {}
                // It only says where a program is.
                ("command", Some("-v" | "-V" | "-pv")) => return Outcome::either(vec![world]),
                _ => {
                    let shown = excerpt(&option.text);
                    self.undetermined(format!("`{name} {shown}` is not followed; drop the option"));
                    rest = rest.get(usize::from(option.text == "-a")..).unwrap_or_default();
                }
            }
        }
        if name != "exec" {
            return self.execute(rest, world, input);
        }
        // With no command, its redirections stay for the rest of the script.
        self.loop_input_taken = true;
        self.launch(rest, &world, input);
        Outcome::either(vec![world])
    }

    fn eval(&mut self, rest: &[Argument], world: World) -> Outcome {
        let rest = rest.strip_prefix(&[Argument::known("--")]).unwrap_or(rest);
        if let Some(unclear) = rest.iter().find(|word| word.certainty != Certainty::Known) {
            self.undetermined(unclear.doubt("any command for `eval`"));
            let words: Vec<String> = rest.iter().map(Argument::as_script).collect();
            self.inner_script(&words.join(" "), self.dialect, world.clone());
            return Outcome::either(vec![world]);
        }
        let words: Vec<&str> = rest.iter().map(|word| word.text.as_str()).collect();
        let mut outcome = self.inner_script(&words.join(" "), self.dialect, world.clone());
        world::add(&mut outcome.failed, [world]);
        outcome
    }

    fn source(&mut self, rest: &[Argument], world: &mut World) {
        let mut words = rest.iter();
        if let Some(file) = words.next() {
            if file.text.starts_with("/dev/") || file.text.starts_with('-') {
                self.undetermined("`source` would run commands that are not shown; write them out");
            }
            self.touch(file, Touch::Read, None, world);
        }
        words.for_each(|word| self.guess_path(word, world));
        world.forget();
    }

    fn set(&mut self, rest: &[Argument], world: &mut World) {
        const HARMLESS: [&str; 7] =
            ["errexit", "nounset", "pipefail", "xtrace", "verbose", "noclobber", "errtrace"];
        let mut words = rest.iter();
        loop {
            let remaining = words.as_slice();
            let Some(word) = words.next() else { return };
            let Some(text) = self.require(word, "an option of `set`") else { return };
            let Some(letters) = text.strip_prefix(['-', '+']).filter(|_| text != "--") else {
                let values = if text == "--" { words.as_slice() } else { remaining };
                return world.set(POSITIONAL, Value::Array(values.into()));
            };
            let mut known = !letters.is_empty();
            for letter in letters.chars() {
                let long = if letter == 'o' { words.next().map(Argument::value) } else { None };
                if letter == 'e' || long == Some(Some("errexit")) {
                    world.exits_on_error = text.starts_with('-');
                }
                known &= "euxvCEo".contains(letter)
                    && long.is_none_or(|name| name.is_some_and(|name| HARMLESS.contains(&name)));
            }
            if !known {
                let shown = excerpt(text);
                self.undetermined(format!(
                    "`set {shown}` may change how commands are read; keep to `-euxo pipefail`"
                ));
            }
        }
    }

    fn read(&mut self, name: &str, rest: &[Argument], world: &mut World, input: &Stream) {
        self.loop_input_taken |= matches!(input, Stream::Loop);
        let (flags, valued) = if name == "read" { ("rse", "adinNptu") } else { ("t", "dnOsu") };
        let mut words = rest.iter();
        while let Some(word) = words.next() {
            let Some(letters) = word.value().and_then(|text| text.strip_prefix('-')) else {
                self.assign_named(word, Value::Unknown, world);
                continue;
            };
            let mut after_flags = letters.trim_start_matches(|c| flags.contains(c)).chars();
            let Some(letter) = after_flags.next() else { continue };
            let attached = Some(after_flags.as_str()).filter(|value| !value.is_empty());
            match attached.map(Argument::known).or_else(|| words.next().cloned()) {
                Some(value) if letter == 'a' => self.assign_named(&value, Value::Unknown, world),
                Some(value) if valued.contains(letter) && value.is_single() => {}
                _ => self
                    .undetermined(format!("`{name} -{letter}` is not followed; drop the option")),
            }
        }
        if world.get("MAPFILE").is_some() {
            world.set("MAPFILE", Value::Unknown);
        }
    }

    /// `printf` sets a variable with `-v`, and with `%n`.
    fn printf_variable(&mut self, rest: &[Argument], world: &mut World) {
        let mut words = rest.iter();
        while let Some(word) = words.next() {
            let is_format = !word.text.is_empty() && !word.text.starts_with('-');
            // With no word after the format, there is no variable to set.
            if is_format && word.is_single() && words.len() == 0 {
                return;
            }
            let Some(text) = self.require(word, "an option of `printf`") else { return };
            match text.strip_prefix("-v") {
                Some("") => words
                    .next()
                    .into_iter()
                    .for_each(|n| self.assign_named(n, Value::Unknown, world)),
                Some(name) => self.assign_named(&Argument::known(name), Value::Unknown, world),
                None if text == "--" => {}
                None => {
                    let is_modifier = |c: char| c.is_ascii_digit() || "#'-+ .*hjlLtz".contains(c);
                    let unescaped = text.replace("%%", "");
                    let mut formats = unescaped.split('%').skip(1);
                    if formats.any(|format| format.trim_start_matches(is_modifier).starts_with('n'))
                    {
                        self.undetermined("`%n` makes `printf` set a variable; leave it out");
                    }
                    return;
                }
            }
        }
    }
}
