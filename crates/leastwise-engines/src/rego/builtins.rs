//! The built-in functions, each behind a meter.
//!
//! The interpreter can limit memory only by replacing the whole program's allocator. But its own
//! steps allocate little in the time that it has; it is a built-in that can make gigabytes at once.

use std::cell::Cell;
use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use ipnet::IpNet;
use regorus::unstable::{BUILTINS, Expr, Ref, Span};
use regorus::{Engine, Source, Value};

use super::{faults, glob, input, regex, time, yaml};

pub(super) const OUT_OF_MEMORY: &str = "out of memory";

/// What the built-ins may make in one evaluation, in all.
const BUDGET_BYTES: usize = 128 << 20;
/// For an element of a collection, with a short string in it.
const SLOT_BYTES: usize = 64;
/// One cannot be repeated from a log, and the other's result has no useful bound.
const WITHHELD: [&str; 2] = ["rand.intn", "graph.reachable_paths"];

thread_local! {
    static NOW_NANOSECONDS: Cell<i128> = const { Cell::new(0) };
    static BYTES_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Call it before each evaluation, on the same thread.
pub(super) fn begin(now: i128) {
    NOW_NANOSECONDS.set(now);
    BYTES_LEFT.set(BUDGET_BYTES);
}

/// How many arguments it takes, if there is such a built-in.
pub(super) fn arity(name: &str) -> Option<u8> {
    match name {
        "net.cidr_intersects" => Some(2),
        _ if WITHHELD.contains(&name) => None,
        _ => BUILTINS.get(name).map(|(_, count)| *count).or_else(|| time::arity(name)),
    }
}

pub(super) fn install(engine: &mut Engine, used: &BTreeSet<String>) -> Result<()> {
    for name in used {
        if let Some(count) = arity(name) {
            engine.add_extension(name.clone(), count, Box::new(metered(name, count)?))?;
        }
    }
    Ok(())
}

pub(super) fn metered(
    name: &str,
    count: u8,
) -> Result<impl FnMut(Vec<Value>) -> Result<Value> + Clone + Send + Sync + use<>> {
    // A built-in wants places to blame. The interpreter adds the real one.
    let source = Source::from_contents(String::new(), " ".into())?;
    let span = Span { source, line: 1, col: 1, start: 0, end: 1 };
    let blank = Ref::new(Expr::Null { span: span.clone(), value: Value::Null, eidx: 0 });
    let (name, places) = (name.to_owned(), vec![blank; count.into()]);
    let is_translated = matches!(&*name, "glob.match" | "regex.template_match");
    let builtin = BUILTINS
        .get(if is_translated { "regex.match" } else { &*name })
        .map(|(builtin, _)| *builtin);
    Ok(move |mut args: Vec<Value>| {
        if name.starts_with("regex.")
            && !is_translated
            && let Some(Value::String(pattern)) = args.get_mut(usize::from(name == "regex.replace"))
        {
            *pattern = regex::from_go(pattern).into();
        }
        ensure!(forecast(&name, &args) <= BYTES_LEFT.get(), OUT_OF_MEMORY);
        let run = |args: &[Value]| {
            let Some(builtin) = builtin else { bail!("there is no built-in `{name}`") };
            let result = builtin(&span, places.get(..args.len()).unwrap_or_default(), args, true);
            result.map_err(|error| anyhow!("{}", faults::read(&error.to_string()).1))
        };
        let result = match (&*name, &*args) {
            _ if name.starts_with("time.") => time::call(&name, &args, NOW_NANOSECONDS.get())?,
            ("net.cidr_intersects", [one, other]) => {
                let (one, other) = (network(one)?, network(other)?);
                (one.contains(&other) || other.contains(&one)).into()
            }
            ("glob.match", [pattern, delimiters, subject]) => {
                run(&[glob::to_regex(pattern, delimiters)?.into(), subject.clone()])?
            }
            ("regex.template_match", [template, subject, open, close]) => {
                run(&[regex::from_template(template, open, close)?.into(), subject.clone()])?
            }
            ("yaml.unmarshal", [Value::String(text)]) => yaml::read(text)?,
            _ => run(&args)?,
        };
        let left = BYTES_LEFT.get().checked_sub(made(&name, &result));
        BYTES_LEFT.set(left.ok_or_else(|| anyhow!(OUT_OF_MEMORY))?);
        Ok(result)
    })
}

/// About the most that a call could make, for those whose result can dwarf their arguments.
fn forecast(name: &str, args: &[Value]) -> usize {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::MAX);
    let length = |value| text(value).len();
    let slots = |count: usize| count.saturating_mul(SLOT_BYTES);
    match (name, args) {
        ("numbers.range", [from, to]) => slots((number(to) - number(from)).abs() as usize),
        ("numbers.range_step", [from, to, step]) => {
            slots(((number(to) - number(from)) / number(step)).abs() as usize)
        }
        ("net.cidr_expand", [cidr]) => network(cidr).map_or(0, |net| {
            slots(2usize.saturating_pow((net.max_prefix_len() - net.prefix_len()).into()))
        }),
        ("bits.lsh", [_, bits]) => number(bits) as usize,
        ("concat", [glue, parts]) => {
            length(glue).saturating_mul(elements(parts).count()).saturating_add(weight(parts, 0))
        }
        ("replace", [within, old, new]) => {
            text(within).matches(text(old)).count().saturating_mul(length(new))
        }
        ("regex.replace", [within, _, new]) => (length(within) + 1).saturating_mul(length(new)),
        ("strings.replace_n", [pairs, within]) => {
            let longest = elements(pairs).map(|new| text(new).len()).max();
            (length(within) + 1).saturating_mul(longest.unwrap_or(0))
        }
        ("split" | "indexof_n", [within, part]) => slots(text(within).matches(text(part)).count()),
        ("regex.split" | "regex.find_n", [_, within, ..])
        | ("json.unmarshal" | "yaml.unmarshal" | "json.is_valid" | "yaml.is_valid", [within]) => {
            slots(length(within) / 4)
        }
        ("to_number" | "units.parse" | "units.parse_bytes", [written])
            if !input::is_modest(text(written)) =>
        {
            usize::MAX
        }
        // Each node comes with its path.
        ("walk", [tree]) => weight(tree, size_of::<Value>()),
        ("sprintf" | "json.marshal" | "json.marshal_with_options" | "yaml.marshal", _) => {
            args.iter().map(|value| weight(value, 0)).fold(0, usize::saturating_add)
        }
        _ => 0,
    }
}

/// About what a result newly takes up.
fn made(name: &str, result: &Value) -> usize {
    match (name, result) {
        ("object.get" | "max" | "min", _) => 0,
        ("split" | "regex.split" | "regex.find_n" | "json.unmarshal" | "yaml.unmarshal", _) => {
            weight(result, 0)
        }
        (_, Value::String(text)) => text.len(),
        (_, Value::Array(items)) => items.len() * size_of::<Value>(),
        (_, Value::Set(items)) => items.len() * SLOT_BYTES,
        (_, Value::Object(members)) => members.len() * SLOT_BYTES,
        _ => 0,
    }
}

/// A value's size with nothing shared, counted no further than the budget.
fn weight(value: &Value, for_each_level: usize) -> usize {
    let (mut total, mut pending) = (0, vec![(value, 0)]);
    while let Some((value, depth)) = pending.pop().filter(|_| total <= BUDGET_BYTES) {
        total += SLOT_BYTES + depth * for_each_level + text(value).len();
        if let Value::Object(members) = value {
            pending.extend(members.keys().map(|key| (key, 0)));
        }
        pending.extend(elements(value).map(|element| (element, depth + 1)));
    }
    total
}

fn elements(value: &Value) -> Box<dyn Iterator<Item = &Value> + '_> {
    match value {
        Value::Array(items) => Box::new(items.iter()),
        Value::Set(items) => Box::new(items.iter()),
        Value::Object(members) => Box::new(members.values()),
        _ => Box::new(std::iter::empty()),
    }
}

fn text(value: &Value) -> &str {
    if let Value::String(text) = value { text } else { "" }
}

fn network(cidr: &Value) -> Result<IpNet> {
    Ok(text(cidr).parse()?)
}
