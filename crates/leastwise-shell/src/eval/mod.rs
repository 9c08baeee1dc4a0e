//! Follows a parsed command through every state that the shell could be in, noting its effects.

mod builtins;
mod conditions;
mod declare;
mod flow;
mod folders;
mod history;
mod launch;
mod loops;
mod paths;
mod redirects;
mod simple;
mod stream;
mod variables;
mod world;

use std::collections::HashSet;
use std::rc::Rc;

pub use history::{Alteration, History, RANDOM_PART, Use};
pub use launch::Call;
pub use paths::Touch;
pub use stream::{Listing, Source, Stream};
pub use world::{Outcome, POSITIONAL, Value, World, Worlds};

use crate::argument::Argument;
use crate::syntax::{self, Dialect, Span};
use crate::{Action, Context, Effect, limits};

pub struct Evaluator<'a> {
    pub context: &'a Context<'a>,
    pub history: History,
    /// Of the command being followed.
    pub span: Span,
    pub dialect: Dialect,
    /// Folder entries that may still be looked at.
    pub entries_left: usize,
    /// In a test or in arithmetic, where a count that is missing does no harm.
    pub compares: bool,
    effects: Vec<Effect>,
    work_left: usize,
    depth: usize,
    /// Inside `if`, `&&` and the like, where `set -e` does not apply.
    conditions: usize,
    /// The worlds at a `break` or `continue`.
    escapes: Worlds,
    /// What the latest simple command printed.
    output: Stream,
    /// What a command reads when nothing is piped or redirected into it.
    inherited: Stream,
    /// Something took input that a `while read` loop was going through.
    loop_input_taken: bool,
    /// Inside what an opaque launcher starts.
    implied: bool,
    /// A description is being applied to a local program that only shares its name.
    guessing: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            history: History::default(),
            span: 0..0,
            dialect: Dialect::Bash,
            entries_left: limits::LISTED_ENTRIES,
            compares: false,
            effects: Vec::new(),
            work_left: limits::WORK,
            depth: 0,
            conditions: 0,
            escapes: Vec::new(),
            output: Stream::Unknown,
            inherited: Stream::Unknown,
            loop_input_taken: false,
            implied: false,
            guessing: false,
        }
    }

    pub fn analyse(mut self, command: &str) -> Vec<Effect> {
        self.span = 0..command.len();
        if command.len() > limits::COMMAND_BYTES {
            let limit = limits::COMMAND_BYTES;
            self.undetermined(format!("the command is longer than {limit} bytes; split it"));
        } else if command.contains('\0') {
            self.undetermined("the command holds a zero byte; remove it");
        } else {
            let cwd = Some(Rc::from(self.context.cwd));
            let world = World { cwd, variables: Rc::default(), exits_on_error: false };
            self.script(command, world, None);
            self.check_history();
        }
        if self.work_left == 0 {
            let (work, effects) = (limits::WORK, limits::EFFECTS);
            let reason =
                format!("the command expands past {work} steps or {effects} effects; narrow it");
            self.effects
                .push(Effect { action: Action::Undetermined(reason), span: 0..command.len() });
        }
        distinct(self.effects)
    }

    /// Follows shell text that the command passes to a shell.
    pub fn inner_script(&mut self, text: &str, dialect: Dialect, world: World) -> Outcome {
        let outer = (self.span.clone(), std::mem::replace(&mut self.dialect, dialect));
        let outcome = self.deeper(|this| this.script(text, world, Some(this.span.clone())));
        (self.span, self.dialect) = outer;
        outcome
    }

    fn script(&mut self, text: &str, world: World, pin: Option<Span>) -> Outcome {
        if !self.spend(text.len() / 16) {
            return Outcome::default();
        }
        let (list, error) = syntax::parse(text, self.dialect, self.depth, pin);
        if list.is_empty() && error.is_none() && self.depth == 0 {
            self.undetermined("there is no command, only blanks and comments; send one");
        }
        let outcome = self.list(&list, vec![world]);
        if let Some(error) = error {
            self.span = error.span;
            self.undetermined(error.message);
        } else if list.is_empty() {
            self.undetermined("there is no command here, only blanks or comments; write one");
        }
        outcome
    }

    pub fn emit(&mut self, action: Action) {
        if self.effects.len() >= limits::EFFECTS {
            self.work_left = 0;
            return;
        }
        self.effects.push(Effect { action, span: self.span.clone() });
    }

    pub fn undetermined(&mut self, reason: impl Into<String>) {
        if !self.guessing {
            self.emit(Action::Undetermined(reason.into()));
        }
    }

    /// The text of a word that must be known, since it stands for `role`.
    pub fn require<'w>(&mut self, argument: &'w Argument, role: &str) -> Option<&'w str> {
        if argument.value().is_none() {
            self.undetermined(argument.doubt(role));
        }
        argument.value()
    }

    /// False once the work is used up; the whole command is then undetermined.
    pub fn spend(&mut self, work: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(work + 1);
        self.work_left > 0
    }

    pub fn deeper<T: Default>(&mut self, follow: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= limits::DEPTH {
            let reason = format!("nesting is deeper than {} levels; flatten it", limits::DEPTH);
            self.emit(Action::Undetermined(reason));
            return T::default();
        }
        self.depth += 1;
        let result = follow(self);
        self.depth -= 1;
        result
    }
}

/// Loops and branches reach one command many times. One doubt about a command is enough.
fn distinct(mut effects: Vec<Effect>) -> Vec<Effect> {
    let is_doubt = |effect: &Effect| matches!(effect.action, Action::Undetermined(_));
    let (mut seen, mut doubted) = (HashSet::new(), HashSet::new());
    let is_new = |(at, effect): (usize, _)| match effects.get(..at) {
        _ if is_doubt(effect) => doubted.insert(effect.span.clone()),
        Some(earlier) if effects.len() <= 16 => !earlier.contains(effect),
        _ => seen.insert(effect),
    };
    let mut keep = effects.iter().enumerate().map(is_new).collect::<Vec<bool>>().into_iter();
    effects.retain(|_| keep.next().unwrap_or(true));
    effects
}

/// Text from the command, cut to a length that suits a message.
pub fn excerpt(text: &str) -> String {
    let mut shown: String = text.chars().take(60).collect();
    if shown.len() < text.len() {
        shown.push_str("...");
    }
    shown
}
