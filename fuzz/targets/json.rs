//! Strict JSON, against `serde_json`.

#![no_main]

use leastwise_core::json::{Json, ParseError};
use serde_json::Value;
use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = leastwise_fuzz::bytes(input);
    let theirs = serde_json::from_slice::<Value>(&bytes);
    match Json::parse(&bytes) {
        Ok(ours) => {
            assert_eq!(Json::parse(ours.to_string()).as_ref(), Ok(&ours));
            match theirs {
                Ok(theirs) => assert_same(&ours, &theirs),
                Err(error) => {
                    assert!(error.to_string().starts_with("number out of range"), "{error}");
                    serde_json::from_slice::<&RawValue>(&bytes).unwrap();
                }
            }
        }
        // jiter takes no more than 4,300 digits before the point.
        Err(ParseError::Syntax(error)) if !error.starts_with("number out of range") => {
            assert!(theirs.is_err(), "only we refuse it: {error}");
        }
        Err(_) => {}
    }
});

fn assert_same(ours: &Json, theirs: &Value) {
    match (ours, theirs) {
        (Json::Null, Value::Null) => {}
        (Json::Bool(ours), Value::Bool(theirs)) => assert_eq!(ours, theirs),
        (Json::String(ours), Value::String(theirs)) => assert_eq!(ours, theirs),
        (Json::Number(ours), Value::Number(theirs)) => {
            assert_eq!(ours.as_str().parse().ok(), theirs.as_f64());
        }
        (Json::Array(ours), Value::Array(theirs)) => {
            assert_eq!(ours.len(), theirs.len());
            ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_same(ours, theirs));
            ours.array_windows().for_each(|[a, b]| assert_ordered(a, b));
        }
        (Json::Object(ours), Value::Object(theirs)) => {
            assert_eq!(ours.iter().count(), theirs.len());
            ours.iter().for_each(|(key, ours)| assert_same(ours, &theirs[key]));
        }
        _ => panic!("{ours} is read as {theirs}"),
    }
}

/// Rounding can make two numbers equal, but never turns their order round.
fn assert_ordered(a: &Json, b: &Json) {
    let (Json::Number(a), Json::Number(b)) = (a, b) else { return };
    let [x, y] = [a, b].map(|number| number.as_str().parse::<f64>().unwrap());
    assert!(x == y || x.partial_cmp(&y) == Some(a.compare(b)), "{a} against {b}");
    assert_eq!(a.compare(b), b.compare(a).reverse());
}
