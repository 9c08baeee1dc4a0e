//! One state that the shell could be in.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use crate::argument::Argument;
use crate::limits;

/// Keys that no variable can have.
pub const POSITIONAL: &str = "@";
pub const FOLDER_STACK: &str = " stack";
/// Before the name of a variable that may be read-only.
pub const READ_ONLY: &str = " readonly ";

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(Rc<str>),
    Number,
    /// A number, perhaps after blanks, or nothing.
    Count,
    Array(Rc<[Argument]>),
    /// Some of these, one on each line.
    Lines(Rc<[Argument]>),
    /// A word with gaps, or a path beneath a folder.
    Partial(Rc<Argument>),
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct World {
    /// As `cd` keeps it, with its links.
    pub cwd: Option<Rc<Path>>,
    /// Those that the command has set. The rest are inherited, and unknown.
    pub variables: Rc<BTreeMap<Rc<str>, Value>>,
    pub exits_on_error: bool,
}

pub type Worlds = Vec<World>;

/// The worlds after a command, by its exit status.
#[derive(Default)]
pub struct Outcome {
    pub passed: Worlds,
    pub failed: Worlds,
}

impl Value {
    pub fn of(argument: Argument) -> Self {
        use crate::argument::Certainty::{Beneath, Known, Maybe, Numbered, Unknown};
        match argument.certainty {
            Known | Maybe => Self::Text(argument.text.into()),
            Numbered if argument.text == "0" => Self::Number,
            Unknown { .. } if argument.text.is_empty() => Self::Unknown,
            Numbered | Unknown { .. } | Beneath(_) => Self::Partial(argument.into()),
        }
    }

    pub fn is_number(&self) -> bool {
        match self {
            Self::Text(text) => text.parse::<i64>().is_ok(),
            other => matches!(other, Self::Number | Self::Count),
        }
    }
}

impl World {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.variables.get(name)
    }

    pub fn set(&mut self, name: &str, value: Value) {
        Rc::make_mut(&mut self.variables).insert(name.into(), value);
    }

    /// Forgets every value but the home folder's, as a child or a sourced script might.
    pub fn forget(&mut self) {
        let variables = Rc::make_mut(&mut self.variables).iter_mut();
        variables.filter(|(name, _)| &***name != "HOME").for_each(|(_, v)| *v = Value::Unknown);
    }

    /// Keeps only what both agree on.
    fn absorb(&mut self, other: &Self) {
        if self.cwd != other.cwd {
            self.cwd = None;
        }
        self.exits_on_error &= other.exits_on_error;
        let names: Vec<_> = self.variables.keys().chain(other.variables.keys()).cloned().collect();
        for name in names {
            match (self.get(&name), other.get(&name)) {
                (ours, theirs) if ours == theirs => {}
                (Some(a), Some(b)) if a.is_number() && b.is_number() => {
                    self.set(&name, Value::Number)
                }
                _ => self.set(&name, Value::Unknown),
            }
        }
    }
}

/// One world that covers them all, or none if there are none.
pub fn merged(worlds: Worlds) -> Worlds {
    Vec::from_iter(worlds.into_iter().reduce(|mut all, next| {
        all.absorb(&next);
        all
    }))
}

pub fn add(worlds: &mut Worlds, more: impl IntoIterator<Item = World>) {
    for world in more {
        let same = |known: &World| {
            (Rc::ptr_eq(&known.variables, &world.variables) || known.variables == world.variables)
                && (&known.cwd, known.exits_on_error) == (&world.cwd, world.exits_on_error)
        };
        if !worlds.iter().any(same) {
            worlds.push(world);
        }
        if worlds.len() > limits::WORLDS {
            *worlds = merged(std::mem::take(worlds));
        }
    }
}

impl Outcome {
    pub fn either(worlds: Worlds) -> Self {
        Self { passed: worlds.clone(), failed: worlds }
    }

    pub fn all(mut self) -> Worlds {
        add(&mut self.passed, self.failed);
        self.passed
    }

    pub fn extend(&mut self, other: Self) {
        add(&mut self.passed, other.passed);
        add(&mut self.failed, other.failed);
    }

    pub fn negated(self) -> Self {
        Self { passed: self.failed, failed: self.passed }
    }
}
