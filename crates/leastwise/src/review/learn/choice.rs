//! Picks, for each need, the most general pattern that the evidence bears out.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use leastwise_core::Verb;
use leastwise_core::text::quote;

use super::need::{Need, Rung};
use super::{Count, Grant};

const EXAMPLES: usize = 3;

pub(super) struct Chooser {
    pub broad: bool,
    /// Patterns that would allow something that was rejected or is unanswered.
    pub banned: HashSet<(Verb, String)>,
    /// Patterns that the policy format does not take.
    pub invalid: HashSet<(Verb, String)>,
}

/// By the verb's place in a policy, then by pattern.
pub(super) type Chosen<'a> = BTreeMap<(u8, &'a str), Choice<'a>>;

pub(super) struct Choice<'a> {
    pub verb: Verb,
    pub rung: &'a Rung,
    /// By the place of each sample.
    calls: BTreeMap<usize, Count>,
    keys: BTreeSet<&'a str>,
}

impl Chooser {
    /// Each need comes with its sample's place and count.
    pub fn choose<'a>(&self, needs: &[(usize, Count, &'a Need)]) -> Chosen<'a> {
        let mut branches = HashMap::<_, HashSet<&str>>::new();
        for (_, _, need) in needs {
            for rung in &need.ladder {
                branches.entry((need.verb, &rung.pattern)).or_default().insert(&rung.branch);
            }
        }
        let mut picked = HashMap::<_, &Rung>::new();
        for (_, _, need) in needs {
            let is_borne_out = |rung: &&Rung| {
                branches
                    .get(&(need.verb, &rung.pattern))
                    .is_some_and(|all| all.len() >= rung.quorum)
            };
            if let Some(rung) = self.open_rungs(need).find(is_borne_out) {
                let known = picked.entry((need.verb, &rung.pattern)).or_insert(rung);
                // Of two rungs with one pattern, the warning must not be lost.
                *known = if known.warning.is_none() { rung } else { known };
            }
        }
        // A pattern that another need has earned may cover this one too.
        let mut chosen = Chosen::new();
        for (place, count, need) in needs {
            let earned = |rung: &'a Rung| picked.get(&(need.verb, &rung.pattern)).copied();
            let Some(rung) = need.ladder.iter().find_map(earned) else { continue };
            let choice = chosen.entry((need.verb as u8, &rung.pattern)).or_insert_with(|| Choice {
                verb: need.verb,
                rung,
                calls: BTreeMap::new(),
                keys: BTreeSet::new(),
            });
            choice.calls.insert(*place, *count);
            choice.keys.insert(&need.key);
        }
        chosen
    }

    /// Why nothing can be chosen for a need, if so.
    pub fn obstacle(&self, need: &Need) -> Option<String> {
        if self.open_rungs(need).any(|rung| rung.quorum == 0) {
            return None;
        }
        let is_banned = |rung: &&Rung| self.banned.contains(&(need.verb, rung.pattern.clone()));
        let withheld = need.ladder.iter().find(|rung| rung.is_broad && !self.broad);
        Some(match (need.ladder.iter().find(is_banned), withheld) {
            (Some(_), _) => {
                "any grant for it would also allow a call that was rejected or is unanswered".into()
            }
            (None, Some(Rung { pattern, warning, .. })) => {
                let (verb, warning) = (need.verb.name(), warning.unwrap_or_default());
                format!("it needs {verb} {}, and {warning}; --broad proposes that", quote(pattern))
            }
            (None, None) => need.refusal.into(),
        })
    }

    fn open_rungs<'a>(&self, need: &'a Need) -> impl Iterator<Item = &'a Rung> {
        need.ladder.iter().filter(|rung| {
            let key = (need.verb, rung.pattern.clone());
            (self.broad || !rung.is_broad)
                && !self.banned.contains(&key)
                && !self.invalid.contains(&key)
        })
    }
}

/// What is both read and written becomes one `files` grant.
pub(super) fn grants(chosen: &Chosen) -> Vec<Grant> {
    let mut grants = Vec::new();
    for ((_, pattern), choice) in chosen {
        let (mut calls, mut keys, mut verb) =
            (choice.calls.clone(), choice.keys.clone(), choice.verb.name());
        if choice.verb == Verb::Write && chosen.contains_key(&(Verb::Read as u8, *pattern)) {
            continue;
        }
        if let Some(written) =
            chosen.get(&(Verb::Write as u8, *pattern)).filter(|_| choice.verb == Verb::Read)
        {
            calls.extend(&written.calls);
            keys.extend(&written.keys);
            verb = "files";
        }
        let mut count = Count::default();
        calls.into_values().for_each(|one| count.add(one));
        grants.push(Grant {
            verb,
            pattern: choice.rung.pattern.clone(),
            except: choice.rung.except.clone(),
            count,
            distinct: keys.len(),
            examples: keys.into_iter().take(EXAMPLES).map(Into::into).collect(),
            warning: choice.rung.warning.map(Into::into),
        });
    }
    grants.sort_by_key(|grant| grant.verb != "files");
    grants
}
