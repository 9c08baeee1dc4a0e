//! A question as Cedar requests. `schema.rs` declares the same shapes.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use cedar_policy::{
    Context, Entities, Entity, EntityId, EntityTypeName, EntityUid, Request,
    RestrictedExpression as Value,
};
use leastwise_core::engine::Question;
use leastwise_core::{Effect, Verb};

use super::Vocabulary;
use super::args::Readings;

/// The type of an effect's entity is its verb. `Tool` stands for a call with no effect.
pub(super) const RESOURCES: [&str; 11] =
    ["Tool", "Read", "Write", "Run", "Push", "Env", "Email", "Fetch", "Query", "Modify", "Use"];

static TYPES: LazyLock<Vec<(&str, EntityTypeName)>> = LazyLock::new(|| {
    let names = ["User", "Action"].into_iter().chain(RESOURCES);
    names.filter_map(|name| Some((name, name.parse().ok()?))).collect()
});

/// One for each effect under each reading of the arguments, with the effect's index.
pub struct Requests<'a> {
    question: &'a Question<'a>,
    vocabulary: &'a Vocabulary,
    effects: &'a [&'a Effect],
    principal: EntityUid,
    /// Only if the rules look inside it.
    user: Option<Entity>,
    action: EntityUid,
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
        let scopes = || Value::new_set(who.scopes.iter().map(|scope| text(Some(scope))));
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
            user: entity(&principal, members(&attributes, vocabulary))?,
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
        let (verb, target) = effect.map_or(("tool", tool), |e| (e.verb.name(), &e.target));
        let resource = uid(verb, target)?;
        let attributes: [Member; 3] = [
            ("verb", &|| text(Some(verb))),
            ("target", &|| text(Some(target))),
            ("relative", &|| text(Some(effect.map_or(tool, |e| relative(self.question, e))))),
        ];
        let described = entity(&resource, members(&attributes, self.vocabulary))?;
        let user = if self.is_done { self.user.take() } else { self.user.clone() };
        let entities = Entities::from_entities(user.into_iter().chain(described), None);
        let request =
            Request::new(self.principal.clone(), self.action.clone(), resource, context, None);
        Ok((effect.map(|_| index), request.map_err(words)?, entities.map_err(words)?))
    }

    fn context(&self) -> Result<Context, String> {
        let Question { call, server, records, undetermined, now, .. } = self.question;
        let records = || {
            Value::new_set(records.iter().filter_map(|(record, owner)| {
                let (tenant, user) = (owner.tenant.as_deref(), owner.user.as_deref());
                let (kind, id) = (Some(&*record.kind), Some(record.key()));
                let fields = [("record", kind), ("id", id), ("tenant", tenant), ("user", user)];
                Value::new_record(fields.map(|(name, value)| (name.into(), text(value)))).ok()
            }))
        };
        let fields: [Member; 6] = [
            ("tool", &|| text(Some(&call.tool))),
            ("server", &|| text(*server)),
            ("profile", &|| text(call.caller.profile.as_deref())),
            ("undetermined", &|| Value::new_bool(*undetermined)),
            ("now", &|| Value::new_datetime(format!("{now:.3}"))),
            ("records", &records),
        ];
        let mut fields = members(&fields, self.vocabulary);
        if self.vocabulary.has("args") {
            fields.insert("args".into(), self.readings.current()?);
        }
        Context::from_pairs(fields).map_err(words)
    }
}

impl Iterator for Requests<'_> {
    type Item = Result<(Option<usize>, Request, Entities), String>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_done).then(|| self.build())
    }
}

/// A path under the root, from the root; any other target as it is.
pub(super) fn relative<'a>(question: &Question, effect: &'a Effect) -> &'a str {
    let is_path = matches!(effect.verb, Verb::Read | Verb::Write);
    let within = Path::new(&effect.target).strip_prefix(question.policy.root()).ok();
    match within.filter(|_| is_path).and_then(Path::to_str) {
        Some("") => ".",
        within => within.unwrap_or(&effect.target),
    }
}

type Member<'m> = (&'static str, &'m dyn Fn() -> Value);

fn members(all: &[Member], vocabulary: &Vocabulary) -> HashMap<String, Value> {
    let used = all.iter().filter(|(name, _)| vocabulary.has(name));
    used.map(|(name, value)| ((*name).into(), value())).collect()
}

fn entity(uid: &EntityUid, attributes: HashMap<String, Value>) -> Result<Option<Entity>, String> {
    if attributes.is_empty() {
        return Ok(None);
    }
    Entity::new(uid.clone(), attributes, HashSet::new()).map(Some).map_err(words)
}

fn uid(kind: &str, id: &str) -> Result<EntityUid, String> {
    let known = TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(kind));
    let (_, kind) = known.ok_or_else(|| format!("`{kind}` has no entity type"))?;
    Ok(EntityUid::from_type_name_and_id(kind.clone(), EntityId::new(id)))
}

fn text(value: Option<&str>) -> Value {
    Value::new_string(value.unwrap_or_default().into())
}

fn words(error: impl std::error::Error) -> String {
    error.to_string()
}
