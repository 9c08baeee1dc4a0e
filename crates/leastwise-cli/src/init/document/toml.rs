//! TOML.

use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::Fault;

pub(super) struct Tree(DocumentMut);

impl Tree {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        text.parse().map(Self).map_err(|error: toml_edit::TomlError| {
            Fault(error.message().into(), error.span().unwrap_or_default().start)
        })
    }

    pub fn value(&self) -> Value {
        self.0.as_item().clone().into_value().map(|top| output(&top)).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }

    pub fn set(&mut self, path: &[&str], key: &str, value: Option<&Value>) -> Option<()> {
        let mut table = self.0.as_item_mut().as_table_like_mut()?;
        for step in path {
            table = table.get_mut(step)?.as_table_like_mut()?;
        }
        let Some(value) = value else {
            table.remove(key);
            return Some(());
        };
        let mut value = input(value)?;
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(table.insert(key, Item::Value(value))),
        }
        Some(())
    }
}

fn input(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Null => None,
        Value::Bool(truth) => Some((*truth).into()),
        Value::Number(number) => number.to_string().parse().ok(),
        Value::String(text) => Some(text.into()),
        Value::Array(items) => items.iter().map(input).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| Some((key.as_str(), input(value)?))).collect()
        }
    }
}

fn output(value: &toml_edit::Value) -> Value {
    use toml_edit::Value as Toml;
    match value {
        Toml::String(text) => json!(text.value()),
        Toml::Integer(number) => json!(number.value()),
        Toml::Float(number) => json!(number.value()),
        Toml::Boolean(truth) => json!(truth.value()),
        Toml::Datetime(time) => json!(time.value().to_string()),
        Toml::Array(items) => items.iter().map(output).collect(),
        Toml::InlineTable(table) => table.iter().map(|(key, value)| (key, output(value))).collect(),
    }
}
