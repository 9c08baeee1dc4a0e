//! Checks a call's arguments against its tool's input schema.

mod bounds;

use std::collections::HashSet;

use jsonschema::{PatternOptions, Validator};
use leastwise_core::json::{Json, Object};
use leastwise_core::text::{quote, visible};
use serde_json::{Map, Number, Value};

const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MESSAGE_CHARS: usize = 300;
/// Under these, a check that is left out could make good arguments fail.
const INVERTING: [&str; 4] = ["not", "oneOf", "if", "maxContains"];

pub struct Schema {
    validator: Validator,
    /// Every name that some part of it requires.
    required: HashSet<String>,
    /// The patterns and references that are not checked.
    pub skipped: Vec<String>,
}

impl Schema {
    pub fn compile(text: &str) -> Result<Self, String> {
        if text.len() > MAX_SCHEMA_BYTES {
            return Err(format!("it is over {} MiB", MAX_SCHEMA_BYTES >> 20));
        }
        let mut schema = value(&Json::parse(text).map_err(|error| error.to_string())?);
        let (mut required, mut skipped, mut inverts) = (HashSet::new(), Vec::new(), false);
        each_object(&mut schema, &mut |object| {
            inverts |= INVERTING.iter().any(|keyword| object.contains_key(*keyword));
            let names = object.get("required").and_then(Value::as_array).into_iter().flatten();
            required.extend(names.filter_map(Value::as_str).map(str::to_owned));
            object.retain(|keyword, operand| match operand.as_str() {
                Some(operand) if !is_checkable(keyword, operand) => {
                    skipped.push(format!("{keyword} {}", quote(operand)));
                    false
                }
                _ => true,
            });
            if let Some(Value::String(pattern)) = object.get_mut("pattern") {
                widen(pattern);
            }
        });
        if let Some(first) = skipped.first().filter(|_| inverts) {
            return Err(format!("it depends on the {first}"));
        }
        bounds::check(&schema)?;
        Ok(Self { validator: build(&schema)?, required, skipped })
    }

    /// The error holds no value, since the gate may have bound it or resolved a link in it.
    pub fn check(&self, args: &Object) -> Result<(), String> {
        let mut args = object(args);
        if self.validator.is_valid(&args) {
            return Ok(());
        }
        // Models write `null` for an optional argument that they leave out.
        let mut fewer = args.clone();
        for error in self.validator.iter_errors(&args).filter(|error| error.instance().is_null()) {
            if let Some((parent, name)) = error.instance_path().as_str().rsplit_once('/')
                && let Some(Value::Object(parent)) = fewer.pointer_mut(parent)
            {
                parent.remove(&name.replace("~1", "/").replace("~0", "~"));
            }
        }
        if self.validator.is_valid(&fewer) {
            return Ok(());
        }
        each_object(&mut args, &mut |object| {
            object.retain(|name, value| !value.is_null() || self.required.contains(name));
        });
        let Err(error) = self.validator.validate(&args) else { return Ok(()) };
        let subject = match error.instance_path().as_str().strip_prefix('/') {
            Some(path) => quote(path),
            None => "the call".into(),
        };
        let message = short(&error.masked_with("it").to_string());
        // The name may be required only somewhere else in the schema.
        each_object(&mut args, &mut |object| object.retain(|_, value| !value.is_null()));
        match self.validator.is_valid(&args) {
            true => Ok(()),
            false => Err(format!("{subject} does not fit the tool's input schema: {message}")),
        }
    }
}

fn build(schema: &Value) -> Result<Validator, String> {
    // A format or an encoding is a hint, which servers read more loosely than a validator does.
    let options = jsonschema::options()
        .offline()
        .with_pattern_options(PatternOptions::regex())
        .should_validate_formats(false)
        .without_content_media_type_support("application/json")
        .without_content_encoding_support("base64");
    options.build(schema).map_err(|error| short(&error.to_string()))
}

/// JSON Schema's `\w` is ASCII, but the servers that write these patterns mostly read it as Unicode.
fn widen(pattern: &mut String) {
    let (mut wide, mut is_escaped, mut in_class) = (String::new(), false, false);
    for character in pattern.chars() {
        wide.push(character);
        match character {
            'w' if is_escaped && in_class => wide.push_str("\u{aa}-\u{10ffff}"),
            'w' if is_escaped => wide.replace_range(wide.len() - 2.., "[\\w\u{aa}-\u{10ffff}]"),
            '[' | ']' if !is_escaped => in_class = character == '[',
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    let either = format!("{pattern}|{wide}");
    if wide != *pattern && is_checkable("pattern", &either) {
        *pattern = either;
    }
}

fn is_checkable(keyword: &str, operand: &str) -> bool {
    match keyword {
        "$ref" => operand == "#" || operand.starts_with("#/"),
        "$dynamicRef" | "$recursiveRef" => false,
        "pattern" => build(&serde_json::json!({ "pattern": operand })).is_ok(),
        _ => true,
    }
}

fn each_object(value: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    match value {
        Value::Object(object) => {
            visit(object);
            object.values_mut().for_each(|member| each_object(member, visit));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| each_object(item, visit)),
        _ => {}
    }
}

fn object(object: &Object) -> Value {
    Value::Object(object.iter().map(|(key, member)| (key.to_owned(), value(member))).collect())
}

fn value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::String(text) => Value::String(text.clone()),
        Json::Array(items) => items.iter().map(value).collect(),
        Json::Object(members) => object(members),
        // One too large for a float is still larger than any bound.
        Json::Number(number) => match number.as_str().parse::<Number>() {
            Ok(number) => number.into(),
            Err(_) if number.as_str().starts_with('-') => f64::MIN.into(),
            Err(_) => f64::MAX.into(),
        },
    }
}

fn short(message: &str) -> String {
    visible(&message.chars().take(MESSAGE_CHARS).collect::<String>()).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(schema: &Value, args: &str) -> Result<(), String> {
        let args = Json::parse(args).unwrap();
        Schema::compile(&schema.to_string()).unwrap().check(args.as_object().unwrap())
    }

    #[test]
    fn ordinary_arguments_pass_and_wrong_ones_are_named() {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "required": ["id"],
            "additionalProperties": false,
            "properties": {
                "id": { "type": ["integer", "null"] },
                "size": { "type": "number", "maximum": 10 },
                "when": { "type": "string", "format": "date-time", "contentEncoding": "base64" },
                "code": { "type": "string", "pattern": r"^T-\d+$" },
                "inner": { "properties": { "id": { "type": "string" }, "more": { "$ref": "#" } } },
            },
        });
        for args in [
            r#"{"id":123456789012345678901234567890,"size":-1e999}"#,
            r#"{"id":1.0,"when":"next week!","code":"T-1"}"#,
            r#"{"id":null,"size":null}"#,
            r#"{"id":1,"inner":{"id":null,"more":{"id":2}}}"#,
        ] {
            assert_eq!(check(&schema, args), Ok(()), "{args}");
        }
        for (args, cause) in [
            ("{}", r#""id" is a required property"#),
            (r#"{"id":"hidden"}"#, "'id' does not fit"),
            (r#"{"id":1,"size":1e999}"#, "maximum of 10"),
            (r#"{"id":1,"code":"hidden"}"#, "does not match"),
            (r#"{"id":1,"x\u001b":1}"#, r"x\u{1b}"),
            (r#"{"id":1,"inner":{"more":{"id":[]}}}"#, "'inner/more/id'"),
        ] {
            let error = check(&schema, args).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hidden"), "{error}");
        }
        let strict = json!({ "required": ["a"], "properties": { "a": { "type": "string" } } });
        assert!(check(&strict, r#"{"a":null}"#).is_err());
    }

    #[test]
    fn what_the_servers_own_check_accepts_is_not_refused() {
        let schema = json!({ "required": ["due"], "properties": {
            "due": { "type": ["string", "null"] },
            "title": { "type": "string", "pattern": r"^[\w ]+\w$" },
            "part": { "required": ["title"] },
        }});
        assert_eq!(check(&schema, r#"{"due":null,"title":null}"#), Ok(()));
        assert_eq!(check(&schema, r#"{"due":null,"title":"Él José"}"#), Ok(()));
        assert!(check(&schema, r#"{"due":null,"title":"José!"}"#).is_err());
    }

    #[test]
    fn what_cannot_be_checked_is_left_out_and_the_rest_holds() {
        let mut schema = json!({ "properties": {
            "mail": { "type": "string", "pattern": r"^(?!\.).+$" },
            "far": { "$ref": "other.json" },
            "pattern": { "type": "string" },
        }});
        assert_eq!(Schema::compile(&schema.to_string()).unwrap().skipped.len(), 2);
        assert_eq!(check(&schema, r#"{"mail":".","far":1}"#), Ok(()));
        assert!(check(&schema, r#"{"mail":1}"#).is_err());
        assert!(check(&schema, r#"{"pattern":1}"#).is_err());
        schema["not"] = json!({ "$ref": "other.json" });
        assert!(Schema::compile(&schema.to_string()).is_err());
    }

    #[test]
    fn a_schema_that_could_exhaust_the_stack_or_the_processor_is_not_compiled() {
        let chain = |length: usize, link: fn(Value) -> Value| {
            let next = |index: usize| json!({ "$ref": format!("#/$defs/{}", index + 1) });
            let mut defs: Map<_, _> = (0..length).map(|i| (i.to_string(), link(next(i)))).collect();
            defs.insert(length.to_string(), json!({}));
            Schema::compile(&json!({ "$ref": "#/$defs/0", "$defs": defs }).to_string())
        };
        assert!(chain(15, |next| json!({ "properties": { "a": next, "b": next } })).is_ok());
        assert!(chain(10_000, |next| json!({ "properties": { "a": next } })).is_err());
        assert!(chain(25, |next| json!({ "allOf": [next, next] })).is_err());
        assert!(Schema::compile(r##"{"anyOf":[{"$ref":"#"}]}"##).is_err());
    }
}
