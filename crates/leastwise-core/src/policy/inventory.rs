//! Every rule and tool that a policy's own file states.

use std::collections::HashMap;
use std::path::Path;

use leastwise_shell::Programs;
use serde::Serialize;

use super::{Policy, Record, Tool};
use crate::Verdict;
use crate::decision::Origin;
use crate::rules::{Lists, Pattern, Rules};

/// Tells one pattern from the others on its line. A tool's entry has no text.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct RuleId {
    pub origin: Origin,
    pub text: String,
}

/// One pattern, or one tool's entry.
#[derive(Clone, Debug, Serialize)]
pub struct Stated {
    /// Declaring a tool counts as an `allow`.
    pub decision: Verdict,
    /// Its key in the table, or `tool`.
    pub verb: &'static str,
    pub pattern: String,
    /// `file:line`, or `builtin`.
    pub rule: Origin,
    #[serde(skip)]
    pub id: RuleId,
}

impl Policy {
    /// In the order of the file. What a pack brings is left out.
    pub fn stated(&self) -> Vec<Stated> {
        let exact = self.tools.iter().map(|(name, tool)| (name.clone(), tool));
        let globs = self.tool_globs.iter().map(|(glob, tool)| (glob.pattern(), tool));
        let tools: Vec<(String, &Tool)> = exact.chain(globs).collect();
        let levels = std::iter::once(&self.rules)
            .chain(self.profiles.values().map(|profile| &profile.rules))
            .chain(self.servers.iter().map(|server| &*server.rules))
            .chain(tools.iter().filter_map(|(_, tool)| tool.rules.as_deref()));
        let mut stated: Vec<Stated> = levels.flat_map(patterns).collect();
        stated.extend(tools.into_iter().map(|(pattern, tool)| Stated {
            decision: Verdict::Allow,
            verb: "tool",
            pattern,
            rule: if tool.builtin.is_some() { "builtin".into() } else { tool.origin.clone() },
            id: RuleId { origin: tool.origin.clone(), text: String::new() },
        }));
        stated.retain(|one| !one.rule.starts_with("pack "));
        stated.sort_by_cached_key(|one| {
            let line = one.rule.rsplit(':').next().and_then(|line| line.parse::<usize>().ok());
            (line, (one.verb == "tool").then(|| one.pattern.clone()))
        });
        stated
    }

    pub fn declares(&self, server: Option<&str>, tool: &str) -> bool {
        self.tool(server, tool).is_declared
    }

    pub fn file(&self) -> &Path {
        &self.places.policy
    }

    pub fn programs(&self) -> &Programs {
        &self.programs
    }
}

impl Record {
    /// Whether an owner that was found for one of them holds for the other.
    pub fn has_fields_of(&self, other: &Self) -> bool {
        (&self.tenant, &self.user) == (&other.tenant, &other.user)
    }
}

fn patterns(rules: &Rules) -> Vec<Stated> {
    let mut found = Patterns::default();
    found.add("read", &rules.read);
    found.add("write", &rules.write);
    found.add("delete", &rules.delete);
    found.add("run", &rules.run);
    found.add("push", &rules.push);
    found.add("env", &rules.env);
    found.add("email", &rules.email);
    found.add("fetch", &rules.fetch);
    found.add("query", &rules.query);
    found.add("modify", &rules.modify);
    found.add("use", &rules.uses);
    found.add("text", &rules.text);
    found.stated
}

/// A group, a path through a link and a `files` pattern are each loaded as several rules.
#[derive(Default)]
struct Patterns {
    stated: Vec<Stated>,
    places: HashMap<RuleId, usize>,
}

impl Patterns {
    fn add<P: Pattern>(&mut self, verb: &'static str, lists: &Lists<P>) {
        let allow = lists.allow.iter().map(|list| (Verdict::Allow, list));
        for (decision, list) in
            allow.chain([(Verdict::Ask, &lists.ask), (Verdict::Deny, &lists.deny)])
        {
            for label in list.rules().iter().map(|rule| &rule.label) {
                let id = RuleId { origin: label.origin.clone(), text: label.text.clone() };
                let place = *self.places.entry(id.clone()).or_insert(self.stated.len());
                match self.stated.get_mut(place) {
                    Some(known) if (known.verb, verb) == ("read", "write") => known.verb = "files",
                    Some(_) => {}
                    None => {
                        let (pattern, rule) = (id.text.clone(), id.origin.clone());
                        self.stated.push(Stated { decision, verb, pattern, rule, id });
                    }
                }
            }
        }
    }
}
