//! The patterns of `run` rules, which the shell crate reads and matches.

use leastwise_shell::{Breadth, Invocation, RunPattern};

use super::{Pattern, Scene};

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
