//! `leastwise approvals`, `approve` and `reject`

mod keyboard;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use jiff::Timestamp;
use leastwise::{Answer, Answerer, ApprovalError, Gate, Json, Request, Status};
use leastwise_core::text::visible;
use leastwise_gateway::held::{card, json_line, requester};

use crate::options::Files;

#[derive(clap::Args)]
pub struct Args {
    /// Show this request in full
    id: Option<String>,
    /// Show each request as it comes and, in a terminal, ask for its answer
    #[arg(long, short, conflicts_with = "id")]
    watch: bool,
    /// Print each request as a line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if the request is unknown, over, or not yours to answer.")]
pub struct Approve {
    /// The request, as `leastwise approvals` lists it
    id: String,
    /// Print the answered request as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    request: Approve,
    /// What to tell the agent
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = files.open_queue()?;
    finish(
        match &args.id {
            Some(id) => gate
                .approvals()
                .get(&Answerer::Owner, id)
                .map_err(Into::into)
                .and_then(|found| show(&found, args.json)),
            None if args.watch => watch::run(&gate, args.json),
            None => list(&gate, args.json),
        },
        &gate,
    )
}

pub fn approve(args: Approve, files: &Files) -> anyhow::Result<ExitCode> {
    answer(args, Answer::Approve, files)
}

pub fn reject(args: Reject, files: &Files) -> anyhow::Result<ExitCode> {
    answer(args.request, Answer::Reject { note: args.note }, files)
}

fn answer(args: Approve, answer: Answer, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = files.open_queue()?;
    let answered = gate.approvals().answer(&Answerer::Owner, &args.id, answer);
    finish(answered.map_err(Into::into).and_then(|request| show(&request, args.json)), &gate)
}

/// What the queue refuses is not bad usage.
fn finish(done: anyhow::Result<()>, gate: &Gate) -> anyhow::Result<ExitCode> {
    let Err(error) = done else { return Ok(ExitCode::SUCCESS) };
    crate::warn(&match error.downcast::<ApprovalError>()? {
        missing @ ApprovalError::NotFound => format!("error: {missing} in {}", place(gate)),
        forbidden @ ApprovalError::Forbidden(_) => {
            format!("error: {forbidden}\nhint: they can do so in the console")
        }
        other => format!("error: {other}"),
    });
    Ok(ExitCode::FAILURE)
}

/// Which queue this is, for someone who expected another.
pub fn place(gate: &Gate) -> String {
    match gate.policy().database() {
        Some(_) => "the policy's PostgreSQL store".into(),
        None => visible(&gate.state_dir().to_string_lossy()).into(),
    }
}

fn list(gate: &Gate, json: bool) -> anyhow::Result<()> {
    let requests = gate.approvals().pending(&Answerer::Owner)?;
    if json {
        return requests.iter().try_for_each(|request| show(request, true));
    }
    let mut out = io::stdout().lock();
    if requests.is_empty() {
        return Ok(writeln!(out, "No request is waiting in {}.", place(gate))?);
    }
    let columns = columns();
    for request in &requests {
        let heading = format!("{}  {}, for {}", request.id, time_left(request), requester(request));
        let call = format!("  {} {}", request.tool, Json::from(request.args.clone()));
        writeln!(out, "{}\n{}", shortened(&heading, columns), shortened(&call, columns))?;
    }
    Ok(writeln!(out, "\nRead one with `leastwise approvals ID`, or answer each with `--watch`.")?)
}

fn show(request: &Request, json: bool) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{}", json_line(request)?)?);
    }
    let standing = match request.status {
        Status::Pending => format!("is waiting, with {}", time_left(request)),
        Status::Approved => "is approved, for one run".into(),
        Status::Spent => "was approved, and its one run is used".into(),
        status => format!("is {status}"),
    };
    Ok(write!(out, "Request {} {standing}.\n{}", request.id, card(request, columns()))?)
}

fn time_left(request: &Request) -> String {
    match request.expires.duration_since(Timestamp::now()).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s left"),
        seconds @ ..7200 => format!("{} min left", seconds / 60),
        seconds => format!("{} h left", seconds / 3600),
    }
}

/// One line of the terminal, even if every character beyond ASCII is wide.
fn shortened(text: &str, columns: usize) -> String {
    let text = visible(text);
    let mut used = 0;
    let kept = text.chars().take_while(|character| {
        used += if character.is_ascii() { 1 } else { 2 };
        used + 3 <= columns
    });
    let kept: String = kept.collect();
    if kept.len() == text.len() { kept } else { kept + "..." }
}

fn columns() -> usize {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok();
    size.map(|size| size.ws_col.into()).filter(|columns| *columns > 0).unwrap_or(80)
}
