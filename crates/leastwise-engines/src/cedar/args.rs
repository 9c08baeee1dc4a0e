//! Arguments as Cedar values. They are built, never parsed, so no key has a special meaning.
//!
//! What Cedar cannot hold has several readings, all of which must pass: a fraction is read
//! rounded down and up, and a list where text is declared is read element by element.

use cedar_policy_core::ast::Value;
use leastwise_core::engine::{ArgKind, Question};
use leastwise_core::json::{Json, Number};

use super::Vocabulary;

pub(super) struct Readings {
    /// Each argument's readings, and which of them is current.
    args: Vec<(String, Vec<Value>, usize)>,
}

impl Readings {
    pub fn new(question: &Question, vocabulary: &Vocabulary) -> Self {
        if !vocabulary.uses("args") {
            return Self { args: Vec::new() };
        }
        let mut signature = None;
        let mut is_text = |name: &str| {
            let find = || question.policy.signature(question.server, &question.call.tool);
            let declared = signature.get_or_insert_with(find).as_ref();
            declared.and_then(|s| s.parameters.get(name)).is_some_and(|p| p.kind == ArgKind::Text)
        };
        let read = |(name, json): (&str, &Json)| {
            let mut readings: Vec<Value> = if json.as_str().is_none() && is_text(name) {
                json.items().iter().filter_map(text).collect()
            } else {
                let mut rounded = false;
                let down = value(json, false, &mut rounded);
                let up = rounded.then(|| value(json, true, &mut rounded)).flatten();
                down.into_iter().chain(up).collect()
            };
            if !vocabulary.has(name) {
                readings.truncate(1);
            }
            (name.to_owned(), readings, 0)
        };
        Self { args: question.sent.iter().map(read).collect() }
    }

    pub fn current(&self) -> Value {
        let chosen = |(name, all, at): &(String, Vec<Value>, usize)| {
            Some((name.clone(), all.get(*at)?.clone()))
        };
        Value::record(self.args.iter().filter_map(chosen), None)
    }

    /// Moves to the next combination, if there is one.
    pub fn advance(&mut self) -> bool {
        self.args.iter_mut().any(|(_, readings, at)| {
            *at = (*at + 1) % readings.len().max(1);
            *at > 0
        })
    }
}

fn text(item: &Json) -> Option<Value> {
    match item.as_word() {
        Some(word) => Some(word.into()),
        None => value(item, false, &mut false),
    }
}

/// `None` for `null`.
fn value(json: &Json, upward: bool, rounded: &mut bool) -> Option<Value> {
    Some(match json {
        Json::Null => return None,
        Json::Bool(truth) => (*truth).into(),
        Json::String(text) => text.as_str().into(),
        Json::Number(number) => {
            let (floor, ceiling) = bounds(number);
            *rounded |= floor != ceiling;
            Value::from(if upward { ceiling } else { floor })
        }
        Json::Array(items) => {
            Value::set(items.iter().filter_map(|item| value(item, upward, rounded)), None)
        }
        Json::Object(object) => {
            let members = object.iter();
            Value::record(members.filter_map(|(k, v)| Some((k, value(v, upward, rounded)?))), None)
        }
    })
}

/// The whole numbers on either side, or the nearest that 64 bits hold.
fn bounds(number: &Number) -> (i64, i64) {
    if let Ok(whole) = number.as_str().parse() {
        return (whole, whole);
    }
    let (mut floor, mut above) = (i128::from(i64::MIN), i128::from(i64::MAX) + 1);
    let compare = |whole: i128| Number::from(whole as i64).compare(number);
    // A float is right, or off by one, for all but huge numbers.
    let guess = i128::from(number.as_str().parse::<f64>().unwrap_or_default().floor() as i64);
    let mut probes = [guess, guess + 1, guess - 1].into_iter();
    while above - floor > 1 {
        let probe = probes.find(|probe| floor < *probe && *probe < above);
        let probe = probe.unwrap_or(floor + (above - floor) / 2);
        if compare(probe).is_le() { floor = probe } else { above = probe }
    }
    let is_between = compare(floor).is_lt();
    (floor as i64, (floor as i64).saturating_add(is_between.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_lies_between_its_bounds() {
        let cases = [
            ("100", (100, 100)),
            ("1e2", (100, 100)),
            ("100.0", (100, 100)),
            ("100.0000000000000000001", (100, 101)),
            ("99.9999999999999999999", (99, 100)),
            ("-0.5", (-1, 0)),
            ("1e-999999999", (0, 1)),
            ("9007199254740993.5", (9007199254740993, 9007199254740994)),
            ("18446744073709551616", (i64::MAX, i64::MAX)),
            ("-1e999999999", (i64::MIN, i64::MIN)),
        ];
        for (text, expected) in cases {
            let Ok(Json::Number(number)) = Json::parse(text) else { panic!("{text}") };
            assert_eq!(bounds(&number), expected, "{text}");
        }
    }
}
