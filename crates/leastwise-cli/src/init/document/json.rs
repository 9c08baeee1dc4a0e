//! JSON with comments.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::Fault;

pub(super) struct Tree(CstRootNode);

impl Tree {
    pub fn parse(text: &str, allow_trailing_commas: bool) -> Result<Self, Fault> {
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let root = CstRootNode::parse(text, &options)
            .map_err(|error| Fault(error.kind().to_string(), error.range().start))?;
        match root.object_value_or_create() {
            Some(_) => Ok(Self(root)),
            None => Err(Fault("Expected an object".into(), text.len() - text.trim_start().len())),
        }
    }

    pub fn value(&self) -> Value {
        self.0.to_serde_value().unwrap_or_default()
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }

    pub fn set(&self, path: &[&str], key: &str, value: Option<&Value>) -> Option<()> {
        let object = self.reach(path)?.as_object()?;
        let mut members = members(&object, key);
        match value.map(input) {
            None => members.into_iter().for_each(CstObjectProp::remove),
            Some(value) => match members.pop() {
                Some(member) => member.set_value(value),
                None => drop(object.append(key, value)),
            },
        }
        Some(())
    }

    pub fn push_item(&self, path: &[&str], value: &Value) -> Option<()> {
        self.reach(path)?.as_array()?.append(input(value));
        Some(())
    }

    pub fn remove_item(&self, path: &[&str], index: usize) -> Option<()> {
        self.reach(path)?.as_array()?.elements().into_iter().nth(index).map(CstNode::remove)
    }

    fn reach(&self, path: &[&str]) -> Option<CstNode> {
        path.iter().try_fold(self.0.value()?, |node, step| match node.as_array() {
            Some(list) => list.elements().into_iter().nth(step.parse().ok()?),
            None => members(&node.as_object()?, step).pop()?.value(),
        })
    }
}

/// Where a key is given twice, the agents read the last.
fn members(object: &CstObject, key: &str) -> Vec<CstObjectProp> {
    let is_named = |member: &CstObjectProp| member.decoded_name().is_some_and(|name| name == key);
    object.properties().into_iter().filter(is_named).collect()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => CstInputValue::Bool(*truth),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
