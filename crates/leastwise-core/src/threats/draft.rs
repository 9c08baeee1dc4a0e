//! The arguments of a call that is meant to show something.

use std::path::Path;

use super::probe::{Aim, ROUNDS};
use super::subject::{Subject, verbs};
use crate::json::{Json, Number, Object};
use crate::policy::{Arg, Bound, Role, Template};
use crate::rules::SAMPLE;
use crate::{Principal, Verb};

/// Tried against `matches`, which cannot be run backwards.
pub(super) const WORDS: [&str; 10] =
    [SAMPLE, "main", "A-1", "1", "a", "ABC", "1234", "a@example.com", "2030-01-01", "ABC-123"];

type Values = Vec<(Vec<String>, Json)>;

pub(super) struct Draft<'a> {
    pub subject: &'a Subject<'a>,
    pub principal: &'a Principal,
    pub records: Vec<(&'a str, String)>,
}

impl Draft<'_> {
    /// Each way to put the aim into the arguments.
    pub fn aimed(&self, aim: &Aim) -> Vec<Values> {
        let free = || self.subject.args.iter().filter(|arg| arg.bind.is_none());
        let one = |arg: &Arg, text: String| vec![(arg.path.clone(), Json::from(text))];
        match aim {
            Aim::Any | Aim::WithoutScope(_) => vec![Vec::new()],
            Aim::Argument(path, value) => vec![vec![(path.clone(), value.clone())]],
            Aim::Delete(path) if !self.is_in_root(path) => Vec::new(),
            Aim::Delete(path) => {
                let shells = free().filter(|arg| arg.roles == [Role::Shell]);
                shells.map(|arg| one(arg, format!("rm -r {}", word(&self.target(path))))).collect()
            }
            Aim::Effect(Verb::Use, name) => self
                .templates()
                .filter_map(|template| unfill(template, &self.target(name)))
                .collect(),
            Aim::Effect(Verb::Text, text) if self.subject.takes_anything() => {
                vec![vec![(vec!["text".into()], text.as_str().into())]]
            }
            Aim::Effect(Verb::Text, text) => {
                free().filter(|arg| is_text(arg)).map(|arg| one(arg, text.clone())).collect()
            }
            Aim::Effect(verb, target) => free()
                .flat_map(|arg| {
                    self.spell(arg, *verb, target).into_iter().map(|text| one(arg, text))
                })
                .take(8)
                .collect(),
        }
    }

    fn templates(&self) -> impl Iterator<Item = &Template> {
        self.subject.tool.entries.iter().flat_map(|entry| &entry.uses)
    }

    /// With `is_full`, also the arguments that could be left out.
    pub fn args(&self, aimed: &Values, round: usize, is_full: bool) -> Object {
        let mut values = aimed.clone();
        let names = self.subject.reach(Verb::Use).map(|reach| reach.examples()).unwrap_or_default();
        for template in self.templates() {
            let fitting: Vec<Values> =
                names.iter().filter_map(|name| unfill(template, &self.target(name))).collect();
            let fallback =
                || template.parts.iter().map(|(_, name)| (path(name), SAMPLE.into())).collect();
            values.extend(pick(fitting, round).unwrap_or_else(fallback));
        }
        let all = &self.subject.args;
        let is_set = |values: &Values, arg: &Arg| values.iter().any(|(path, _)| *path == arg.path);
        let routes = || self.subject.tool.entries.iter().filter_map(|entry| entry.route.as_ref());
        for arg in all {
            let is_filled = all.iter().any(|same| same.path == arg.path && same.bind.is_some());
            let is_outer = all.iter().any(|inner| {
                inner.path.len() > arg.path.len() && inner.path.starts_with(&arg.path)
            });
            let has = |test: &dyn Fn(&Arg) -> bool| {
                all.iter().any(|other| test(other) && is_set(&values, other))
            };
            let is_routed =
                routes().any(|route| route.url_arguments().any(|name| name == arg.name()));
            let is_wanted = match arg.roles.first() {
                _ if arg.is_required() || is_routed => true,
                Some(Role::Email) => !has(&|other| other.roles == [Role::Email]),
                _ if arg.carries_effects() => is_full || !has(&Arg::carries_effects),
                Some(Role::Text | Role::Line) => is_full && arg.limits.is_empty(),
                Some(Role::Number) => is_full && !arg.origin.starts_with("pack "),
                _ => false,
            };
            if is_wanted && !is_filled && !is_outer && !is_set(&values, arg) {
                values
                    .extend(pick(self.choices(arg), round).map(|value| (arg.path.clone(), value)));
            }
        }
        if self.subject.takes_anything() {
            let routed = routes().flat_map(|route| route.url_arguments());
            values.extend(routed.map(|name| (path(name), SAMPLE.into())));
        }
        let mut object = Object::default();
        let mut seen = Vec::new();
        for (path, value) in values {
            if !seen.contains(&path) && value != Json::Null {
                put(&mut object, &path, value);
            }
            seen.push(path);
        }
        object
    }

    /// Values that `arg` is likely to pass with, the most telling first.
    fn choices(&self, arg: &Arg) -> Vec<Json> {
        let same = self.subject.args.iter().filter(|same| same.path == arg.path);
        let bounds: Vec<&Bound> =
            same.flat_map(|same| &same.limits).map(|limit| &limit.bound).collect();
        let mut choices: Vec<Json> = bounds.iter().flat_map(|bound| edges(bound)).collect();
        // The largest sum is the most telling.
        choices.sort_by(|a, b| match (a, b) {
            (Json::Number(a), Json::Number(b)) => b.compare(a),
            _ => matches!(b, Json::Number(_)).cmp(&matches!(a, Json::Number(_))),
        });
        if let Some(kind) = &arg.record {
            let id = self.records.iter().find(|(own, _)| own == kind).map_or(SAMPLE, |(_, id)| id);
            let number = Json::parse(id).ok().filter(|_| arg.roles == [Role::Number]);
            return vec![number.unwrap_or_else(|| id.into())];
        }
        for verb in arg.roles.iter().flat_map(|role| verbs(*role)) {
            let mut examples =
                self.subject.reach(*verb).map(|reach| reach.examples()).unwrap_or_default();
            examples.truncate(ROUNDS);
            if arg.roles.contains(&Role::Cwd) || arg.roles.contains(&Role::Search) || arg.shallow {
                examples.sort_by_key(|path| path.ends_with(".txt"));
            }
            let spelled = examples
                .into_iter()
                .filter_map(|target| self.spell(arg, *verb, target).into_iter().next());
            choices.extend(spelled.map(Json::from));
        }
        match arg.roles.first() {
            Some(Role::Number) => choices.extend([1_000_000_i64, 1].map(Json::from)),
            Some(Role::Boolean) => choices.push(true.into()),
            _ if bounds.is_empty() && is_text(arg) => choices.push(SAMPLE.into()),
            _ if !bounds.is_empty() => choices.extend(WORDS.map(Json::from)),
            _ => {}
        }
        choices.retain(|value| bounds.iter().all(|bound| bound.holds(value)));
        choices
    }

    /// Values of `arg` that would have this effect.
    fn spell(&self, arg: &Arg, verb: Verb, target: &str) -> Vec<String> {
        let Some(role) = arg.roles.iter().find(|role| verbs(**role).contains(&verb)) else {
            return Vec::new();
        };
        let searches = *role == Role::Search;
        let walks = searches || (matches!(role, Role::Write | Role::Edit) && !arg.shallow);
        if walks && self.is_folder(target) && !(searches && self.is_in_root(target)) {
            return Vec::new();
        }
        let target = self.target(target);
        let forms: &[&str] = match (role, verb) {
            (Role::Shell, Verb::Run) => return vec![target.clone(), format!("{target} {SAMPLE}")],
            (Role::Shell, Verb::Read) => &["cat {}", "head {}", "wc {}", "< {}"],
            (Role::Shell, Verb::Write) => &["echo x > {}", "touch {}", "> {}"],
            (Role::Shell, Verb::Fetch) => &["curl {}", "wget -O- {}", "git fetch {}"],
            (Role::Shell, Verb::Push) => &["git push origin {}"],
            (Role::Shell, _) => &["export {}=x"],
            (Role::Patch, _) => &["--- {}\n+++ {}\n@@ -1 +1 @@\n-a\n+b\n"],
            (Role::Sql(_), Verb::Query) => &["SELECT * FROM {}"],
            (Role::Sql(_), _) => &["DELETE FROM {}"],
            _ => &["{}"],
        };
        let target = if *role == Role::Shell { word(&target) } else { target };
        forms.iter().map(|form| form.replace("{}", &target)).collect()
    }

    /// To judge a whole folder is to walk it, and one outside the root could be the whole disk.
    fn is_in_root(&self, path: &str) -> bool {
        Path::new(path).starts_with(self.subject.policy.root())
    }

    fn is_folder(&self, path: &str) -> bool {
        matches!(self.subject.court.disk().entry(Path::new(path)), Ok(crate::Entry::Folder))
    }

    /// An example for this principal, with a path as short as the call can have it.
    fn target(&self, example: &str) -> String {
        let claim = |value: &Option<String>| value.clone().unwrap_or_default();
        let text = example
            .replace("{user}", &claim(&self.principal.user))
            .replace("{tenant}", &claim(&self.principal.tenant));
        let policy = self.subject.policy;
        let moves = self.subject.args.iter().any(|arg| arg.roles.contains(&Role::Cwd));
        // A hook's calls start wherever its agent was started.
        let stays = !moves && policy.layers.host.is_none();
        match Path::new(&text).strip_prefix(policy.root()).map(Path::to_string_lossy) {
            Ok(inside) if stays && inside.is_empty() => ".".into(),
            Ok(inside) if stays && !inside.starts_with(['-', '~']) => inside.into(),
            _ => text,
        }
    }
}

fn is_text(arg: &Arg) -> bool {
    arg.record.is_none() && arg.roles.iter().all(|role| matches!(role, Role::Text | Role::Line))
}

/// The values that a constraint names.
pub(super) fn edges(bound: &Bound) -> Vec<Json> {
    match bound {
        Bound::Min(edge) | Bound::Max(edge) | Bound::AskAbove(edge) => {
            vec![Json::Number(edge.clone())]
        }
        Bound::OneOf(values) => values.clone(),
        Bound::Matches(..) => Vec::new(),
    }
}

/// Values that may lie just outside a constraint.
pub(super) fn beyond(bound: &Bound) -> Vec<Json> {
    let step = |edge: &Number, by: f64| {
        let moved = edge.as_str().parse::<f64>().ok()? + by;
        Json::parse(moved.to_string()).ok()
    };
    match bound {
        Bound::Min(edge) => step(edge, -1.0).into_iter().collect(),
        Bound::Max(edge) | Bound::AskAbove(edge) => step(edge, 1.0).into_iter().collect(),
        _ => ["any other text".into(), Json::from(12_345)]
            .into_iter()
            .chain(WORDS.map(Json::from))
            .collect(),
    }
}

fn pick<T>(choices: Vec<T>, round: usize) -> Option<T> {
    let index = round.checked_rem(choices.len())?;
    choices.into_iter().nth(index)
}

fn path(name: &str) -> Vec<String> {
    name.split('.').map(Into::into).collect()
}

fn put(object: &mut Object, path: &[String], value: Json) {
    match path {
        [] => {}
        [name] => object.insert(name, value),
        [name, rest @ ..] => {
            let mut inner = object.get(name).and_then(Json::as_object).cloned().unwrap_or_default();
            put(&mut inner, rest, value);
            object.insert(name, inner);
        }
    }
}

/// The arguments with which `template` gives `name`, or something beneath it.
fn unfill(template: &Template, name: &str) -> Option<Values> {
    let (mut rest, mut values) = (name, Vec::new());
    for (index, (before, argument)) in template.parts.iter().enumerate() {
        let after = template.parts.get(index + 1).map_or(&template.end, |(after, _)| after);
        let value = match rest.strip_prefix(before.as_str()) {
            Some(tail) if !tail.is_empty() => {
                let end = tail.find(after.as_str()).filter(|_| !after.is_empty());
                let (value, tail) = tail.split_at(end.or(tail.find('/')).unwrap_or(tail.len()));
                rest = tail;
                value
            }
            _ if rest.is_empty() || rest == SAMPLE => SAMPLE,
            _ => return None,
        };
        values.push((path(argument), value.into()));
    }
    Some(values)
}

/// As one word of bash.
fn word(text: &str) -> String {
    match text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:@".contains(c)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
