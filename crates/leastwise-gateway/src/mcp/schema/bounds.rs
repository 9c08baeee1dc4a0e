//! Refuses a schema whose references would make a validator recurse too deep or work too long.

use std::collections::HashMap;
use std::ptr;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Levels of JSON, with references followed.
const MAX_DEPTH: usize = 150;
/// Subschemas that apply to one and the same value.
const MAX_BRANCHES: usize = 10_000;
const MAX_STEPS: usize = 1_000_000;
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const BY_NAME: [&str; 2] = ["dependentSchemas", "dependencies"];

struct Walk<'a> {
    root: &'a Value,
    /// A value that is being walked has height 0, which ends a cycle.
    heights: HashMap<*const Value, usize>,
    steps: usize,
}

pub fn check(root: &Value) -> Result<(), String> {
    let height = Walk { root, heights: HashMap::new(), steps: 0 }.height(root, 0);
    height.map(drop).ok_or_else(|| "it nests or branches too far".into())
}

impl<'a> Walk<'a> {
    fn height(&mut self, value: &'a Value, depth: usize) -> Option<usize> {
        let known = self.heights.get(&ptr::from_ref(value)).copied();
        if depth + known.unwrap_or(0) > MAX_DEPTH {
            return None;
        }
        let children: Vec<_> = match value {
            _ if known.is_some() => return known,
            Value::Object(object) => object.values().chain(self.target(value)).collect(),
            Value::Array(items) => items.iter().collect(),
            _ => return Some(0),
        };
        self.branches(value, 0, &mut 0)?;
        self.heights.insert(value, 0);
        let mut height = 0;
        for child in children {
            height = height.max(1 + self.height(child, depth + 1)?);
        }
        self.heights.insert(value, height);
        Some(height)
    }

    fn branches(&mut self, schema: &'a Value, depth: usize, count: &mut usize) -> Option<()> {
        (*count, self.steps) = (*count + 1, self.steps + 1);
        if depth > MAX_DEPTH || *count > MAX_BRANCHES || self.steps > MAX_STEPS {
            return None;
        }
        let listed = IN_PLACE.iter().filter_map(|keyword| schema.get(keyword));
        let listed =
            listed.flat_map(|v| v.as_array().map_or(std::slice::from_ref(v), Vec::as_slice));
        let named = BY_NAME.iter().filter_map(|keyword| schema.get(keyword)?.as_object());
        let mut branches =
            listed.chain(named.flat_map(|object| object.values())).chain(self.target(schema));
        branches.try_for_each(|branch| self.branches(branch, depth + 1, count))
    }

    fn target(&self, schema: &Value) -> Option<&'a Value> {
        let pointer = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
        self.root.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
    }
}
