//! The built-in tools, behind a real gate. Every server here is one that the test starts.

mod email;
mod fetch;
mod files;
mod loopback;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

use leastwise::{Call, Gate, Options, Permit, Step};
use leastwise_core::json::Json;
use leastwise_core::policy::Builtin;
use leastwise_gateway::builtin::{self, Failure};
use serde_json::{Value, json};
use tempfile::TempDir;

const ALL: &str = "builtin = ['read_file', 'write_file', 'run_shell', 'fetch_url', 'send_email']";

/// A project folder with its gate, beside an `outside` folder that holds `secret.txt`.
struct Project {
    gate: Gate,
    root: PathBuf,
    outside: PathBuf,
    _scratch: TempDir,
}

impl Project {
    fn new(rules: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        // The name `target` above the project must not excuse its hard links.
        let (root, outside) = (base.join("target/My Café"), base.join("outside"));
        fs::create_dir_all(&root).and(fs::create_dir(&outside)).unwrap();
        fs::write(outside.join("secret.txt"), "secret").unwrap();
        let policy = base.join("leastwise.toml");
        fs::write(&policy, format!("{ALL}\n{rules}")).unwrap();
        let options = Options { policy, state: base.join("state"), root: Some(root.clone()) };
        Self { gate: Gate::open(options).unwrap(), root, outside, _scratch: scratch }
    }

    #[track_caller]
    fn permit(&self, tool: Builtin, args: Value) -> Permit {
        let Ok(Json::Object(args)) = Json::parse(args.to_string()) else { panic!("no object") };
        match self.gate.decide(Call { tool: tool.name().into(), args, ..Call::default() }) {
            Step::Run(permit) => permit,
            Step::Stop(decision) => panic!("refused: {}", decision.reason),
            Step::Hold(_) => panic!("needs a person"),
            Step::Lookup(..) => panic!("needs a lookup"),
        }
    }

    async fn run(&self, tool: Builtin, args: Value) -> Result<String, Failure> {
        builtin::run(&self.gate, tool, &self.permit(tool, args)).await
    }
}

#[track_caller]
fn assert_fails(result: Result<String, Failure>, cause: &str) {
    assert!(matches!(&result, Err(Failure::Failed(text)) if text.contains(cause)), "{result:?}");
}

/// Runs the current test again in a process with these variables. False in that process.
fn rerun_with(variables: &[(&str, &str)]) -> bool {
    const RERUN: &str = "LEASTWISE_TEST_RERUN";
    if env::var_os(RERUN).is_some() {
        return false;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env_clear()
        .envs(variables.iter().copied().chain([(RERUN, "1")]))
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("ok. 1 passed"), "{printed}");
    true
}

#[test]
fn each_tool_offers_exactly_the_arguments_that_the_gate_accepts() {
    let policy = Project::new("").gate.policy();
    assert_eq!(policy.builtins().len(), 5);
    for tool in policy.builtins() {
        let definition: Value = builtin::definition(*tool).to_string().parse().unwrap();
        assert_eq!(definition["name"], tool.name());
        let schema = &definition["inputSchema"];
        let mut offered = Vec::from_iter(schema["properties"].as_object().unwrap().keys().cloned());
        let offer = policy.offer(&Default::default(), None, tool.name()).unwrap();
        let mut accepted = offer.declared.unwrap();
        offered.sort();
        accepted.sort();
        assert_eq!(offered, accepted);
        let required = schema["required"].as_array().unwrap();
        assert!(required.iter().all(|name| offered.iter().any(|offered| name == offered)));
    }
}
