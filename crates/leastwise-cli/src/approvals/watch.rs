//! `leastwise approvals --watch`

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use leastwise::{Answer, Answerer, ApprovalError, Gate, Request};

use super::keyboard::{self, Typed};
use super::{place, show};

const POLL: Duration = Duration::from_millis(250);
const POLL_WHILE_DOWN: Duration = Duration::from_secs(5);

/// What came of a prompt.
enum Choice {
    Answer(Answer),
    Skip,
    Quit,
    /// The request ended while the person thought.
    Overtaken,
}

/// It asks only if a person can both see and type.
pub fn run(gate: &Gate, json: bool) -> anyhow::Result<()> {
    let asks = !json && io::stdin().is_terminal() && io::stdout().is_terminal();
    if !json {
        say(&format!("Watching for requests in {}. Ctrl-C stops.", place(gate)))?;
    }
    let mut shown = HashSet::new();
    loop {
        // The gate reports the cause.
        let Ok(waiting) = gate.approvals().pending(&Answerer::Owner) else {
            std::thread::sleep(POLL_WHILE_DOWN);
            continue;
        };
        for request in waiting.iter().filter(|request| !shown.contains(&request.id)) {
            if asks && is_over(gate, request) {
                continue;
            }
            if !json {
                say("")?;
            }
            show(request, json)?;
            if asks && request.may_answer(&Answerer::Owner) && !ask(gate, request)? {
                return Ok(());
            }
        }
        shown = waiting.into_iter().map(|request| request.id).collect();
        std::thread::sleep(POLL);
    }
}

/// `false` to stop watching.
fn ask(gate: &Gate, request: &Request) -> anyhow::Result<bool> {
    let (answer, done) = match choose(gate, request)? {
        Choice::Quit => return Ok(false),
        Choice::Skip => (None, "Skipped. It is still waiting."),
        Choice::Overtaken => (None, "\nIt was answered elsewhere, was withdrawn, or expired."),
        Choice::Answer(Answer::Approve) => (Some(Answer::Approve), "Approved, for one run."),
        Choice::Answer(rejection) => (Some(rejection), "Rejected."),
    };
    match answer.map(|answer| gate.approvals().answer(&Answerer::Owner, &request.id, answer)) {
        None | Some(Ok(_)) => say(done)?,
        Some(Err(error @ (ApprovalError::NoteTooLong | ApprovalError::Unavailable(_)))) => {
            say(&format!("Not answered: {error}."))?;
            return ask(gate, request);
        }
        Some(Err(error)) => say(&format!("Not answered: {error}."))?,
    }
    Ok(true)
}

/// Approving takes a whole word, typed after the request was shown.
fn choose(gate: &Gate, request: &Request) -> io::Result<Choice> {
    if !keyboard::discard_until_quiet()? {
        return Ok(Choice::Quit);
    }
    loop {
        let line = match prompt(gate, request, "Run it once? [yes, no, skip, quit] ")? {
            Ok(line) => line.to_lowercase(),
            Err(ended) => return Ok(ended),
        };
        return Ok(match line.as_str() {
            "yes" => Choice::Answer(Answer::Approve),
            "no" | "n" => match prompt(gate, request, "A note for the agent, if any: ")? {
                Ok(note) => Choice::Answer(Answer::Reject { note: Some(note) }),
                Err(ended) => ended,
            },
            "skip" | "s" => Choice::Skip,
            "quit" | "q" => Choice::Quit,
            _ => {
                say("To approve, type yes in full.")?;
                continue;
            }
        });
    }
}

/// The line that is typed, or what came first.
fn prompt(gate: &Gate, request: &Request, text: &str) -> io::Result<Result<String, Choice>> {
    write!(io::stdout(), "{text}")?;
    io::stdout().flush()?;
    loop {
        match keyboard::line(POLL)? {
            Typed::Line(line) => return Ok(Ok(line)),
            Typed::End => return Ok(Err(Choice::Quit)),
            Typed::Nothing if is_over(gate, request) => return Ok(Err(Choice::Overtaken)),
            Typed::Nothing => {}
        }
    }
}

fn is_over(gate: &Gate, request: &Request) -> bool {
    gate.approvals().settled(std::slice::from_ref(&request.id)).is_ok_and(|over| !over.is_empty())
}

fn say(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}
