//! One list of rules, indexed so that its length hardly matters.

use std::collections::HashMap;
use std::sync::OnceLock;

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
    /// These wait for their first use, as a hook consults few of the lists.
    index: OnceLock<Box<Index>>,
    samples: OnceLock<Box<[String]>>,
}

#[derive(Clone, Default)]
struct Index {
    keyed: HashMap<String, Vec<usize>>,
    unkeyed: Vec<usize>,
}

impl<P: Pattern> RuleList<P> {
    pub fn extend(&mut self, rules: impl IntoIterator<Item = Rule<P>>) {
        self.rules.extend(rules);
        (self.index, self.samples) = Default::default();
    }

    pub fn rules(&self) -> &[Rule<P>] {
        &self.rules
    }

    /// The first few patterns, to tell an agent what it may do.
    pub fn samples(&self) -> &[String] {
        self.samples.get_or_init(|| {
            let mut samples = Vec::new();
            for Rule { label, .. } in &self.rules {
                match samples.len() {
                    _ if samples.contains(&label.text) => {}
                    ..SAMPLES => samples.push(label.text.clone()),
                    _ => return [samples, vec!["…".into()]].concat().into(),
                }
            }
            samples.into()
        })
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
        let (Index { keyed, unkeyed }, mut found) = (self.index(), None);
        P::keys(target, &mut |key| found = found.or_else(|| among(keyed.get(key)?)));
        found.or_else(|| among(unkeyed)).map(|rule| &rule.label)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Box::<Index>::default();
            index.keyed.reserve(self.rules.len());
            for (place, rule) in self.rules.iter().enumerate() {
                match rule.pattern.key() {
                    Some(key) => index.keyed.entry(key).or_default().push(place),
                    None => index.unkeyed.push(place),
                }
            }
            index
        })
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
        Self { rules: Vec::new(), index: OnceLock::new(), samples: OnceLock::new() }
    }
}
