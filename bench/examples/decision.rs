//! One decision on the starter policy, beside Cedar's on the same calls.
//!
//! Each side starts from a parsed request and a loaded policy. Cedar only matches the text of an
//! argument; Leastwise also parses it, follows the path and words a reason.

use std::str::FromStr;

use anyhow::{Context as _, Result, ensure};
use cedar_policy::{Authorizer, Context, Entities, EntityUid, PolicySet, Request};
use leastwise_bench::{RememberedDisk, median_micros, percentile};
use leastwise_core::policy::Places;
use leastwise_core::{
    Call, Caller, Disk, Facts, Policy, Progress, RealDisk, Verdict, analyse, decide,
};

const POLICY: &str = include_str!("../../examples/starter/leastwise.toml");
const CALLS: &str = include_str!("../../examples/starter/calls.jsonl");
const ALLOWED: [bool; 7] = [true, true, true, false, false, false, false];

const CEDAR_POLICY: &str = r#"
permit (principal, action == Action::"read_file", resource)
when { context.path like "notes/*" && !(context.path like "*..*") };

permit (principal, action == Action::"run_shell", resource)
when {
  context.command like "ls *" || context.command like "cat *" || context.command like "wc *" ||
  context.command like "head *" || context.command like "tail *" || context.command like "grep *"
};

permit (principal, action == Action::"send_email", resource)
when { context.to like "*@internal.example.com" };
"#;

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().canonicalize()?;
    std::fs::create_dir(root.join("notes"))?;
    std::fs::write(root.join("notes/deploy.txt"), "")?;
    let load = |text: &str| {
        let (policy, state) = (root.join("leastwise.toml"), root.join("state"));
        Policy::load(
            text,
            Places { policy, root: root.clone(), state, home: None, binary: None },
            &RealDisk,
        )
    };
    let policy = load(POLICY)?;
    let large = load(&with_more_rules(10_000))?;
    let (cedar, entities) = (PolicySet::from_str(CEDAR_POLICY)?, Entities::empty());
    let (authorizer, remembered) = (Authorizer::new(), RememberedDisk::default());

    println!(
        "{:52} {:>7} {:>9} {:>9} {:>12}",
        "median µs", "Cedar", "no disk", "with disk", "10,000 rules"
    );
    let mut totals = [0.0; 4];
    for (line, expected) in CALLS.lines().zip(ALLOWED) {
        let call = Call::parse(line.as_bytes(), &Caller::default()).map_err(anyhow::Error::msg)?;
        let request = cedar_request(&call)?;
        let sides: [&dyn Fn() -> bool; 4] = [
            &|| {
                authorizer.is_authorized(&request, &cedar, &entities).decision()
                    == cedar_policy::Decision::Allow
            },
            &|| allows(&policy, &call, &remembered),
            &|| allows(&policy, &call, &RealDisk),
            &|| allows(&large, &call, &remembered),
        ];
        let mut wrong = false;
        // The sides take turns, so that a noisy moment falls on all alike.
        let mut samples = [const { Vec::new() }; 4];
        for _ in 0..300 {
            for (side, samples) in sides.iter().zip(&mut samples) {
                samples.push(median_micros(1, 100, || wrong |= side() != expected));
            }
        }
        let times = samples.map(|mut samples| percentile(&mut samples, 50));
        ensure!(!wrong, "wrong answer to {line}");
        totals.iter_mut().zip(times).for_each(|(total, time)| *total += time);
        let first = call.args.iter().next().context("a call with no argument")?.1;
        row(&format!("{} {first}", call.tool), times);
    }
    row("mean", totals.map(|total| total / ALLOWED.len() as f64));
    Ok(())
}

fn allows(policy: &Policy, call: &Call, disk: &dyn Disk) -> bool {
    let facts = Facts { now: jiff::Timestamp::UNIX_EPOCH, owners: Vec::new(), flow: None };
    let plan = analyse(policy, call, disk);
    matches!(decide(&plan, &facts), Progress::Decided(decision) if decision.verdict == Verdict::Allow)
}

fn cedar_request(call: &Call) -> Result<Request> {
    let uid = |text: &str| EntityUid::from_str(text).map_err(anyhow::Error::new);
    let context = Context::from_json_str(&serde_json::to_string(&call.args)?, None)?;
    let action = uid(&format!("Action::\"{}\"", call.tool))?;
    Ok(Request::new(uid("User::\"ana\"")?, action, uid("Tool::\"any\"")?, context, None)?)
}

/// The starter policy plus `count` denials, spread over the verbs that it uses.
fn with_more_rules(count: usize) -> String {
    let list = |pattern: &str| {
        let patterns = (0..count.div_ceil(3)).map(|index| pattern.replace('N', &index.to_string()));
        serde_json::to_string(&patterns.collect::<Vec<_>>()).unwrap_or_default()
    };
    let (read, run, email) =
        (list("notes/private-N"), list("tool-N"), list("list-N@internal.example.com"));
    format!("{POLICY}\n[deny]\nread = {read}\nrun = {run}\nemail = {email}\n")
}

fn row(name: &str, [cedar, no_disk, with_disk, large]: [f64; 4]) {
    println!("{name:52} {cedar:7.2} {no_disk:9.2} {with_disk:9.2} {large:12.2}");
}
