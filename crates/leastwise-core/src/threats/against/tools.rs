//! New tools and profiles, and what a tool no longer demands.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::rules::Level;
use super::{Finding, Pair, Scope, args};
use crate::budget::{Amount, Budget};
use crate::policy::{Tool, ToolView};
use crate::rules::{Rules, glob_covers};
use crate::threats::answers::{code, rate};
use crate::threats::probe::Aim;
use crate::threats::subject::{declared, is_in, profiles};
use crate::threats::{Line, listed};
use crate::{Policy, Verdict};

/// Past this, names that two globs share are not looked for, and a changed glob counts as wider.
const MAX_GLOBS: usize = 100;

pub(super) fn compare(pair: Pair) -> Vec<Finding> {
    let Pair { old, new, .. } = pair;
    let mut findings = Vec::new();
    if new.otherwise < old.otherwise {
        let text = "What no rule covers is now put to a person, where it was denied (`otherwise`)";
        findings.push(Scope::default().finds(Line::new(text), unlisted()));
    }
    findings.extend(profile_changes(pair));
    let servers: Vec<Option<&str>> = std::iter::once(None)
        .chain(new.servers().iter().map(|server| Some(server.name.as_str())))
        .collect();
    let names = names(pair);
    for (name, server) in
        names.iter().flat_map(|name| servers.iter().map(move |server| (name, *server)))
    {
        let (before, after) = (old.tool(server, name), new.tool(server, name));
        let is_idle = match after.is_declared {
            // A call that names no server is judged as that of the server that has the tool.
            true => server.is_none() && after.server.is_some() && runs_alike(&before, &after),
            false => {
                new.otherwise == Verdict::Deny || !before.is_declared && before.entries.is_empty()
            }
        };
        if !is_idle && is_offered(new, name) {
            findings.extend(tool_changes(pair, &before, &after));
        }
    }
    findings.extend(rule_changes(pair));
    if old.tool_globs.len().max(new.tool_globs.len()) > MAX_GLOBS && old.hash() != new.hash() {
        findings.push(
            Line::new(format!(
                "Tools cannot be compared where more than {MAX_GLOBS} of their names are globs"
            ))
            .into(),
        );
    }
    findings
}

fn unlisted() -> Vec<Aim> {
    vec![Aim::Argument(vec!["undeclared".into()], "x".into())]
}

fn runs_alike(before: &ToolView, after: &ToolView) -> bool {
    !before.is_declared || before.runner() == after.runner()
}

/// Whether any profile has a tool that `name` could stand for.
fn is_offered(policy: &Policy, name: &str) -> bool {
    name.contains(['*', '?'])
        || profiles(policy).into_iter().any(|profile| is_in(policy, profile, name))
}

/// Each name and glob of either policy, and for two globs that overlap, one that both cover.
fn names(pair: Pair) -> BTreeSet<String> {
    let both = [pair.old, pair.new];
    let mut names: BTreeSet<String> =
        both.into_iter().flat_map(declared).map(|(name, _)| name).collect();
    let globs = || {
        both.into_iter().flat_map(|one| one.tool_globs.iter().take(MAX_GLOBS)).map(|(glob, _)| glob)
    };
    for (one, other) in globs().flat_map(|one| globs().map(move |other| (one, other))) {
        let shared = one.pattern().replacen('*', &other.pattern(), 1);
        if !glob_covers(one, other) && !glob_covers(other, one) && other.matches(&shared) {
            names.insert(shared);
        }
    }
    names
}

fn profile_changes(Pair { old, new, .. }: Pair) -> Vec<Finding> {
    if old.profiles.is_empty() {
        return Vec::new();
    }
    if new.profiles.is_empty() {
        let line = Line::new("There are no profiles any more, so every caller has every tool");
        return vec![Scope::default().finds(line, vec![Aim::Any])];
    }
    let mut findings = Vec::new();
    for (name, profile) in &new.profiles {
        let scope = Scope { profile: Some(name.clone()), ..Scope::default() };
        let Some(before) = old.profiles.get(name) else {
            let tools = listed(profile.tools.iter().map(|tool| code(&tool.pattern())));
            let line = Line::new(format!("There is a new profile, `{name}`, with {tools}"));
            findings.extend(
                (!tools.is_empty())
                    .then(|| scope.finds(line.at([&profile.origin]), vec![Aim::Any])),
            );
            continue;
        };
        let is_new = |pattern: &&WildMatch| {
            let gains = |tool: &String| pattern.matches(tool) && !is_in(old, Some(name), tool);
            let has_unnamed = !new.tool_globs.is_empty() || new.otherwise != Verdict::Deny;
            !before.tools.iter().any(|had| glob_covers(had, pattern))
                && (has_unnamed || new.tools.keys().any(gains))
        };
        for tool in profile.tools.iter().filter(is_new).map(WildMatch::pattern) {
            let line =
                Line::new(format!("The profile `{name}` now has `{tool}`")).at([&profile.origin]);
            findings.push(Scope { tool: Some(tool), ..scope.clone() }.finds(line, vec![Aim::Any]));
        }
    }
    findings
}

fn tool_changes(pair: Pair, before: &ToolView, after: &ToolView) -> Vec<Finding> {
    let (name, server) = (after.name, after.server.map(|server| server.name.as_str()));
    let scope = Scope::of_tool(server, name);
    let cite = |text: String| Line::new(text).at(after.entries.iter().map(|entry| &entry.origin));
    let confirms = |tool: &ToolView| {
        !tool.is_declared || tool.entries.iter().any(|entry| entry.confirm.is_some())
    };
    if after.is_declared
        && !before.is_declared
        && (pair.old.otherwise == Verdict::Deny || !confirms(after))
    {
        if pair.new.layers.host.is_some() {
            // It adds to a built-in tool, or else is reported without the host.
            return Vec::new();
        }
        let source = server.map(|server| format!(" of the server `{server}`")).unwrap_or_default();
        let asks = if confirms(after) { ", which asks each time" } else { "" };
        return vec![
            scope.finds(
                cite(format!("There is a new tool, `{name}`{source}{asks}")),
                vec![Aim::Any],
            ),
        ];
    }
    let mut findings = Vec::new();
    let mut find =
        |text: String, aims| findings.push(scope.finds(cite(format!("`{name}` {text}")), aims));
    if after.is_declared && !runs_alike(before, after) {
        find("is now run by something else".into(), Vec::new());
    }
    if confirms(before) && !confirms(after) {
        find("no longer needs a person's confirmation".into(), vec![Aim::Any]);
    }
    let keeps = |test: &dyn Fn(&Tool) -> bool| after.entries.iter().any(|entry| test(entry));
    for entry in &before.entries {
        for lost in entry.scopes.iter().filter(|scope| !keeps(&|now| now.scopes.contains(scope))) {
            find(
                format!("no longer needs the scope `{lost}`"),
                vec![Aim::WithoutScope(lost.clone())],
            );
        }
        if let Some(lost) =
            entry.approver.as_ref().filter(|_| !keeps(&|now| now.approver == entry.approver))
        {
            find(format!("can now be approved by someone without `{lost}`"), Vec::new());
        }
        for lost in entry.budgets.iter().filter(|budget| !keeps(&|now| holds(&now.budgets, budget)))
        {
            find(format!("is no longer limited to {} calls", rate(lost)), Vec::new());
        }
        if entry.uses.iter().any(|template| !keeps(&|now| now.uses.contains(template))) {
            find("is no longer judged by the same `use` name".into(), vec![Aim::Any]);
        }
        for lost in entry.returns.iter().filter(|rows| !keeps(&|now| now.returns.contains(rows))) {
            find(format!("can now return another owner's {}", lost.record), Vec::new());
        }
        if entry.route.is_some() && after.is_declared && !keeps(&|now| now.route == entry.route) {
            find("now makes another HTTP request".into(), Vec::new());
        }
    }
    findings.extend(args::compare(before, after, &scope, pair.new.otherwise, confirms(after)));
    if pair.old.engine_settings().is_some() {
        findings.extend(args::reshaped(before, after).into_iter().map(Finding::from));
    }
    findings
}

/// Whether whatever keeps to `budgets` also keeps to `old`.
pub(super) fn holds(budgets: &[Budget], old: &Budget) -> bool {
    budgets.iter().any(|new| {
        let windows = old
            .window
            .as_secs()
            .unsigned_abs()
            .div_ceil(new.window.as_secs().unsigned_abs().max(1));
        (0..windows).fold(Amount::default(), |sum, _| sum.plus(new.limit)) <= old.limit
    })
}

/// The rules of each tool's own entry.
fn rule_changes(pair: Pair) -> Vec<Finding> {
    fn entries(policy: &Policy) -> Vec<(String, &Tool)> {
        let exact = policy.tools.iter().map(|(name, tool)| (name.clone(), tool));
        let mut all: Vec<_> = exact
            .chain(policy.tool_globs.iter().map(|(glob, tool)| (glob.pattern(), tool)))
            .collect();
        all.sort_by(|(a, _), (b, _)| a.cmp(b));
        all
    }
    let (none, now) = (Rules::default(), entries(pair.new));
    let mut findings = Vec::new();
    for (name, tool) in entries(pair.old) {
        let same = now.iter().find(|(other, same)| *other == name && same.server == tool.server);
        let glob = WildMatch::new(&name);
        let is_still_callable = pair.new.otherwise != Verdict::Deny
            || now.iter().any(|(other, _)| glob.matches(other))
            || pair
                .new
                .tool_globs
                .iter()
                .any(|(other, _)| name.contains(['*', '?']) || other.matches(&name));
        let Some(old) = tool.rules.as_deref().filter(|_| is_still_callable) else { continue };
        let new = same.and_then(|(_, same)| same.rules.as_deref()).unwrap_or(&none);
        let (scope, owner) = (Scope::of_tool(tool.server.as_deref(), &name), Some(code(&name)));
        findings.extend(Level { pair, old, new, scope, owner }.compare());
    }
    findings
}
