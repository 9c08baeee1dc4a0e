//! What an engine adds to a decision, beside its own evaluation of requests that are already built.
//!
//! Only the examples' calls that reach an engine are timed. "Adds" is the whole narrowing step:
//! building the request, evaluating it under its limits, and wording the answer.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use cedar_policy::{Authorizer, PolicySet};
use leastwise::{Gate, Options};
use leastwise_bench::{median_micros, percentile};
use leastwise_core::engine::{Question, narrow};
use leastwise_core::{Call, Caller, Decision, Plan, Policy, RealDisk, Verdict, analyse};
use leastwise_engines::cedar::Cedar;

const NOW: jiff::Timestamp = jiff::Timestamp::UNIX_EPOCH;

fn main() -> Result<()> {
    let (rounds, runs) = if cfg!(debug_assertions) { (3, 3) } else { (100, 50) };
    let state = tempfile::tempdir()?;
    println!(
        "{:22} {:>8} {:>8} {:>6} {:>9}",
        "mean of medians, µs", "bare", "adds", "ratio", "loading"
    );
    for example in ["starter", "helpdesk"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(example);
        let open = |name: &str| {
            let policy = folder.join(name).with_extension("toml");
            Gate::open(Options { policy, state: state.path().into(), root: None })
        };
        let toml = open("leastwise")?;
        let lines = std::fs::read_to_string(folder.join("calls.jsonl"))?;
        let parse = |line: &str| Call::parse(line.as_bytes(), &Caller::default());
        let calls =
            lines.lines().map(parse).collect::<Result<Vec<_>, _>>().map_err(|e| anyhow!(e))?;

        for language in ["leastwise", "cedar", "rego"] {
            let gate = open(language)?;
            let policy = gate.policy();
            let (mut bare_total, mut added_total, mut count) = (0.0, 0.0, 0.0);
            for call in &calls {
                let decision = gate.check(call);
                ensure!(decision.verdict == toml.check(call).verdict, "{language} disagrees");
                if decision.verdict == Verdict::Deny && decision.code != leastwise::Code::Engine {
                    continue;
                }
                let plan = analyse(&policy, call, &RealDisk);
                let mut bare = bare(&policy, call, &plan)?;
                let allowed = || Decision::new(Verdict::Allow, leastwise::Code::Allowed, "");
                // The sides take turns, so that a noisy moment falls on both alike.
                let (mut own, mut added) = (Vec::new(), Vec::new());
                for _ in 0..rounds {
                    own.push(median_micros(1, runs, &mut bare));
                    added.push(median_micros(1, runs, || {
                        narrow(&policy, call, &plan, NOW, allowed())
                    }));
                }
                bare_total += percentile(&mut own, 50);
                added_total += percentile(&mut added, 50);
                count += 1.0;
            }
            let (bare, added) = (bare_total / count, added_total / count);
            let loading = median_micros(rounds, 1, || open(language));
            if policy.engine_settings().is_none() {
                println!(
                    "{:22} {:>8} {added:8.3} {:>6} {loading:9.0}",
                    format!("{example}, no engine"),
                    "",
                    ""
                );
            } else {
                let name = format!("{example}, {language}");
                println!("{name:22} {bare:8.2} {added:8.2} {:6.2} {loading:9.0}", added / bare);
            }
        }
    }
    Ok(())
}

/// The library alone, on what the gate would give it.
fn bare(policy: &Policy, call: &Call, plan: &Plan) -> Result<Box<dyn FnMut()>> {
    let Some(settings) = policy.engine_settings() else { return Ok(Box::new(|| {})) };
    let footprint = plan.footprint();
    let question = Question {
        policy,
        call,
        server: None,
        sent: &plan.args,
        cwd: policy.root(),
        effects: footprint.effects.iter().map(Into::into).collect(),
        undetermined: false,
        records: Vec::new(),
        now: NOW,
    };
    if let Some(file) = settings.cedar.first() {
        let cedar = Cedar::parse(&[file.into()], Duration::MAX)?;
        let (set, authorizer) = (file.text.parse::<PolicySet>()?, Authorizer::new());
        let requests = cedar.requests(&question).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let requests = requests.map_err(|cause| anyhow!(cause))?;
        return Ok(Box::new(move || {
            std::hint::black_box(requests.iter().all(|(_, request, entities)| {
                authorizer.is_authorized(request, &set, entities).decision()
                    == cedar_policy::Decision::Allow
            }));
        }));
    }
    let mut engine = regorus::Engine::new();
    engine
        .add_policy("rules".into(), settings.rego.first().context("no rules")?.text.to_string())?;
    engine.set_input(leastwise_engines::rego::input(&question));
    let allows = engine.eval_rule("data.leastwise.decision".into())? == "allow".into();
    let rules = if allows { &["decision"][..] } else { &["decision", "reason"] };
    let rules: Vec<String> = rules.iter().map(|rule| format!("data.leastwise.{rule}")).collect();
    Ok(Box::new(move || {
        rules.iter().for_each(|rule| drop(std::hint::black_box(engine.eval_rule(rule.clone()))));
    }))
}
