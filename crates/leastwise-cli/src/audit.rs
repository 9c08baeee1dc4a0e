//! `leastwise audit`: search and follow the log, or prove it whole.

mod show;
mod verify;

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use leastwise::audit::{Filter, Reader, Record};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::options::Files;
use crate::warn;

const FOLLOW_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    search: Search,
    /// Print JSON: the lines as stored, or the report of `verify`
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check the whole hash chain and name the first bad line; exit 1 if there is one
    Verify(verify::Args),
}

#[derive(clap::Args, Default, PartialEq)]
struct Search {
    /// Only calls made for this user
    #[arg(long)]
    user: Option<String>,
    /// Only calls made for this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only this decision
    #[arg(long, value_parser = ["allow", "ask", "deny"])]
    decision: Option<String>,
    /// Only the lines of the call with this id
    #[arg(long)]
    id: Option<String>,
    /// From this time on: 2030-01-31T09:00:00Z, 2030-01-31 (in UTC), or 2h (ago)
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only the last N matching lines
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// Go on printing lines as they are written
    #[arg(long, short)]
    follow: bool,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let state = files.state_dir()?;
    if let Some(Action::Verify(verify)) = args.action {
        anyhow::ensure!(args.search == Search::default(), "`audit verify` takes no filter");
        return verify::run(&verify, &state, args.json);
    }
    unless_closed(search(&state, args.search, args.json))?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the whole log in `state` for a person to read.
pub fn print_log(state: &Path, out: &mut impl Write) -> io::Result<()> {
    print(&mut Reader::open(state)?, &Filter::default(), false, out)
}

fn search(state: &Path, search: Search, json: bool) -> io::Result<()> {
    let Search { user, tenant, tool, decision, id, since, until, limit, follow } = search;
    let filter = Filter { user, tenant, tool, decision, id, since, until };
    let mut reader = Reader::open(state)?;
    if !reader.has_log() {
        warn(&format!("there is no audit.log in {} yet", state.display()));
    }
    if let Some(count) = limit {
        reader
            .keep_last(count, |line| Record::parse(line).is_some_and(|it| filter.matches(&it)))?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    print(&mut reader, &filter, json, &mut out)?;
    while follow && !stdout_is_closed() {
        thread::sleep(FOLLOW_PAUSE);
        reader.refresh()?;
        print(&mut reader, &filter, json, &mut out)?;
    }
    Ok(())
}

fn print(reader: &mut Reader, filter: &Filter, json: bool, out: &mut impl Write) -> io::Result<()> {
    let mut unreadable = 0;
    while let Some(line) = reader.next_line()? {
        match Record::parse(line.bytes) {
            Some(record) if !filter.matches(&record) => {}
            Some(_) if json => {
                out.write_all(line.bytes.trim_ascii_end()).and_then(|()| out.write_all(b"\n"))?;
            }
            Some(record) => show::line(&record, line.bytes, out)?,
            None => unreadable += usize::from(!line.is_torn()),
        }
    }
    out.flush()?;
    if unreadable > 0 {
        warn(&format!("unreadable lines left out: {unreadable}; run `leastwise audit verify`"));
    }
    Ok(())
}

/// Ends `audit --follow | head -1` even when the log is quiet.
fn stdout_is_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched.iter().any(|it| it.revents().intersects(PollFlags::ERR | PollFlags::HUP))
}

/// A reader that has seen enough, such as `head`, is not an error.
fn unless_closed(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

/// The log is in UTC, so a time with no offset is too.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || text.parse::<civil::DateTime>()?.to_zoned_datetime(TimeZone::UTC);
    let ago = || {
        Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(text.parse::<Span>()?.abs())
    };
    text.parse()
        .or_else(|_| in_utc().or_else(|_| ago()).map(|time| time.timestamp()))
        .map_err(|_| "expected a time like 2030-01-31T09:00:00Z or 2030-01-31, or an age like 2h")
}
