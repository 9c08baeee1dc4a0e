//! What one level of `allow`, `ask` and `deny` tables newly lets through.

use leastwise_shell::Breadth;

use super::settings::document;
use super::{Finding, Pair, Scope};
use crate::policy::Server;
use crate::rules::{Extent, Lists, PathPattern, Pick, Rule, Rules, SAMPLE};
use crate::threats::Line;
use crate::threats::probe::Aim;
use crate::threats::reach::doing;
use crate::{Policy, Verb, Verdict};

/// The top level, a profile, a server or a tool, in both policies.
pub(super) struct Level<'a> {
    pub pair: Pair<'a>,
    pub old: &'a Rules,
    pub new: &'a Rules,
    pub scope: Scope,
    /// Who is granted: `The profile x`. `None` for the top level.
    pub owner: Option<String>,
}

/// The levels that every front door has alike.
pub(super) fn shared(pair: Pair) -> Vec<Finding> {
    let Pair { old, new, may_narrow } = pair;
    let mut levels = vec![Level {
        pair,
        old: &old.rules,
        new: &new.rules,
        scope: Scope::default(),
        owner: None,
    }];
    for (name, profile) in &new.profiles {
        let Some(before) = old.profiles.get(name) else { continue };
        let scope = Scope { profile: Some(name.clone()), ..Scope::default() };
        let owner = Some(format!("The profile `{name}`"));
        levels.push(Level { pair, old: &before.rules, new: &profile.rules, scope, owner });
    }
    for server in servers(new) {
        let Some(before) = servers(old).find(|before| before.name == server.name) else { continue };
        let scope = Scope { server: Some(server.name.clone()), ..Scope::default() };
        let owner = Some(format!("The server `{}`", server.name));
        levels.push(Level { pair, old: &before.rules, new: &server.rules, scope, owner });
    }
    let mut findings: Vec<Finding> = levels.iter().flat_map(Level::compare).collect();
    let has_otherwise = |policy| document(policy).top().get("otherwise").is_some();
    if may_narrow && has_otherwise(old) && !has_otherwise(new) {
        let text = "As a project's file, it no longer denies what the user's policy asks about";
        findings.push(Line::new(format!("{text} (`otherwise`)")).into());
    }
    findings.extend(sandbox("read", &old.sandbox.read, &new.sandbox.read));
    findings.extend(sandbox("write", &old.sandbox.write, &new.sandbox.write));
    findings.extend(sandbox("fetch", &old.sandbox.fetch, &new.sandbox.fetch));
    for (group, writes) in &new.sandbox.groups {
        if !old.sandbox.groups.iter().any(|(had, wrote)| had.name == group.name && wrote >= writes)
        {
            let verb = if *writes { "write the caches of" } else { "read" };
            findings.push(
                Line::new(format!("Sandboxed programs can now {verb} `{}`", group.name)).into(),
            );
        }
    }
    findings
}

pub(super) fn servers(policy: &Policy) -> impl Iterator<Item = &Server> {
    policy.servers().iter().chain(policy.standalone_servers())
}

fn allows<P: Extent>(lists: &Lists<P>) -> &[Rule<P>] {
    lists.allow.as_ref().map_or(&[], |list| list.rules())
}

fn sandbox<P: Extent>(verb: &str, old: &Lists<P>, new: &Lists<P>) -> Vec<Finding> {
    let is_new = |rule: &&Rule<P>| !allows(old).iter().any(|had| had.covers(rule, Breadth::Narrow));
    let line = |rule: &Rule<P>| {
        Line::new(format!("Sandboxed programs can now {verb} `{}`", rule.label.text))
            .at([&rule.label.origin])
    };
    allows(new).iter().filter(is_new).map(|rule| line(rule).into()).collect()
}

impl Level<'_> {
    pub fn compare(&self) -> Vec<Finding> {
        let (sandbox, root) = (&self.pair.new.sandbox, self.pair.new.root());
        // Outside the root, the sandbox shows system folders that no rule names.
        let is_unnamed = |path: &PathPattern| {
            let mut shown = allows(&sandbox.read).iter().chain(allows(&sandbox.write));
            path.base().starts_with(root) && shown.all(|rule| rule.pattern.is_apart_from(path))
        };
        let is_unproxied =
            |host: &_| allows(&sandbox.fetch).iter().all(|rule| rule.pattern.is_apart_from(host));
        let compared = [
            self.verb(Some(Verb::Read), |rules| &rules.read, &is_unnamed),
            self.verb(Some(Verb::Write), |rules| &rules.write, &is_unnamed),
            self.verb(None, |rules| &rules.delete, &|_| false),
            // A wrapper needs no rule to allow it.
            self.verb(Some(Verb::Run), |rules| &rules.run, &|_| false),
            self.verb(Some(Verb::Push), |rules| &rules.push, &|_| true),
            self.verb(Some(Verb::Env), |rules| &rules.env, &|_| true),
            self.verb(Some(Verb::Email), |rules| &rules.email, &|_| true),
            self.verb(Some(Verb::Fetch), |rules| &rules.fetch, &is_unproxied),
            self.verb(Some(Verb::Query), |rules| &rules.query, &|_| true),
            self.verb(Some(Verb::Modify), |rules| &rules.modify, &|_| true),
            self.verb(Some(Verb::Use), |rules| &rules.uses, &|_| true),
            self.verb(Some(Verb::Text), |rules| &rules.text, &|_| false),
        ];
        compared.into_iter().flatten().collect()
    }

    /// `verb` is `None` for `delete`. `needs_allow` says whether only an `allow` rule can grant a pattern.
    fn verb<P: Extent>(
        &self,
        verb: Option<Verb>,
        pick: Pick<P>,
        needs_allow: &dyn Fn(&P) -> bool,
    ) -> Vec<Finding> {
        let (old, new, top) = (pick(self.old), pick(self.new), pick(&self.pair.new.rules));
        let owner = self.owner.as_deref().unwrap_or("The agent");
        let doing = verb.map_or("delete whole folders in", doing);
        let mut findings = Vec::new();
        let mut find = |rule: &Rule<P>, text: String, widens: bool| {
            let line = Line::new(format!("{owner} {text}")).at([&rule.label.origin]);
            findings.push(Finding {
                widens,
                ..self.scope.finds(line, aims(verb, rule, [old, new], top))
            });
        };
        let meets = |rule: &Rule<P>, others: &[Rule<P>]| {
            others.iter().any(|other| !other.pattern.is_apart_from(&rule.pattern))
        };
        let is_denied = |rule: &Rule<P>| {
            new.deny.rules().iter().chain(top.deny.rules()).any(|deny| deny.overrules(rule))
        };
        // A lower level grants only what the top does.
        let is_live = |rule: &&Rule<P>| {
            meets(rule, allows(top)) || meets(rule, top.ask.rules()) || !needs_allow(&rule.pattern)
        };
        let was_allowed =
            |rule: &Rule<P>| allows(old).iter().any(|had| had.covers(rule, Breadth::Narrow));
        let had_list = self.owner.is_none() || old.allow.is_some();
        let inherits = self.owner.is_some() && new.allow.is_none();

        let granted = if inherits { allows(top) } else { allows(new) };
        let mut gained = Vec::new();
        for rule in granted.iter().filter(is_live).filter(|_| had_list) {
            if !was_allowed(rule)
                && !is_denied(rule)
                && !new.ask.rules().iter().any(|ask| ask.overrules(rule))
            {
                let more = if twin(rule, allows(old)).is_some() { "more of " } else { "" };
                find(rule, format!("can now {doing} {more}`{}`", rule.label.text), true);
                gained.push(&rule.label.text);
            }
        }

        // With `[flow]`, a rule with no wildcard also vouches for its target.
        let is_target = matches!(verb, Some(Verb::Email | Verb::Fetch | Verb::Push | Verb::Use));
        for rule in allows(new).iter().filter(|_| is_target && self.pair.old.flow().is_some()) {
            let is_unreported = !had_list || was_allowed(rule) || !is_live(&rule);
            if is_unreported && !rule.label.text.contains('*') && twin(rule, allows(old)).is_none()
            {
                find(
                    rule,
                    format!("can now {doing} `{}` though the user never named it", rule.label.text),
                    true,
                );
            }
        }

        // Where the rest is denied, an `ask` rule opens what it names.
        let can_open = had_list
            && self.pair.old.otherwise == Verdict::Deny
            && verb.is_some_and(|verb| verb != Verb::Text);
        let opened = new.ask.rules().iter().chain(top.ask.rules().iter().filter(|_| inherits));
        for rule in opened.filter(is_live).filter(|_| can_open) {
            if old.ask.covers(rule, P::ASK_OPENS)
                || new.deny.covers(rule, Breadth::Broad)
                || top.deny.covers(rule, Breadth::Broad)
            {
                continue;
            }
            let is_within = |had: &Rule<P>| {
                let is_exact = P::ASK_OPENS == Breadth::Narrow
                    || (had.except.is_empty()
                        && (rule.pattern.is_exact() || had.pattern.is_exact()));
                is_exact && had.covers(rule, Breadth::Narrow)
            };
            let text = &rule.label.text;
            if !was_allowed(rule) {
                find(
                    rule,
                    format!("can now ask to {doing} `{text}`, which was denied outright"),
                    true,
                );
            } else if !allows(old).iter().any(is_within) {
                find(
                    rule,
                    format!(
                        "must now ask to {doing} `{text}`, and so can also ask for other spellings of it, which were denied"
                    ),
                    false,
                );
            }
        }

        let is_restricted = |rule: &Rule<P>, asks: bool| {
            [new, top].iter().any(|lists| {
                lists.deny.covers(rule, Breadth::Broad)
                    || (asks && lists.ask.covers(rule, Breadth::Broad))
            })
        };
        // A rule that moved from `ask` to `allow` is one change.
        let dropped = old.ask.rules().iter().filter(|rule| !gained.contains(&&rule.label.text));
        for rule in dropped.filter(|rule| !is_restricted(rule, true)) {
            if self.pair.may_narrow || meets(rule, allows(top)) || !needs_allow(&rule.pattern) {
                let now = twin(rule, new.ask.rules());
                let part = if now.is_some() { "some of " } else { "" };
                find(
                    now.unwrap_or(rule),
                    format!("no longer has to ask to {doing} {part}`{}`", rule.label.text),
                    true,
                );
            }
        }
        // What nothing grants stays denied. But some variables need no rule, and a denied path or
        // host may be another spelling of any that is granted.
        let stays_denied = |rule: &Rule<P>| {
            let is_ungranted = match verb {
                Some(Verb::Email | Verb::Push) => !is_live(&rule),
                Some(Verb::Env) => false,
                _ => !is_live(&rule) && allows(top).is_empty() && top.ask.rules().is_empty(),
            };
            is_ungranted && self.pair.new.otherwise == Verdict::Deny && !self.pair.may_narrow
        };
        let lifted = old.deny.rules().iter().filter(|rule| !is_restricted(rule, false));
        for rule in lifted.filter(|rule| !stays_denied(rule)) {
            let now = twin(rule, new.deny.rules());
            let part = if now.is_some() { "some of " } else { "" };
            find(
                now.unwrap_or(rule),
                format!("is no longer forbidden to {doing} {part}`{}`", rule.label.text),
                true,
            );
        }
        if self.pair.may_narrow && old.allow.is_some() && new.allow.is_none() {
            let text = format!("{owner} may {doing} whatever the user's policy grants");
            findings.push(Line::new(format!("{text}, if this is a project's file")).into());
        }
        findings
    }
}

/// A rule with the same pattern, which differs in its exceptions.
fn twin<'a, P>(rule: &Rule<P>, among: &'a [Rule<P>]) -> Option<&'a Rule<P>> {
    among.iter().find(|other| other.label.text == rule.label.text)
}

/// Targets that a change to `rule` is likely to affect.
fn aims<P: Extent>(
    verb: Option<Verb>,
    rule: &Rule<P>,
    lists: [&Lists<P>; 2],
    top: &Lists<P>,
) -> Vec<Aim> {
    let all =
        lists.into_iter().flat_map(|lists| [allows(lists), lists.ask.rules(), lists.deny.rules()]);
    let exceptions = all.filter_map(|rules| twin(rule, rules)).flat_map(|same| &same.except);
    let inside = allows(top).iter().map(|grant| &grant.pattern);
    let inside = inside.filter(|grant| rule.pattern.covers(grant, Breadth::Broad));
    let mut targets: Vec<String> =
        exceptions.chain([&rule.pattern]).chain(inside).flat_map(P::examples).take(40).collect();
    if verb == Some(Verb::Run) {
        targets.extend(targets.first().map(|command| format!("./{command}")));
    }
    if rule.label.text.starts_with("**/") {
        // It matches anywhere, so try it where something is allowed.
        let examples: Vec<String> =
            allows(top).iter().take(4).flat_map(|grant| grant.pattern.examples()).collect();
        let file = format!("/{SAMPLE}.txt");
        let folders = examples.iter().filter_map(|path| path.strip_suffix(&file));
        let placed: Vec<String> = folders
            .flat_map(|folder| targets.iter().map(move |path| format!("{folder}{path}")))
            .collect();
        targets = [placed, targets].concat();
    }
    targets
        .into_iter()
        .map(|target| verb.map_or(Aim::Delete(target.clone()), |verb| Aim::Effect(verb, target)))
        .collect()
}
