//! The patterns of `run` rules, which the shell crate reads and matches.

use leastwise_shell::{Breadth, Invocation, RunPattern};

use super::{Extent, Pattern, Scene};

impl Pattern for RunPattern {
    type Target = Invocation;

    fn key(&self) -> Option<String> {
        self.program().map(Into::into)
    }

    fn keys(invocation: &Invocation, each: &mut dyn FnMut(&str)) {
        each(invocation.program());
    }

    fn matches(&self, invocation: &Invocation, breadth: Breadth, _: Scene) -> bool {
        RunPattern::matches(self, invocation, breadth)
    }
}

impl Extent for RunPattern {
    fn covers(&self, other: &Self, _: Breadth) -> bool {
        RunPattern::covers(self, other)
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        self.program().zip(other.program()).is_some_and(|(own, other)| own != other)
    }

    fn is_exact(&self) -> bool {
        self.is_any()
    }

    fn is_everything(&self) -> bool {
        self.is_any()
    }

    fn examples(&self) -> Vec<String> {
        self.commands()
    }
}
