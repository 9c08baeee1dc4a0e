//! Loops. One over known words is unrolled; any other is followed until nothing new turns up.

use super::world::{self, Outcome, Value, World, Worlds};
use super::{Evaluator, Stream};
use crate::argument::{Argument, Certainty};
use crate::syntax::{Form, List, Part, Word, bare, is_name};

/// After this many rounds, what still changes is taken as unknown.
const EXACT_ROUNDS: usize = 2;

impl Evaluator<'_> {
    pub(super) fn for_loop(
        &mut self,
        name: &str,
        words: &[Word],
        body: &List,
        mut world: World,
    ) -> Outcome {
        let items = self.expand_words(words, &mut world);
        self.note_assignment(name, false, None);
        Outcome::either(self.iterate(name, &items, body, vec![world]))
    }

    fn iterate(
        &mut self,
        name: &str,
        items: &[Argument],
        body: &List,
        mut worlds: Worlds,
    ) -> Worlds {
        worlds.iter().for_each(|world| self.doubt_read_only(name, world));
        let bind = |worlds: Worlds, value: Value| {
            let mut bound = Vec::new();
            world::add(
                &mut bound,
                worlds.into_iter().map(|mut world| {
                    world.set(name, value.clone());
                    world
                }),
            );
            bound
        };
        if items.is_empty() {
            // The body is judged even when it has nothing to go through.
            self.round(body, bind(worlds.clone(), Value::Text("{}".into())));
            return worlds;
        }
        if !items.iter().all(Argument::is_single) {
            return self.until_stable(bind(worlds, Value::Unknown), |this, worlds| {
                let mut after = Vec::new();
                for item in items {
                    let value =
                        if item.splits() { Value::Unknown } else { Value::of(item.clone()) };
                    let (next, _) = this.round(body, bind(worlds.clone(), value));
                    world::add(&mut after, bind(next, Value::Unknown));
                }
                after
            });
        }
        let mut left_early = Vec::new();
        for item in items {
            let (next, escaped) = self.round(body, bind(worlds.clone(), Value::of(item.clone())));
            world::add(&mut left_early, escaped);
            worlds = next;
        }
        world::add(&mut worlds, left_early);
        worlds
    }

    /// The worlds that could start the next round, and those among them that could end the loop.
    fn round(&mut self, body: &List, worlds: Worlds) -> (Worlds, Worlds) {
        let outer = std::mem::take(&mut self.escapes);
        let mut next = self.list(body, worlds).all();
        let escaped = std::mem::replace(&mut self.escapes, outer);
        world::add(&mut next, escaped.clone());
        (next, escaped)
    }

    /// Every world that any number of rounds could reach.
    fn until_stable(
        &mut self,
        mut worlds: Worlds,
        mut round: impl FnMut(&mut Self, Worlds) -> Worlds,
    ) -> Worlds {
        self.concurrently(|this| {
            for count in 1.. {
                let mut reached = worlds.clone();
                world::add(&mut reached, round(this, worlds.clone()));
                if reached != worlds && count >= EXACT_ROUNDS {
                    reached = world::merged(reached);
                }
                if reached == worlds || !this.spend(0) {
                    break;
                }
                worlds = reached;
            }
            worlds
        })
    }

    pub(super) fn while_loop(
        &mut self,
        until: bool,
        condition: &List,
        body: &List,
        world: World,
        input: &Stream,
    ) -> Outcome {
        if let Some(name) =
            line_variable(condition).filter(|_| !until && world.get("IFS").is_none())
            && let Some(lines) = self.lines_read(input, condition)
        {
            return self.read_loop(name, &lines, body, world);
        }
        let mut ended = Vec::new();
        let reached = self.until_stable(vec![world], |this, worlds| {
            let (tested, _) = this.as_condition(|this| this.round(condition, worlds));
            world::add(&mut ended, tested.clone());
            this.round(body, tested).0
        });
        world::add(&mut ended, reached);
        Outcome::either(ended)
    }

    /// The values that a plain `read` would give, one for each line of `input`.
    fn lines_read(&mut self, input: &Stream, condition: &List) -> Option<Vec<Argument>> {
        let Form::Simple { assignments, words } = &condition.first()?.first.commands.first()?.form
        else {
            return None;
        };
        let has = |option| words.iter().any(|word| bare(word) == Some(option));
        let mut lines = self.records(input, if has("-d") { '\0' } else { '\n' })?;
        for line in &mut lines {
            if line.text.contains('\\') && !has("-r") {
                return None;
            }
            if assignments.is_empty() {
                line.text = line.text.trim_matches([' ', '\t', '\n']).to_owned();
            }
            if line.certainty == Certainty::Known {
                line.certainty = Certainty::Maybe;
            }
        }
        Some(lines)
    }

    fn read_loop(
        &mut self,
        name: &str,
        lines: &[Argument],
        body: &List,
        mut world: World,
    ) -> Outcome {
        self.note_assignment(name, false, None);
        world.set(name, Value::Unknown);
        let outer = (std::mem::replace(&mut self.inherited, Stream::Loop), self.loop_input_taken);
        self.loop_input_taken = false;
        let mut worlds = self.iterate(name, lines, body, vec![world]);
        if self.loop_input_taken {
            // The next `read` could then start in the middle of a line.
            worlds = self.iterate(name, &[Argument::unknown("the input", true)], body, worlds);
        }
        (self.inherited, self.loop_input_taken) = outer;
        Outcome::either(worlds)
    }

    pub(super) fn counting_loop(
        &mut self,
        header: &Word,
        body: &List,
        mut world: World,
    ) -> Outcome {
        self.arithmetic_command(header, &mut world);
        let span = self.span.clone();
        Outcome::either(self.until_stable(vec![world], |this, worlds| {
            let mut next = this.round(body, worlds).0;
            this.span = span.clone();
            for world in &mut next {
                this.arithmetic(header, world);
            }
            next
        }))
    }
}

/// The variable, if the condition is just `[IFS=] read [-r] [-d ''] NAME`.
fn line_variable(condition: &List) -> Option<&str> {
    use crate::syntax::Assigned::Scalar;
    let [item] = condition.as_slice() else { return None };
    let [command] = item.first.commands.as_slice() else { return None };
    let Form::Simple { assignments, words } = &command.form else { return None };
    let is_empty = |word: &Word| word.iter().all(|p| matches!(p, Part::Quoted(t) if t.is_empty()));
    let is_plain = item.rest.is_empty()
        && !(item.background || item.first.negated)
        && command.redirects.is_empty()
        && assignments.iter().all(|set| {
            set.name == "IFS"
                && !set.appends
                && matches!(&set.value, Scalar(word) if is_empty(word))
        });
    let words: Option<Vec<&str>> =
        words.iter().map(|word| if is_empty(word) { Some("") } else { bare(word) }).collect();
    match *words?.as_slice() {
        ["read", name]
        | ["read", "-r", name]
        | ["read", "-d", "", name]
        | ["read", "-r", "-d", "", name]
        | ["read", "-d", "", "-r", name] => Some(name).filter(|name| is_plain && is_name(name)),
        _ => None,
    }
}
