//! A question as Cedar requests. `schema.rs` declares the same shapes.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use cedar_policy::{Entities, Request, RestrictedExpression};
use cedar_policy_core::ast::{self, Context, Eid, Entity, EntityType, EntityUID, Value};
use cedar_policy_core::entities::{self, NoEntitiesSchema, TCComputation};
use cedar_policy_core::evaluator::RestrictedEvaluator;
use cedar_policy_core::extensions::Extensions;
use leastwise_core::Verb;
use leastwise_core::engine::{Question, Shown};

use super::Vocabulary;
use super::args::Readings;

/// The type of an effect's entity is its verb. `Tool` stands for a call with no effect.
pub(super) const RESOURCES: [&str; 11] =
    ["Tool", "Read", "Write", "Run", "Push", "Env", "Email", "Fetch", "Query", "Modify", "Use"];

static TYPES: LazyLock<Vec<(&str, EntityType)>> = LazyLock::new(|| {
    let names = ["User", "Action"].into_iter().chain(RESOURCES);
    names.filter_map(|name| Some((name, name.parse().ok()?))).collect()
});

/// One for each effect under each reading of the arguments, with the effect's index.
pub struct Requests<'a> {
    question: &'a Question<'a>,
    vocabulary: &'a Vocabulary,
    effects: &'a [Shown<'a>],
    principal: EntityUID,
    /// Only if the rules look inside it.
    user: Option<Entity>,
    action: EntityUID,
    readings: Readings,
    /// For the current reading.
    context: Option<Context>,
    next_effect: usize,
    is_done: bool,
}

impl<'a> Requests<'a> {
    pub(super) fn new(question: &'a Question, vocabulary: &'a Vocabulary) -> Result<Self, String> {
        let who = &question.call.caller.principal;
        let principal = uid("User", who.user.as_deref().unwrap_or_default())?;
        let scopes = || Value::set(who.scopes.iter().map(|scope| text(Some(scope))), None);
        let attributes: [Member; 4] = [
            ("user", &|| text(who.user.as_deref())),
            ("tenant", &|| text(who.tenant.as_deref())),
            ("agent", &|| text(who.agent.as_deref())),
            ("scopes", &scopes),
        ];
        Ok(Self {
            question,
            vocabulary,
            effects: if vocabulary.reads_resource { &question.effects } else { &[] },
            user: entity(&principal, &attributes, vocabulary),
            principal,
            action: uid("Action", &question.call.tool)?,
            readings: Readings::new(question, vocabulary),
            context: None,
            next_effect: 0,
            is_done: false,
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_done
    }

    fn build(&mut self) -> Result<(Option<usize>, Request, Entities), String> {
        let (index, effect) = (self.next_effect, self.effects.get(self.next_effect));
        let context = self.context.take().map_or_else(|| self.context(), Ok)?;
        if index + 1 < self.effects.len() {
            (self.next_effect, self.context) = (index + 1, Some(context.clone()));
        } else {
            (self.next_effect, self.is_done) = (0, !self.readings.advance());
        }
        let tool = &*self.question.call.tool;
        let (verb, target) = effect.map_or(("tool", tool), |e| (e.verb.name(), &*e.target));
        let resource = uid(verb, target)?;
        let run = effect.and_then(|effect| effect.invocation);
        let operands = || {
            let words = run.iter().flat_map(|run| run.operands());
            text(Some(&words.map(|word| word.unwrap_or("?")).collect::<Vec<_>>().join(" ")))
        };
        let arguments = || {
            let words = run.iter().flat_map(|run| run.arguments()).flatten();
            Value::set(words.map(|word| text(Some(word))), None)
        };
        let attributes: [Member; 7] = [
            ("program", &|| text(run.map(|run| run.program()))),
            ("operands", &operands),
            ("arguments", &arguments),
            ("host", &|| text(effect.and_then(|effect| effect.host.as_deref()))),
            ("verb", &|| text(Some(verb))),
            ("target", &|| text(Some(target))),
            ("relative", &|| text(Some(effect.map_or(tool, |e| relative(self.question, e))))),
        ];
        let described = entity(&resource, &attributes, self.vocabulary);
        let user = if self.is_done { self.user.take() } else { self.user.clone() };
        let entities = entities::Entities::from_entities(
            user.into_iter().chain(described),
            None::<&NoEntitiesSchema>,
            TCComputation::AssumeAlreadyComputed,
            Extensions::all_available(),
        );
        let known = |uid| ast::EntityUIDEntry::known(uid, None);
        let (principal, action) = (known(self.principal.clone()), known(self.action.clone()));
        let request =
            ast::Request::new_unchecked(principal, action, known(resource), Some(context));
        Ok((effect.map(|_| index), request.into(), entities.map_err(words)?.into()))
    }

    fn context(&self) -> Result<Context, String> {
        let Question { call, server, records, undetermined, now, .. } = self.question;
        let owned = records.iter().map(|(record, owner)| {
            let (tenant, user) = (owner.tenant.as_deref(), owner.user.as_deref());
            let (kind, id) = (Some(&*record.kind), Some(record.key()));
            let fields = [("record", kind), ("id", id), ("tenant", tenant), ("user", user)];
            Value::record(fields.map(|(name, value)| (name, text(value))), None)
        });
        let fields: [Member; 6] = [
            ("tool", &|| text(Some(&call.tool))),
            ("server", &|| text(*server)),
            ("profile", &|| text(call.caller.profile.as_deref())),
            ("undetermined", &|| (*undetermined).into()),
            ("records", &|| Value::set(owned.clone(), None)),
            ("args", &|| self.readings.current()),
        ];
        let now = self.vocabulary.uses("now").then(|| datetime(format!("{now:.3}"))).transpose()?;
        let fields = members(&fields, self.vocabulary).chain(now.map(|now| ("now", now)));
        Ok(Context::Value(Arc::new(fields.map(|(name, value)| (name.into(), value)).collect())))
    }
}

impl Iterator for Requests<'_> {
    type Item = Result<(Option<usize>, Request, Entities), String>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_done).then(|| self.build())
    }
}

/// A path under the root, from the root; any other target as it is.
pub(super) fn relative<'a>(question: &Question, effect: &'a Shown) -> &'a str {
    let is_path = matches!(effect.verb, Verb::Read | Verb::Write);
    let root = question.policy.root().to_str().filter(|_| is_path);
    match root.and_then(|root| effect.target.strip_prefix(root.trim_end_matches('/'))) {
        Some("" | "/") => ".",
        rest => rest.and_then(|rest| rest.strip_prefix('/')).unwrap_or(&effect.target),
    }
}

type Member<'m> = (&'static str, &'m dyn Fn() -> Value);

fn members(all: &[Member], vocabulary: &Vocabulary) -> impl Iterator<Item = (&'static str, Value)> {
    all.iter().filter(|(name, _)| vocabulary.uses(name)).map(|(name, value)| (*name, value()))
}

/// `None` if the rules never look inside it.
fn entity(uid: &EntityUID, all: &[Member], vocabulary: &Vocabulary) -> Option<Entity> {
    let used = members(all, vocabulary).map(|(name, value)| (name.into(), value.into()));
    let (mut used, none) = (used.peekable(), HashSet::new);
    used.peek()?;
    Some(Entity::new_with_attr_partial_value(uid.clone(), used, none(), none(), []))
}

fn datetime(text: String) -> Result<Value, String> {
    let written = RestrictedExpression::new_datetime(text);
    let evaluator = RestrictedEvaluator::new(Extensions::all_available());
    evaluator.interpret(written.as_ref().as_borrowed()).map_err(words)
}

fn uid(kind: &str, id: &str) -> Result<EntityUID, String> {
    let known = TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(kind));
    let (_, kind) = known.ok_or_else(|| format!("`{kind}` has no entity type"))?;
    Ok(EntityUID::from_components(kind.clone(), Eid::new(id), None))
}

fn text(value: Option<&str>) -> Value {
    value.unwrap_or_default().into()
}

fn words(error: impl std::error::Error) -> String {
    error.to_string()
}
