//! An API tool's MCP definition, from what the policy says of its arguments.

use super::Route;
use crate::json::{Json, Object};
use crate::policy::{Arg, Bound, Limit, Role, Tool};

pub(super) fn definition(name: &str, tool: &Tool, route: &Route, args: Option<&[&Arg]>) -> Json {
    let placeholder =
        |name: &str| Arg { path: vec![name.into()], roles: vec![Role::Text], ..Arg::default() };
    let placeholders: Vec<Arg> = route.url_arguments().map(placeholder).collect();
    let placeholders: Vec<&Arg> = placeholders.iter().collect();
    let mut schema = object(args.unwrap_or(&placeholders), 0, route);
    if args.is_some() {
        schema.insert("additionalProperties", false);
    }
    let mut definition = Object::from([("name", name.into())]);
    if let Some(description) = &tool.description {
        definition.insert("description", description.as_str());
    }
    definition.insert("inputSchema", schema);
    if matches!(route.method, "GET" | "HEAD") {
        definition.insert("annotations", Object::from([("readOnlyHint", true.into())]));
    }
    definition.into()
}

/// `args` are those at or beneath this object.
fn object(args: &[&Arg], depth: usize, route: &Route) -> Object {
    let offered = || args.iter().copied().filter(|arg| arg.bind.is_none());
    let (mut properties, mut required) = (Object::default(), Vec::new());
    for arg in offered() {
        let Some(name) = arg.path.get(depth).filter(|name| properties.get(name).is_none()) else {
            continue;
        };
        let named = || offered().filter(|other| other.path.get(depth) == Some(name));
        let inner: Vec<&Arg> = named().filter(|other| other.path.len() > depth + 1).collect();
        let schema = if inner.is_empty() { value(arg) } else { object(&inner, depth + 1, route) };
        properties.insert(name, schema);
        let in_path = depth == 0 && route.path_arguments().any(|placed| placed == name);
        if named().any(|arg| arg.default.is_none() && (in_path || arg.is_required())) {
            required.push(Json::from(name.as_str()));
        }
    }
    let mut schema = Object::from([("type", "object".into()), ("properties", properties.into())]);
    if !required.is_empty() {
        schema.insert("required", required);
    }
    schema
}

fn value(arg: &Arg) -> Object {
    let mut schema = Object::default();
    match arg.roles.first() {
        Some(Role::Number) => schema.insert("type", "number"),
        Some(Role::Boolean) => schema.insert("type", "boolean"),
        Some(_) => schema.insert("type", "string"),
        None if arg.record.is_some()
            || !arg.limits.is_empty() && arg.limits.iter().all(takes_text) =>
        {
            schema.insert("type", "string");
        }
        None => {}
    }
    if let Some(description) = &arg.description {
        schema.insert("description", description.as_str());
    }
    for limit in &arg.limits {
        match &limit.bound {
            Bound::Min(least) => schema.insert("minimum", Json::Number(least.clone())),
            Bound::Max(most) => schema.insert("maximum", Json::Number(most.clone())),
            Bound::OneOf(values) => schema.insert("enum", values.clone()),
            Bound::Matches(_, pattern) => schema.insert("pattern", format!("^(?:{pattern})$")),
            Bound::AskAbove(_) => {}
        }
    }
    if let Some(default) = &arg.default {
        schema.insert("default", default.clone());
    }
    schema
}

/// Some model providers refuse a property that has no type.
fn takes_text(limit: &Limit) -> bool {
    match &limit.bound {
        Bound::OneOf(values) => values.iter().all(|value| value.as_str().is_some()),
        other => matches!(other, Bound::Matches(..)),
    }
}
