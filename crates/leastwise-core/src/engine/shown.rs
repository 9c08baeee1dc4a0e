//! Effects as an engine is shown them. Its rules compare text, so each spelling that a `[deny]`
//! rule would match comes as an effect of its own.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use leastwise_shell::{Breadth, Invocation, Programs, RunPattern};

use crate::web::Link;
use crate::{Effect, Policy, Verb};

const MAX_COMMAND_BYTES: usize = 200;

pub struct Shown<'a> {
    pub verb: Verb,
    pub target: Cow<'a, str>,
    pub standing: Standing,
    /// For `run`.
    pub invocation: Option<&'a Invocation>,
    /// For `fetch`.
    pub host: Option<String>,
    /// As the decision lists it.
    pub(super) effect: Option<&'a Effect>,
}

/// A command's further names come just before its own.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Standing {
    Own,
    /// A name in the rules that would match it under `[allow]`.
    Certain,
    /// One that would match it only under `[deny]`.
    Possible,
}

/// The texts in an engine's rules that read as `run` patterns, by program.
pub(super) struct Commands(HashMap<String, Vec<(String, RunPattern)>>);

impl<'a> From<&'a Effect> for Shown<'a> {
    fn from(effect: &'a Effect) -> Self {
        Self { effect: Some(effect), ..Self::new(effect.verb, &effect.target, Standing::Own) }
    }
}

impl<'a> Shown<'a> {
    fn new(verb: Verb, target: &'a str, standing: Standing) -> Self {
        Self { verb, target: target.into(), standing, invocation: None, host: None, effect: None }
    }
}

impl Commands {
    pub fn read(texts: &[String], policy: &Policy) -> Self {
        let mut commands: HashMap<String, Vec<_>> = HashMap::new();
        for text in texts {
            let Some(pattern) = command(text, &policy.programs) else { continue };
            let pattern = pattern.anchored(policy.root(), policy.places.home.as_deref());
            let program = pattern.program().unwrap_or_default().to_owned();
            commands.entry(program).or_default().push((text.clone(), pattern));
        }
        Self(commands)
    }

    fn names<'a>(&'a self, run: &'a Invocation) -> impl Iterator<Item = Shown<'a>> {
        let known = self.0.get(run.program()).into_iter().flatten();
        known.filter(|(_, pattern)| pattern.matches(run, Breadth::Broad)).map(|(text, pattern)| {
            let is_certain = !run.is_implied() && pattern.matches(run, Breadth::Narrow);
            let standing = if is_certain { Standing::Certain } else { Standing::Possible };
            Shown { invocation: Some(run), ..Shown::new(Verb::Run, text, standing) }
        })
    }
}

/// `text` as the pattern for one program's commands.
fn command(text: &str, programs: &Programs) -> Option<RunPattern> {
    if text.len() > MAX_COMMAND_BYTES || text.starts_with('@') || text.trim() != text {
        return None;
    }
    RunPattern::parse(text, programs).ok()?.pop().filter(|pattern| pattern.program().is_some())
}

pub(super) fn show<'a>(
    effects: &[&'a Effect],
    runs: &'a [Invocation],
    commands: impl Fn() -> &'a Commands,
) -> Vec<Shown<'a>> {
    let mut unshown: BTreeMap<String, Vec<&Invocation>> = BTreeMap::new();
    runs.iter().for_each(|run| unshown.entry(run.to_string()).or_default().push(run));
    let mut shown = Vec::with_capacity(effects.len());
    for &effect in effects {
        if effect.verb == Verb::Run
            && let Some(runs) = unshown.get_mut(&effect.target)
        {
            for run in runs.drain(..) {
                let names = commands().names(run).filter(|name| name.target != effect.target);
                shown.extend(names.map(|name| Shown { effect: Some(effect), ..name }));
                shown.push(Shown { invocation: Some(run), ..Shown::from(effect) });
            }
        } else if effect.verb == Verb::Fetch
            && let Ok(link) = Link::parse(&effect.target)
        {
            let spelled = |(host, url): (String, String)| Shown {
                target: url.into(),
                host: Some(host),
                ..Shown::from(effect)
            };
            shown.extend(link.normal_forms().into_iter().map(spelled));
        } else {
            shown.push(effect.into());
        }
    }
    // A wrapper, or what a launcher starts, has no effect of its own, yet can be restricted.
    shown.extend(unshown.into_values().flatten().flat_map(|run| commands().names(run)));
    shown
}

impl Policy {
    /// Why no engine is ever shown this target, as what to write instead.
    pub fn target_fault(&self, verb: Verb, target: &str) -> Option<String> {
        match verb {
            Verb::Run => command(target, &self.programs).is_none().then(|| {
                "write one program and its leading operands, with no group or wildcard program"
                    .into()
            }),
            _ if target.contains('*') => {
                Some("an id has no wildcards; write `resource.target like \"…\"`".into())
            }
            Verb::Read | Verb::Write => {
                let is_name = |name: &str| !["", ".", ".."].contains(&name);
                let names = target.strip_prefix('/');
                let is_plain = target == "/" || names.is_some_and(|n| n.split('/').all(is_name));
                (!is_plain)
                    .then(|| "write the absolute path, or compare `resource.relative`".into())
            }
            Verb::Fetch => match Link::parse(target).map(|link| link.normal_forms()) {
                Ok(forms) if forms.iter().any(|(_, url)| url == target) => None,
                Ok(forms) => forms.first().map(|(_, url)| format!("write `{url}`")),
                Err(_) => Some("write the whole URL, or compare `resource.host`".into()),
            },
            Verb::Email => (!target.contains('@') || target != target.to_lowercase())
                .then(|| "write one whole address, in lower case".into()),
            _ => None,
        }
    }
}
