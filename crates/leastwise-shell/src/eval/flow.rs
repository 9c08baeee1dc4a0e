//! Lists, pipelines and branches. Any command may succeed or fail, so no branch is skipped.

use super::world::{self, Outcome, World, Worlds};
use super::{Evaluator, Stream, Value};
use crate::syntax::{Arm, Command, Form, Item, Join, List, Pipeline, Word};

impl Evaluator<'_> {
    pub fn list(&mut self, list: &List, worlds: Worlds) -> Outcome {
        let mut outcome = Outcome { passed: worlds, failed: Vec::new() };
        let mut latest = Vec::new();
        for item in list {
            let worlds = outcome.all();
            outcome = self.even_if_unreached(worlds, &mut latest, |this, w| this.item(item, w));
        }
        outcome
    }

    /// What follows an `exit` is judged too, in the `latest` worlds that were alive.
    fn even_if_unreached(
        &mut self,
        worlds: Worlds,
        latest: &mut Worlds,
        follow: impl FnOnce(&mut Self, Worlds) -> Outcome,
    ) -> Outcome {
        if worlds.is_empty() {
            follow(self, latest.clone());
            return Outcome::default();
        }
        latest.clone_from(&worlds);
        follow(self, worlds)
    }

    fn item(&mut self, item: &Item, mut worlds: Worlds) -> Outcome {
        if item.background {
            self.in_background(|this| this.subshell(|this| this.chain(item, worlds.clone())));
            worlds.iter_mut().for_each(|world| world.set("!", Value::Number));
            return Outcome::either(worlds);
        }
        self.chain(item, worlds)
    }

    fn chain(&mut self, item: &Item, worlds: Worlds) -> Outcome {
        if item.rest.is_empty() {
            return self.last_pipeline(&item.first, worlds);
        }
        let mut latest = worlds.clone();
        let mut outcome = self.as_condition(|this| this.pipeline(&item.first, worlds));
        for (index, (join, pipeline)) in item.rest.iter().enumerate() {
            let worlds = std::mem::take(match join {
                Join::And => &mut outcome.passed,
                Join::Or => &mut outcome.failed,
            });
            outcome.extend(self.even_if_unreached(worlds, &mut latest, |this, worlds| {
                if index + 1 == item.rest.len() {
                    this.last_pipeline(pipeline, worlds)
                } else {
                    this.as_condition(|this| this.pipeline(pipeline, worlds))
                }
            }));
        }
        outcome
    }

    /// The one place where `set -e` ends the shell.
    fn last_pipeline(&mut self, pipeline: &Pipeline, worlds: Worlds) -> Outcome {
        let mut outcome = self.pipeline(pipeline, worlds);
        let is_simple =
            matches!(pipeline.commands.as_slice(), [Command { form: Form::Simple { .. }, .. }]);
        if is_simple && !pipeline.negated && self.conditions == 0 {
            outcome.failed.retain(|world| !world.exits_on_error);
        }
        outcome
    }

    pub(super) fn as_condition<T>(&mut self, follow: impl FnOnce(&mut Self) -> T) -> T {
        self.conditions += 1;
        let result = follow(self);
        self.conditions -= 1;
        result
    }

    /// A `break` in a child process leaves no loop of ours.
    pub fn subshell<T>(&mut self, follow: impl FnOnce(&mut Self) -> T) -> T {
        let escapes = std::mem::take(&mut self.escapes);
        let result = follow(self);
        self.escapes = escapes;
        result
    }

    fn pipeline(&mut self, pipeline: &Pipeline, worlds: Worlds) -> Outcome {
        self.conditions += usize::from(pipeline.negated);
        let outcome = match pipeline.commands.as_slice() {
            [only] => self.command(only, worlds, None),
            stages => {
                for world in &worlds {
                    self.concurrently(|this| this.subshell(|this| this.stages(stages, world)));
                }
                Outcome::either(worlds)
            }
        };
        self.conditions -= usize::from(pipeline.negated);
        if pipeline.negated { outcome.negated() } else { outcome }
    }

    fn stages(&mut self, stages: &[Command], world: &World) {
        let mut input = None;
        for stage in stages {
            self.command(stage, vec![world.clone()], input);
            input = Some(match &self.output {
                Stream::Unknown => Stream::Pipe,
                known => known.clone(),
            });
        }
    }

    /// What a substitution prints.
    pub fn substitution(&mut self, list: &List, world: &World) -> Stream {
        let span = self.span.clone();
        self.output = Stream::Unknown;
        // Bash turns `set -e` off in here.
        let world = World { exits_on_error: false, ..world.clone() };
        let follow = |this: &mut Self| this.subshell(|this| this.list(list, vec![world]));
        self.comparing(false, |this| this.deeper(follow));
        self.span = span;
        match list.as_slice() {
            [only] if only.rest.is_empty() && !only.background => self.output.clone(),
            _ => Stream::Unknown,
        }
    }

    pub(super) fn command(
        &mut self,
        command: &Command,
        worlds: Worlds,
        piped: Option<Stream>,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        for world in worlds {
            if !self.spend(world.variables.len()) {
                break;
            }
            self.span = command.span.clone();
            let input = piped.clone().unwrap_or_else(|| self.inherited.clone());
            outcome.extend(match &command.form {
                Form::Simple { assignments, words } => {
                    self.simple(assignments, words, &command.redirects, world, input)
                }
                _ => self.deeper(|this| this.compound(command, world, input)),
            });
        }
        outcome
    }

    fn compound(&mut self, command: &Command, mut world: World, input: Stream) -> Outcome {
        let before = world.clone();
        let input = self.redirects(&command.redirects, &mut world, input).input;
        // Several commands share this input, so none can be sure where it starts.
        let shared = if matches!(input, Stream::Loop) { Stream::Loop } else { Stream::Unknown };
        let outer = std::mem::replace(&mut self.inherited, shared);
        let mut outcome = self.form(&command.form, world, input);
        self.inherited = outer;
        self.output = Stream::Unknown;
        if !command.redirects.is_empty() {
            world::add(&mut outcome.failed, [before]);
        }
        outcome
    }

    fn form(&mut self, form: &Form, mut world: World, input: Stream) -> Outcome {
        match form {
            Form::Group(list) => return self.list(list, vec![world]),
            Form::If { branches, otherwise } => return self.branches(branches, otherwise, world),
            Form::Case { subject, arms } => return self.arms(subject, arms, world),
            Form::While { until, condition, body } => {
                return self.while_loop(*until, condition, body, world, &input);
            }
            Form::For { name, words, body } => return self.for_loop(name, words, body, world),
            Form::CountingFor { header, body } => return self.counting_loop(header, body, world),
            Form::Subshell(list) => {
                drop(self.subshell(|this| this.list(list, vec![world.clone()])))
            }
            Form::Test(words) => self.double_brackets(words, &mut world),
            Form::Arithmetic(word) => self.arithmetic_command(word, &mut world),
            Form::Unsupported(reason, inner) => {
                self.undetermined(*reason);
                self.command(inner, vec![world.clone()], None);
            }
            Form::Simple { .. } => {}
        }
        Outcome::either(vec![world])
    }

    fn branches(&mut self, branches: &[(List, List)], otherwise: &List, world: World) -> Outcome {
        let mut outcome = Outcome::default();
        let (mut remaining, mut latest) = (vec![world], Vec::new());
        for (condition, body) in branches {
            let test =
                |this: &mut Self, worlds| this.as_condition(|this| this.list(condition, worlds));
            let tested = self.even_if_unreached(remaining, &mut latest, test);
            let follow = |this: &mut Self, worlds| this.list(body, worlds);
            outcome.extend(self.even_if_unreached(tested.passed, &mut latest, follow));
            remaining = tested.failed;
        }
        outcome.extend(
            self.even_if_unreached(remaining, &mut latest, |this, w| this.list(otherwise, w)),
        );
        outcome
    }

    fn arms(&mut self, subject: &Word, arms: &[Arm], mut world: World) -> Outcome {
        self.expand_single(subject, &mut world);
        let mut outcome = Outcome::default();
        let mut worlds = vec![world];
        let span = self.span.clone();
        for arm in arms {
            self.span = span.clone();
            for world in &mut worlds {
                arm.patterns.iter().for_each(|pattern| drop(self.expand_single(pattern, world)));
            }
            let after = self.list(&arm.body, worlds.clone()).all();
            if arm.falls_through {
                world::add(&mut worlds, after.clone());
            }
            outcome.extend(Outcome::either(after));
        }
        outcome.extend(Outcome::either(worlds));
        outcome
    }
}
