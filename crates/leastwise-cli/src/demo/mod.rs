//! `leastwise demo`: the examples, run for real in a scratch folder.

mod helpdesk;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use leastwise::{
    Answer, Answerer, Call, Caller, Gate, Held, Json, Options, Outcome, Permit, Runner, Step,
};
use leastwise_core::text::visible;
use leastwise_gateway::builtin::{self, Failure};
use leastwise_gateway::held::card;

use helpdesk::Helpdesk;

macro_rules! example {
    ($story:literal, $file:literal) => {
        ($file, include_str!(concat!("../../../../examples/", $story, "/", $file)))
    };
}

#[derive(clap::Args)]
pub struct Args {
    /// Tell only this story
    story: Option<Story>,
    /// Keep the scratch folder, to look at its log and outbox
    #[arg(long)]
    keep: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Story {
    /// One agent with three tools
    Starter,
    /// Two tenants, with scopes and task profiles
    Helpdesk,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let scratch =
        tempfile::Builder::new().prefix("leastwise-demo-").disable_cleanup(args.keep).tempdir()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut out = io::stdout().lock();
    for story in args.story.map_or(vec![Story::Starter, Story::Helpdesk], |story| vec![story]) {
        runtime.block_on(story.tell(&scratch.path().join(story.name()), &mut out))?;
    }
    if args.keep {
        writeln!(out, "Kept in {}", scratch.path().display())?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Story {
    fn name(self) -> &'static str {
        match self {
            Self::Starter => "starter",
            Self::Helpdesk => "helpdesk",
        }
    }

    fn files(self) -> [(&'static str, &'static str); 3] {
        match self {
            Self::Starter => [
                example!("starter", "leastwise.toml"),
                example!("starter", "calls.jsonl"),
                example!("starter", "notes/deploy.txt"),
            ],
            Self::Helpdesk => [
                example!("helpdesk", "leastwise.toml"),
                example!("helpdesk", "calls.jsonl"),
                example!("helpdesk", "tickets.json"),
            ],
        }
    }

    async fn tell(self, folder: &Path, out: &mut impl Write) -> anyhow::Result<()> {
        let (root, state) = (folder.join("project"), folder.join("state"));
        for (name, text) in self.files() {
            let path = root.join(name);
            fs_err::create_dir_all(path.parent().context("an example has no folder")?)?;
            fs_err::write(path, text)?;
        }
        let [(policy_name, policy), (_, calls), _] = self.files();
        let gate = Gate::open(Options {
            policy: root.join(policy_name),
            state: state.clone(),
            root: None,
        })?;
        let helpdesk = Helpdesk::new(root.join("tickets.json"));

        writeln!(out, "== The {} policy ==\n\n{policy}\n== The agent's calls ==\n", self.name())?;
        for line in calls.lines() {
            let call =
                Call::parse(line.as_bytes(), &Caller::default()).map_err(anyhow::Error::msg)?;
            let shown = format!(
                "{} {}{}",
                call.tool,
                Json::from(call.args.clone()),
                acting_as(&call.caller)
            );
            let mut step = gate.decide(call);
            if let Step::Hold(held) = step {
                writeln!(out, "ASK    {shown}")?;
                approve(&gate, &held, out)?;
                step = gate.decide(*held.call);
            }
            let (verdict, text) = match step {
                Step::Run(permit) => ("ALLOW", execute(&gate, permit, &helpdesk).await),
                Step::Stop(refusal) => ("DENY", refusal.reason),
                Step::Hold(_) => bail!("an approved call was held again"),
                Step::Lookup(..) => bail!("the examples keep their records in a file"),
            };
            writeln!(out, "{verdict:5}  {shown}")?;
            for line in text.lines() {
                writeln!(out, "       {}", visible(line))?;
            }
        }
        writeln!(out, "\n== The audit log ==\n")?;
        crate::audit::print_log(&state, out)?;
        Ok(writeln!(out)?)
    }
}

/// Plays the user, who reads the request and says yes.
fn approve(gate: &Gate, held: &Held, out: &mut impl Write) -> anyhow::Result<()> {
    let (queue, principal) = (gate.approvals(), &held.call.caller.principal);
    let user = Answerer::Person(principal.clone());
    let name = principal.user.as_deref().unwrap_or("the user");
    writeln!(out, "       It is held as request {}, and {name} is shown:", held.id)?;
    for line in card(&queue.get(&user, &held.id)?, 90).lines() {
        writeln!(out, "       {line}")?;
    }
    queue.answer(&user, &held.id, Answer::Approve)?;
    Ok(writeln!(out, "       Approved by {name}, for one run. The call is decided again.")?)
}

/// What the agent is told.
async fn execute(gate: &Gate, permit: Permit, helpdesk: &Helpdesk) -> String {
    let result = match permit.runner() {
        Runner::Builtin(tool) => {
            builtin::run(gate, *tool, &permit).await.map_err(|failure| match failure {
                Failure::Denied(decision) => decision.reason,
                Failure::Failed(cause) | Failure::Unsuccessful(cause) => cause,
            })
        }
        _ => helpdesk.run(&permit).map_err(|error| error.to_string()),
    };
    let outcome = result.clone().map_or_else(Outcome::Failed, |_| Outcome::Succeeded);
    match gate.finish(permit, outcome, &mut []) {
        Ok(()) => result.unwrap_or_else(|cause| format!("failed: {cause}")),
        Err(refusal) => refusal.reason,
    }
}

fn acting_as(caller: &Caller) -> String {
    match (&caller.principal.user, &caller.principal.tenant, &caller.profile) {
        (Some(user), Some(tenant), Some(profile)) => {
            format!(" as {user} of {tenant}, for {profile}")
        }
        _ => String::new(),
    }
}
