//! `leastwise test`, `replay` and `learn`.

pub mod learn;
pub mod replay;
pub mod test;

use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use leastwise::review::{Reading, Selection};
use leastwise_core::policy::Stated;
use leastwise_core::text::{counted, quote, visible};

#[derive(clap::Args)]
struct Log {
    /// One file of a log, or a state folder [default: the state folder's whole log]
    log: Option<PathBuf>,
    /// From this time on: 2030-01-31T09:00:00Z, 2030-01-31 (in UTC), or 2h (ago)
    #[arg(long, value_name = "TIME", value_parser = crate::audit::parse_time)]
    since: Option<Timestamp>,
}

impl Log {
    fn selection(self) -> Selection {
        Selection { log: self.log, since: self.since }
    }
}

/// Says on standard error what was passed over.
fn warn_of(reading: &Reading) {
    for bad in &reading.malformed {
        let (file, cause) = (visible(&bad.file), visible(&bad.cause));
        crate::warn(&format!("error: {file}:{}: malformed log line: {cause}", bad.line));
    }
    let unnamed = reading.malformed_count - reading.malformed.len() as u64;
    if unnamed > 0 {
        crate::warn(&format!("error: and {}", counted(unnamed, "more malformed line")));
    }
    for (file, count) in &reading.other_policies {
        let decisions = counted(*count, "decision");
        crate::warn(&format!("note: left out {decisions} made under {}", quote(file)));
    }
}

/// A row for each line of the policy and verb.
fn list_rules(heading: &str, rules: &[Stated], out: &mut impl Write) -> io::Result<()> {
    if !rules.is_empty() {
        writeln!(out, "{heading}")?;
    }
    let width = rules.iter().map(|one| one.rule.len()).max().unwrap_or(0);
    for row in rules.chunk_by(|a, b| (&a.rule, a.verb, a.decision) == (&b.rule, b.verb, b.decision))
    {
        let Some(Stated { rule, decision, verb, .. }) = row.first() else { continue };
        let patterns: Vec<String> = row.iter().map(|one| quote(&one.pattern)).collect();
        writeln!(
            out,
            "  {:width$}  {decision:5}  {verb:6}  {}",
            visible(rule),
            patterns.join(", ")
        )?;
    }
    Ok(())
}
