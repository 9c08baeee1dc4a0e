//! Whether a tool is ready: a large blast radius needs something that stops it.

use super::draft::WORDS;
use super::names::{self, Deed, Party};
use super::probe::Aim;
use super::subject::Subject;
use super::{Line, Status, listed};
use crate::Verb;
use crate::json::Json;
use crate::policy::{Arg, Role, Undo};

/// The verbs that are a danger when their target is free, and the danger.
const UNBOUNDED: [(Verb, &str); 5] = [
    (Verb::Read, "it can read the whole home folder, keys and tokens included"),
    (Verb::Write, "it can overwrite or delete anything in the home folder"),
    (Verb::Email, "it can mail anyone"),
    (Verb::Modify, "it can change or empty every table"),
    (Verb::Push, "it can push to every branch"),
];

impl Subject<'_> {
    pub fn verdict(&self) -> (Status, Vec<Line>) {
        if self.confirm().is_some() || self.is_shut() {
            return (Status::Ready, Vec::new());
        }
        let mut dangers = self.dangers();
        let engine = self.policy.engine_settings().map(|_| "an engine");
        let guard = engine.or(self.policy.flow().map(|_| "`[flow]`"));
        if let Some(guard) = guard.filter(|_| self.obstacle().is_none()) {
            for danger in dangers.iter_mut().filter(|danger| danger.witness.is_none()) {
                danger.text = format!("whether {guard} always stops this: {}", danger.text);
                danger.unknown = true;
            }
        }
        if dangers.iter().any(|danger| !danger.unknown) {
            return (Status::NotReady, dangers);
        }
        dangers.extend(self.doubts());
        (if dangers.is_empty() { Status::Ready } else { Status::Unknown }, dangers)
    }

    /// Whether every call needs an effect, and none is allowed unasked.
    pub fn is_shut(&self) -> bool {
        let closed = |verb| self.reach(verb).is_some() && !self.can(verb);
        closed(Verb::Use)
            || (self.args.iter().any(|arg| arg.carries_effects())
                && self
                    .reach
                    .iter()
                    .all(|reach| reach.verb == Verb::Use || reach.allowed.is_empty()))
    }

    fn dangers(&self) -> Vec<Line> {
        let mut dangers = Vec::new();
        for (verb, danger) in UNBOUNDED {
            let Some(grant) = self.wide(verb) else { continue };
            let witness = self.witness_of_wide(verb);
            let guards =
                |reach: &super::reach::Reach| !reach.asked.is_empty() || !reach.denied.is_empty();
            // The branches that matter are few, and can be listed. A shell needs `git push` too.
            let is_guarded = verb == Verb::Push
                && (self.reach(verb).is_some_and(guards)
                    || (self.reach(Verb::Run).is_some() && witness.is_err()));
            if !is_guarded && witness.is_err() && self.checks_format(verb) {
                let text = format!(
                    "whether `matches` always stops this: {danger}, as `{}` is allowed",
                    grant.text
                );
                dangers.push(Line::unknown(text).at([&grant.origin]));
            } else if !is_guarded {
                let text = format!("{danger}, as `{}` is allowed; narrow that, or ask", grant.text);
                dangers.push(Line::new(text).at([&grant.origin]).shown_by(witness));
            }
        }
        dangers.extend(self.unconfined());
        for arg in self.free_args() {
            let name = arg.name();
            let (text, value) = match (names::party(&name), names::missing_type(&name)) {
                (Some(Party::Tenant), _) => (
                    format!("the model chooses `{name}`, so it can act for anyone; `bind` it"),
                    "globex",
                ),
                (_, Some((kind, true))) if arg.roles != [Role::Number] => (
                    format!(
                        "`{name}` looks like code, and no rule sees into it; give it the type `{kind}`"
                    ),
                    "anything",
                ),
                _ => continue,
            };
            dangers.push(Line::new(text).at([&arg.origin]).shown_by(self.witness_with(arg, value)));
        }
        let harm = match (self.undo(), self.deed()) {
            (Some((Undo::Possible(_), _)), _) => Some("it cannot be undone"),
            (None, _) if self.method() == Some("DELETE") => {
                Some("it deletes, with no `undo` stated")
            }
            (None, Some(Deed::Sends | Deed::Destroys))
                if !self.is_shipped() && !self.only_reads() =>
            {
                Some("it seems to send, spend or delete, with no `undo` stated")
            }
            _ => None,
        };
        if let Some(harm) =
            harm.filter(|_| dangers.iter().all(|one| one.unknown) && !self.is_bounded())
        {
            let text =
                format!("{harm}, and nothing asks or sets a bound; add `confirm` or a `limit`");
            dangers.push(Line::new(text).at(self.origins()).shown_by(self.witness([Aim::Any])));
        }
        dangers
    }

    /// An interpreter, or any other opaque program, that runs outside the sandbox.
    pub fn unconfined(&self) -> Option<Line> {
        if self.opaque().is_empty() || self.is_sandboxed() {
            return None;
        }
        let commands = self.opaque().iter().map(|(command, _)| command);
        let witness = self.witness(commands.clone().map(|one| Aim::Effect(Verb::Run, one.clone())));
        let cure = match self.policy.layers.host {
            Some(_) => ", unless the hook has `--exec`",
            None => "; use `run_shell`, or a server with `sandbox = true`",
        };
        let programs = listed(commands.map(|command| format!("`{command}`")));
        let text =
            format!("it runs {programs} outside the sandbox, where no rule binds them{cure}");
        Some(Line::new(text).at(self.opaque().iter().map(|(_, origin)| origin)).shown_by(witness))
    }

    pub fn witness_with(&self, arg: &Arg, value: &str) -> Result<super::Witness, &'static str> {
        let value: Json = if arg.roles == [Role::Number] { 2.into() } else { value.into() };
        let values = std::iter::once(value).chain(WORDS.map(Json::from));
        self.witness(values.map(|value| Aim::Argument(arg.path.clone(), value)))
    }

    /// What keeps a tool from being called ready.
    fn doubts(&self) -> Vec<Line> {
        let mut doubts = Vec::new();
        let is_described = self.is_shipped()
            || self.undo().is_some()
            || self.only_reads()
            || self.is_bounded()
            || self.checks_ownership();
        if self.is_glob() && !self.only_reads() {
            doubts.push(
                Line::unknown("which tools this name lets through; list them").at(self.origins()),
            );
        } else if self.takes_anything() {
            doubts.push(
                Line::unknown("what its arguments do, as it takes any; list them in `args`")
                    .at(self.origins()),
            );
        } else if !is_described {
            let text = "what it changes; state its `undo`, or the types of its arguments";
            doubts.push(Line::unknown(text).at(self.origins()));
        }
        for arg in self
            .free_args()
            .filter(|arg| arg.roles != [Role::Number] && !arg.origin.starts_with("pack "))
        {
            if let Some((kind, _)) = names::missing_type(&arg.name()) {
                let text = format!(
                    "where `{}` leads, as no rule sees it; give it the type `{kind}`",
                    arg.name()
                );
                doubts.push(Line::unknown(text).at([&arg.origin]));
            }
        }
        doubts
    }
}
