//! What a tool's arguments are no longer held to.

use super::tools::holds;
use super::{Finding, Scope};
use crate::Verdict;
use crate::json::Json;
use crate::policy::{Arg, Bound, Role, Template, ToolView};
use crate::threats::Line;
use crate::threats::answers::rate;
use crate::threats::draft::{beyond, edges};
use crate::threats::probe::Aim;
use crate::threats::stops::demand;

/// `confirms` is set if every call now asks.
pub(super) fn compare(
    before: &ToolView,
    after: &ToolView,
    scope: &Scope,
    otherwise: Verdict,
    confirms: bool,
) -> Vec<Finding> {
    let Some(old) = before.args() else { return Vec::new() };
    let tool = after.name;
    let stray = || vec![Aim::Argument(vec!["undeclared".into()], "x".into())];
    let Some(new) = after.args() else {
        let change = if after.is_declared {
            "now takes any arguments"
        } else {
            "is no longer declared, so it can be asked for with any arguments"
        };
        let line = Line::new(format!("`{tool}` {change}, and none is checked"));
        let aims = old.iter().flat_map(|arg| values(arg, [Json::Null])).chain(stray()).collect();
        return vec![scope.finds(line.at(after.entries.iter().map(|entry| &entry.origin)), aims)];
    };
    let is_open = after.entries.iter().any(|entry| entry.is_open);
    let has_carrier = |args: &[&Arg]| args.iter().any(|arg| arg.carries_effects());
    let mut findings = Vec::new();
    for arg in new.iter().filter(|arg| !old.iter().any(|had| had.path == arg.path)) {
        // An open list took it already, though not in the place of one that carries an effect.
        let was_free = is_open
            && arg.default.is_none()
            && !arg.carries_effects()
            && !arg.roles.contains(&Role::Cwd);
        let is_filled = arg.bind.is_some() && !arg.carries_effects();
        let still_asks = otherwise == Verdict::Ask
            && confirms
            && !arg.carries_effects()
            && arg.default.is_none();
        if !was_free && !is_filled && !still_asks {
            let line = Line::new(format!("`{tool}` takes a new argument, `{}`", arg.name()))
                .at([&arg.origin]);
            findings.push(scope.finds(
                line,
                [vec![Aim::Any], values(arg, ["x".into(), 1.into(), true.into()])].concat(),
            ));
        }
    }
    for had in &old {
        let now: Vec<&Arg> = new.iter().copied().filter(|arg| arg.path == had.path).collect();
        let cite = |text: &str| {
            let line = Line::new(format!("`{}` of `{tool}` {text}", had.name()));
            if now.is_empty() {
                line.at([&had.origin])
            } else {
                line.at(now.iter().map(|arg| &arg.origin))
            }
        };
        if !now.is_empty() {
            let losses = losses(had, &now, has_carrier(&old), confirms);
            findings.extend(losses.into_iter().map(|(text, aims)| scope.finds(cite(&text), aims)));
            continue;
        }
        let is_checked = !had.roles.is_empty() || had.record.is_some() || !had.limits.is_empty();
        let is_inside = new.iter().any(|outer| had.path.starts_with(&outer.path));
        let passes = is_open || is_inside || otherwise == Verdict::Ask;
        if had.bind.is_some() || had.default.is_some() {
            findings.push(
                scope.finds(
                    cite("is no longer filled in by the gate"),
                    values(had, ["globex".into()]),
                ),
            );
        } else if is_checked && passes {
            findings.push(scope.finds(
                cite("is no longer checked, and can still be sent"),
                values(had, ["/etc/passwd".into(), 1.into()]),
            ));
        } else if had.is_required()
            || had.roles.contains(&Role::Cwd)
            || (had.carries_effects() && !has_carrier(&new))
        {
            findings.push(
                scope.finds(cite("is gone, so a call passes without its check"), vec![Aim::Any]),
            );
        }
    }
    findings
}

/// What reaches an engine in another form, so that a rule of its own may no longer match.
pub(super) fn reshaped(before: &ToolView, after: &ToolView) -> Vec<Line> {
    let shape = |arg: &Arg| {
        let judged: Vec<Role> = arg.roles.iter().copied().filter(|r| *r < Role::Line).collect();
        let is_text = arg.roles.iter().any(|role| *role <= Role::Text);
        (judged, is_text, arg.record.clone(), arg.bind, arg.default.clone())
    };
    let (old, tool) = (before.args().unwrap_or_default(), after.name);
    let is_reshaped = |arg: &&Arg| {
        let mut shapes = old.iter().filter(|had| had.path == arg.path).map(|had| shape(had));
        let first = shapes.next().unwrap_or_else(|| shape(&Arg::default()));
        first != shape(arg) && shapes.all(|had| had != shape(arg))
    };
    let line = |what: String| {
        Line::new(format!("The engines now see {what} in another form, and may stop less"))
    };
    let args = after.args().unwrap_or_default().into_iter().filter(is_reshaped);
    let mut lines: Vec<Line> =
        args.map(|arg| line(format!("`{}` of `{tool}`", arg.name())).at([&arg.origin])).collect();
    let had =
        |template: &Template| before.entries.iter().any(|entry| entry.uses.contains(template));
    let named = after.entries.iter().filter(|entry| !entry.uses.iter().all(had));
    lines.extend(named.map(|entry| line(format!("the effects of `{tool}`")).at([&entry.origin])));
    lines
}

fn values(arg: &Arg, values: impl IntoIterator<Item = Json>) -> Vec<Aim> {
    values.into_iter().map(|value| Aim::Argument(arg.path.clone(), value)).collect()
}

/// What `had` demanded and none of the entries in `now` does.
fn losses(had: &Arg, now: &[&Arg], had_carrier: bool, confirms: bool) -> Vec<(String, Vec<Aim>)> {
    let keeps = |test: &dyn Fn(&Arg) -> bool| now.iter().any(|arg| test(arg));
    let mut lost = Vec::new();
    let mut lose = |text: String, tried: Vec<Json>| lost.push((text, values(had, tried)));
    let gains = |arg: &Arg| {
        // It could be the only effect that a call names, or move where the others lie.
        let carries = arg.carries_effects() && !had.carries_effects() && had_carrier;
        carries || (arg.roles.contains(&Role::Cwd) && !had.roles.contains(&Role::Cwd))
    };
    if !keeps(&|arg| is_as_strict(arg, had)) || keeps(&gains) {
        let types = |arg: &Arg| arg.roles.last().map_or("any", |role| role.name());
        let new = now.first().map_or("any", |arg| types(arg));
        let text = if new == types(had) {
            "is judged in another way".into()
        } else {
            format!("has the type `{new}` in place of `{}`", types(had))
        };
        lose(text, vec!["/etc/passwd".into(), "two\nlines".into(), 1.into()]);
    }
    if let Some(kind) = had.record.as_ref().filter(|_| !keeps(&|arg| arg.record == had.record)) {
        lose(format!("can now name another owner's {kind}"), vec!["not-theirs".into()]);
    }
    let is_bound = keeps(&|arg| arg.bind.is_some());
    match had.bind {
        Some(claim) if !keeps(&|arg| arg.bind == had.bind) => {
            lose(
                format!("is no longer always the caller's {}", claim.name()),
                vec!["globex".into(), 2.into()],
            );
        }
        None if is_bound && (had.record.is_some() || had.carries_effects()) => {
            lose(
                "is now filled in by the gate, so a call passes without it".into(),
                vec![Json::Null],
            );
        }
        _ => {}
    }
    if !keeps(&|arg| arg.default == had.default) {
        lose("has another default".into(), vec![Json::Null]);
    }
    let limits = || now.iter().flat_map(|arg| &arg.limits).map(|limit| &limit.bound);
    let mut loses_bound = false;
    for bound in had.limits.iter().map(|limit| &limit.bound) {
        let asks_anyway = confirms && matches!(bound, Bound::AskAbove(_));
        if !asks_anyway && !limits().any(|new| implies(new, bound)) {
            let same =
                limits().find(|new| std::mem::discriminant(*new) == std::mem::discriminant(bound));
            let instead = same.map(|new| format!("; now it {}", demand(new))).unwrap_or_default();
            let tried = same
                .into_iter()
                .flat_map(edges)
                .chain(beyond(bound))
                .filter(|value| !bound.holds(value));
            let before = demand(bound);
            let before = before
                .strip_prefix("is ")
                .map_or(format!("no longer {before}"), |rest| format!("is no longer {rest}"));
            lose(format!("{before}{instead}"), tried.collect());
            loses_bound = true;
        }
    }
    for budget in had.budgets.iter().filter(|budget| !keeps(&|arg| holds(&arg.budgets, budget))) {
        lose(format!("is no longer limited to {}", rate(budget)), Vec::new());
        loses_bound = true;
    }
    let loses_record = had.record.is_some() && !keeps(&|arg| arg.record.is_some());
    if had.is_required() && !keeps(&Arg::is_required) && !loses_bound && !loses_record {
        lose("can now be left out, and is then not checked".into(), vec![Json::Null]);
    }
    lost
}

/// Whether the type of `new` checks all that the type of `old` did.
fn is_as_strict(new: &Arg, old: &Arg) -> bool {
    let reaches_alike =
        new.shallow <= old.shallow && new.files == old.files && new.ripgrep == old.ripgrep;
    match (old.roles.as_slice(), new.roles.as_slice()) {
        ([], _) => true,
        // The value is the gate's own, or one that the policy's author or a record vouches for.
        ([Role::Text | Role::Line], []) if new.bind.is_some() || new.record.is_some() => true,
        ([Role::Text | Role::Number | Role::Boolean], []) => new.limits.iter().any(|limit| {
            let fits = |value: &Json| old.expects_instead(value).is_none();
            matches!(&limit.bound, Bound::OneOf(values) if values.iter().all(fits))
        }),
        ([Role::Text], [role, ..]) => !matches!(role, Role::Number | Role::Boolean),
        ([Role::Read], [Role::Edit | Role::Search]) => true,
        (old, new) => old == new && reaches_alike,
    }
}

fn implies(new: &Bound, old: &Bound) -> bool {
    match (new, old) {
        (Bound::OneOf(values), _) => values.iter().all(|value| old.holds(value)),
        (Bound::Min(new), Bound::Min(old)) => new.compare(old).is_ge(),
        (Bound::Max(new), Bound::Max(old) | Bound::AskAbove(old))
        | (Bound::AskAbove(new), Bound::AskAbove(old)) => new.compare(old).is_le(),
        (Bound::Matches(_, new), Bound::Matches(_, old)) => new == old,
        _ => false,
    }
}
