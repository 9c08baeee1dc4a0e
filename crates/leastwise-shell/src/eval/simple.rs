//! A simple command: its words, redirections and assignments, in the order bash takes them.

use super::conditions::compares_numbers;
use super::world::{self, Outcome, Value, World};
use super::{Evaluator, Stream};
use crate::argument::Argument;
use crate::syntax::{
    Assigned, Assignment, Dialect, Form, List, Part, Redirect, Target, Word, bare, is_name,
};

/// The substitution in `name=$(mktemp ...)`, whose status is then that of `mktemp`.
fn only_mktemp(assignment: &Assignment) -> Option<&List> {
    let Assigned::Scalar(word) = &assignment.value else { return None };
    let mut parts = word.iter().filter(|part| !matches!(part, Part::Quoted(t) if t.is_empty()));
    let (Some(Part::Command { list, .. }), None) = (parts.next(), parts.next()) else {
        return None;
    };
    let [item] = list.as_slice() else { return None };
    let [command] = item.first.commands.as_slice() else { return None };
    let Form::Simple { words, .. } = &command.form else { return None };
    (bare(words.first()?) == Some("mktemp") && !item.first.negated && !assignment.appends)
        .then_some(list)
}

impl Evaluator<'_> {
    pub(super) fn simple(
        &mut self,
        assignments: &[Assignment],
        words: &[Word],
        redirects: &[Redirect],
        mut world: World,
        input: Stream,
    ) -> Outcome {
        if let ([assignment], [], []) = (assignments, words, redirects)
            && let Some(list) = only_mktemp(assignment)
            && !matches!(world.get(&assignment.name), Some(Value::Array(_)))
        {
            return self.name_temporary(&assignment.name, list, world);
        }
        let before = (!redirects.is_empty()).then(|| world.clone());
        let arguments = self.command_words(words, &mut world);
        // A shell's own order differs: with no command, it may assign before it redirects.
        if arguments.is_empty() && !assignments.is_empty() {
            self.redirects(redirects, &mut world.clone(), input.clone());
            assignments.iter().for_each(|assignment| self.assign(assignment, &mut world, false));
        }
        let first_effect = self.effects.len();
        let streams = self.redirects(redirects, &mut world, input);
        let redirected = self.effects.len() - first_effect;

        self.output = Stream::Unknown;
        let mut outcome = match arguments.first() {
            None => Outcome::either(vec![world]),
            Some(_) if assignments.is_empty() => self.execute(&arguments, world, streams.input),
            Some(_) => self.execute_with(assignments, &arguments, world, streams.input),
        };
        // The program reads better ahead of its redirections.
        if let Some(effects) = self.effects.get_mut(first_effect..) {
            effects.rotate_left(redirected);
        }
        if let (Some(write), Stream::Text(text)) = (streams.sole_write, &self.output) {
            self.history.set_text(write, text.clone());
        }
        // An input that cannot be opened leaves a count missing, which it may be anyway.
        let keeps_count = matches!(self.output, Stream::Count)
            && matches!(redirects, [Redirect { descriptor: None, target: Target::Read(_), .. }]);
        if streams.output_diverted && !keeps_count {
            self.output = Stream::Unknown;
        }
        world::add(&mut outcome.failed, before);
        outcome
    }

    /// If `mktemp` fails, the variable is empty, and `"$name/x"` is another path altogether.
    fn name_temporary(&mut self, name: &str, list: &List, world: World) -> Outcome {
        let (made, failed) = match self.substitution(list, &world) {
            Stream::Temporary(path) => (Value::Text(path), Value::Text("".into())),
            _ => (Value::Unknown, Value::Unknown),
        };
        self.output = Stream::Unknown;
        let [passed, failed] = [made, failed].map(|value| {
            let mut world = world.clone();
            self.store(name, value, false, &mut world);
            vec![world]
        });
        Outcome { passed, failed }
    }

    /// After `export` and its like, `name=value` is neither split nor matched against files.
    fn command_words(&mut self, words: &[Word], world: &mut World) -> Vec<Argument> {
        let first = words.first().and_then(|word| bare(word));
        if !matches!(first, Some("export" | "declare" | "typeset" | "local" | "readonly")) {
            let compares = matches!(first, Some("[" | "test")) && compares_numbers(words);
            return self.comparing(compares, |this| this.expand_words(words, world));
        }
        let mut arguments = Vec::new();
        for word in words {
            let is_assignment = matches!(word.first(), Some(Part::Bare(text))
                if text.split_once('=').is_some_and(|(name, _)| is_name(name)));
            let has_braces = word.iter().any(|p| matches!(p, Part::Bare(t) if t.contains('{')));
            if is_assignment && !has_braces {
                arguments.push(self.expand_single(word, world));
            } else {
                arguments.append(&mut self.expand_words(std::slice::from_ref(word), world));
            }
        }
        arguments
    }

    /// Assignments before a command hold for that command alone.
    fn execute_with(
        &mut self,
        assignments: &[Assignment],
        arguments: &[Argument],
        world: World,
        input: Stream,
    ) -> Outcome {
        let name = arguments.first().and_then(Argument::value).unwrap_or_default();
        let mut inner = world.clone();
        for assignment in assignments {
            match (name, assignment.name.as_str(), &assignment.value) {
                ("read", "IFS", Assigned::Scalar(word)) => {
                    drop(self.expand_single(word, &mut inner))
                }
                _ => self.assign(assignment, &mut inner, true),
            }
        }
        let mut outcome = self.execute(arguments, inner.clone(), input);
        // An assignment that fails to expand stops the command.
        self.output = std::mem::take(&mut self.output).or_nothing();
        for after in outcome.passed.iter_mut().chain(&mut outcome.failed) {
            // A builtin may keep them, or set them itself.
            if *after == inner
                && self.dialect == Dialect::Bash
                && !super::builtins::is_builtin(name)
            {
                *after = world.clone();
            } else {
                let kept = assignments.iter().filter(|set| (name, &*set.name) != ("read", "IFS"));
                kept.for_each(|set| after.set(&set.name, Value::Unknown));
            }
        }
        outcome
    }
}
