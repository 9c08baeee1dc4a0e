//! A question as Rego's `input`.

use std::collections::BTreeMap;
use std::path::Path;

use leastwise_core::engine::Question;
use leastwise_core::json::{Json, Object};
use regorus::Value;

/// A longer number, or one with a longer exponent, is read as a float. Written out exactly,
/// `1e999999999` would take minutes.
const MAX_EXACT_DIGITS: usize = 1000;
const MAX_EXPONENT_DIGITS: usize = 3;

pub fn input(question: &Question) -> Value {
    let Question { policy, call, server, sent, cwd, effects, undetermined, records, .. } = question;
    let text = |text: Option<&str>| text.map(Value::from);
    let path = |path: &Path| text(Some(&path.to_string_lossy()));
    let who = &call.caller.principal;
    let principal = fields([
        ("user", text(who.user.as_deref())),
        ("tenant", text(who.tenant.as_deref())),
        ("agent", text(who.agent.as_deref())),
        ("scopes", Some(list(who.scopes.iter().map(|scope| scope.as_str().into())))),
    ]);
    let (verb, target) = (Value::from("verb"), Value::from("target"));
    let effects = effects.iter().map(|effect| {
        let (name, place) = (effect.verb.name().into(), Value::from(&*effect.target));
        let mut fields = BTreeMap::from([(verb.clone(), name), (target.clone(), place)]);
        if let Some(run) = effect.invocation {
            let word = |word: Option<&str>| text(word).unwrap_or(Value::Null);
            let arguments = run.arguments().iter().map(Option::as_deref);
            fields.insert("program".into(), run.program().into());
            fields.insert("operands".into(), list(run.operands().map(word)));
            fields.insert("arguments".into(), list(arguments.map(word)));
        }
        fields.extend(text(effect.host.as_deref()).map(|host| ("host".into(), host)));
        fields.into()
    });
    let records = records.iter().map(|(record, owner)| {
        fields([
            ("record", text(Some(&record.kind))),
            ("id", Some(value(&record.id))),
            ("tenant", text(owner.tenant.as_deref())),
            ("user", text(owner.user.as_deref())),
        ])
    });
    let args = object(&call.args);
    let sent = if **sent == call.args { args.clone() } else { object(sent) };
    fields([
        ("tool", text(Some(&call.tool))),
        ("server", text(*server)),
        ("principal", Some(principal)),
        ("profile", text(call.caller.profile.as_deref())),
        ("args", Some(args)),
        ("sent", Some(sent)),
        ("effects", Some(list(effects))),
        ("undetermined", Some((*undetermined).into())),
        ("records", Some(list(records))),
        ("root", path(policy.root())),
        ("cwd", path(cwd)),
    ])
}

pub(crate) fn value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => (*truth).into(),
        Json::Number(written) => number(written.as_str()),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => list(items.iter().map(value)),
        Json::Object(members) => object(members),
    }
}

/// Whether reading `text` as an exact number is quick.
pub(super) fn is_modest(text: &str) -> bool {
    let exponent = text.split(['e', 'E']).nth(1).unwrap_or_default();
    text.len() <= MAX_EXACT_DIGITS
        && exponent.bytes().filter(u8::is_ascii_digit).count() <= MAX_EXPONENT_DIGITS
}

fn number(text: &str) -> Value {
    if let Ok(whole) = text.parse::<i64>() {
        return whole.into();
    }
    let exact = is_modest(text).then(|| Value::from_numeric_string(text).ok()).flatten();
    exact
        .unwrap_or_else(|| text.parse::<f64>().unwrap_or(f64::MAX).clamp(f64::MIN, f64::MAX).into())
}

fn object(members: &Object) -> Value {
    members.iter().map(|(key, json)| (key.into(), value(json))).collect::<BTreeMap<_, _>>().into()
}

fn fields<const N: usize>(all: [(&str, Option<Value>); N]) -> Value {
    let present = all.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
    present.collect::<BTreeMap<Value, Value>>().into()
}

fn list(items: impl Iterator<Item = Value>) -> Value {
    items.collect::<Vec<_>>().into()
}
