//! `leastwise doctor`.

use std::io::{self, Write};
use std::process::ExitCode;

use leastwise_core::text::visible;
use leastwise_sandbox::{Kernel, Layer};
use serde_json::json;

use crate::init::checkup::{self, Check, Status};
use crate::options::Files;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

struct Finding {
    name: &'static str,
    holds: &'static str,
    /// Why the machine lacks it.
    cause: Option<String>,
    is_accepted: bool,
    /// Without it, nothing runs unless the policy accepts that.
    is_required: bool,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let policy = files
        .policy_file()
        .is_ok()
        .then(|| files.open_gate())
        .transpose()?
        .map(|gate| gate.policy_unrecorded());
    let accepted = policy.map(|policy| policy.sandbox().accept_missing.clone()).unwrap_or_default();
    let kernel = Kernel::probe();
    let findings = examine(&kernel, &accepted);
    let lacking =
        || findings.iter().filter(|finding| finding.is_required && finding.cause.is_some());
    let runs = lacking().all(|finding| finding.is_accepted);

    let wiring = checkup::examine(files);

    let mut out = io::stdout().lock();
    if args.json {
        let layer = |finding: &Finding| {
            let Finding { name, holds, cause, is_accepted, .. } = finding;
            json!({"name": name, "enforced": cause.is_none(), "holds": holds, "cause": cause, "accepted": is_accepted})
        };
        let layers: Vec<_> = findings.iter().map(layer).collect();
        let (full, version) = (lacking().count() == 0, kernel.landlock.ok());
        writeln!(
            out,
            "{}",
            json!({"v": 1, "runs": runs, "full": full, "landlock_abi": version, "layers": layers, "wiring": wiring})
        )?;
    } else {
        for Finding { name, holds, cause, .. } in &findings {
            writeln!(
                out,
                "{:<8}{name:<16}{holds}",
                if cause.is_none() { "ok" } else { "missing" }
            )?;
            if let Some(cause) = cause {
                writeln!(out, "{:<24}{}", "", visible(cause))?;
            }
        }
        let names: Vec<_> = lacking().map(|finding| finding.name).collect();
        match (runs, names.is_empty()) {
            (_, true) => writeln!(out, "\nPrograms run in the full sandbox."),
            (true, _) => writeln!(
                out,
                "\nPrograms run without {}, as the policy accepts.",
                names.join(" and ")
            ),
            (false, _) => writeln!(
                out,
                "\nCalls are judged, but run_shell, exec and sandboxed servers refuse to run.\n\
                 To run them with less, set `accept_missing = {names:?}` under [sandbox]."
            ),
        }?;
        print_wiring(&wiring, &mut out)?;
    }
    let is_wired = wiring.iter().all(|check| check.status != Status::Broken);
    Ok(if runs && is_wired { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_wiring(checks: &[Check], out: &mut impl Write) -> io::Result<()> {
    if !checks.is_empty() {
        writeln!(out)?;
    }
    for Check { status, subject, message } in checks {
        let status = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Broken => "broken",
        };
        writeln!(out, "{status:<8}{subject:<16}{}", visible(message))?;
    }
    Ok(())
}

fn examine(kernel: &Kernel, accepted: &[&str]) -> Vec<Finding> {
    let missing = kernel.missing();
    let layer = |layer: Layer| Finding {
        name: layer.name(),
        holds: match layer {
            Layer::Namespaces => {
                "hides denied files, guards protected ones, isolates network and processes"
            }
            Layer::Landlock => "keeps files that are not granted out of reach, by any route",
            Layer::Seccomp => "refuses terminal injection, key rings and new namespaces",
        },
        cause: missing.iter().find(|gap| gap.layer == layer).map(|gap| gap.cause.clone()),
        is_accepted: accepted.contains(&layer.name()),
        is_required: true,
    };
    let is_accepted = accepted.contains(&"socket-scoping");
    let instead = match is_accepted || kernel.seccomp.is_err() {
        true => "programs can reach the host's sockets inside granted folders",
        false => "programs are refused Unix sockets altogether",
    };
    let sockets = Finding {
        name: "socket-scoping",
        holds: "lets programs use Unix sockets of their own, and none of the host's",
        cause: (!kernel.confines_unix_sockets())
            .then(|| format!("it needs Landlock of Linux 7.1, so {instead}")),
        is_accepted,
        is_required: false,
    };
    Layer::ALL.into_iter().map(layer).chain([sockets]).collect()
}
