//! One list of rules, indexed so that its length hardly matters.

use std::collections::HashMap;

use leastwise_shell::Breadth;

use super::{Pattern, Scene};
use crate::decision::Origin;

/// Up to here, trying every rule is quicker than hashing.
const SHORT_LIST: usize = 8;
const SAMPLES: usize = 8;

/// What a decision can say about a rule.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub origin: Origin,
    /// The pattern as written.
    pub text: String,
    pub reason: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Rule<P> {
    pub pattern: P,
    pub except: Vec<P>,
    pub label: Label,
}

#[derive(Clone)]
pub(crate) struct RuleList<P> {
    rules: Vec<Rule<P>>,
    keyed: HashMap<String, Vec<usize>>,
    unkeyed: Vec<usize>,
    samples: Vec<String>,
}

impl<P: Pattern> RuleList<P> {
    pub fn push(&mut self, rule: Rule<P>) {
        match rule.pattern.key() {
            Some(key) => self.keyed.entry(key).or_default().push(self.rules.len()),
            None => self.unkeyed.push(self.rules.len()),
        }
        if !self.samples.contains(&rule.label.text) {
            match self.samples.len() {
                ..SAMPLES => self.samples.push(rule.label.text.clone()),
                SAMPLES => self.samples.push("…".into()),
                _ => {}
            }
        }
        self.rules.push(rule);
    }

    pub fn rules(&self) -> &[Rule<P>] {
        &self.rules
    }

    /// The first few patterns, to tell an agent what it may do.
    pub fn samples(&self) -> &[String] {
        &self.samples
    }

    /// A rule that matches.
    pub fn find(&self, target: &P::Target, breadth: Breadth, scene: Scene) -> Option<&Label> {
        let matching = |rule: &&Rule<P>| rule.matches(target, breadth, scene);
        if self.rules.len() <= SHORT_LIST {
            return self.rules.iter().find(matching).map(|rule| &rule.label);
        }
        let among = |indexes: &Vec<usize>| {
            indexes.iter().filter_map(|index| self.rules.get(*index)).find(matching)
        };
        let mut found = None;
        P::keys(target, &mut |key| found = found.or_else(|| among(self.keyed.get(key)?)));
        found.or_else(|| among(&self.unkeyed)).map(|rule| &rule.label)
    }
}

impl<P: Pattern> Rule<P> {
    pub fn matches(&self, target: &P::Target, breadth: Breadth, scene: Scene) -> bool {
        // An exception to a restriction grants, and an exception to a grant restricts.
        let opposite = match breadth {
            Breadth::Narrow => Breadth::Broad,
            Breadth::Broad => Breadth::Narrow,
        };
        self.pattern.matches(target, breadth, scene)
            && !self.except.iter().any(|except| except.matches(target, opposite, scene))
    }
}

impl<P> Default for RuleList<P> {
    fn default() -> Self {
        Self { rules: Vec::new(), keyed: HashMap::new(), unkeyed: Vec::new(), samples: Vec::new() }
    }
}
